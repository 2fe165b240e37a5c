"""The charts of how a search's settings bear on its scores."""

import math
from collections.abc import Mapping, Sequence

from squadtune.report.chart_model import COLOURS, Axis, Chart, Panel, Series
from squadtune.report.effects import Stage, share_of_range
from squadtune.report.trial_charts import state_colour
from squadtune.search.branches import is_point_of
from squadtune.search.records import SweepSpec, Trial
from squadtune.search.space import Choice, Dimension, Range
from squadtune.settings import Value

_LONGEST_LABEL = 16


def _axis(name: str, values: Dimension) -> Axis:
    """It shows the whole range, also where no trial was."""
    if isinstance(values, Choice):
        ticks = {float(place): _short(value) for place, value in enumerate(values.samples)}
        return Axis(name, ticks=ticks, limits=(-0.5, len(ticks) - 0.5))
    whole = Range(values.low, values.high, values.log)
    limits = float(whole.at(-0.05)), float(whole.at(1.05))
    return Axis(name, values.log, _log_ticks(*limits) if values.log else None, limits)


def _log_ticks(low: float, high: float) -> dict[float, str]:
    """At most five, which fit a phone."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    digits = (1,) if high / low > 100 else (1, 2, 5) if high / low > 5 else range(1, 10)
    round_numbers = (float(f"{digit}e{power}") for power in powers for digit in digits)
    inside = [number for number in round_numbers if low <= number <= high] or [low, high]
    return {number: _short(number) for number in inside[:: math.ceil(len(inside) / 5)]}


def _short(value: Value) -> str:
    text = f"{value:.3g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def _place(values: Dimension, value: Value) -> float:
    return values.samples.index(value) if isinstance(values, Choice) else float(value)


def effects_panel(spec: SweepSpec, stages: Sequence[Stage]) -> Panel:
    charts = []
    for stage in stages:
        for name, values in spec.dimensions.items():
            dots = Series("dots")
            for trial, score in zip(stage.trials, stage.scores, strict=True):
                if name in trial.params:
                    dots.add(_place(values, trial.params[name]), score, f"score {score:.2f}", trial.number)
            charts.append(Chart(_axis(name, values), Axis(stage.title), [dots], height=250))
    caption = "One dot a trial."
    if len(stages) > 1:
        caption += " Every trial has an early score, but only promising ones were fully trained, so the two are apart."
    return Panel(caption, charts, columns=min(len(spec.dimensions), 3))


def rate_by_dropout_panel(spec: SweepSpec, stages: Sequence[Stage]) -> Panel | None:
    if not {"lr", "dropout"} <= spec.space.keys():
        return None
    rates = spec.dimensions["lr"]
    dropouts = spec.dimensions["dropout"]
    charts = []
    for stage in stages:
        dots = Series("dots", shades=stage.scores)
        for trial, score in zip(stage.trials, stage.scores, strict=True):
            places = _place(rates, trial.params["lr"]), _place(dropouts, trial.params["dropout"])
            dots.add(*places, f"score {score:.2f}", trial.number)
        charts.append(Chart(_axis("lr", rates), _axis("dropout", dropouts), [dots], stage.title))
    return Panel("Learning rate against dropout. Brighter is better.", charts, columns=2)


def importance_panel(shares: Mapping[str, Mapping[str, float]]) -> Panel | None:
    charts = []
    for title, by_setting in shares.items():
        bars = Series("bars")
        for place, (name, share) in enumerate(by_setting.items()):
            for end in (0, 100 * share):
                bars.add(end, place, f"{name}: {share:.0%}")
            bars.end_line()
        names = Axis(ticks=dict(enumerate(by_setting)), limits=(len(by_setting) - 0.5, -0.5))
        explained = Axis("% of the variance", limits=(0, 100))
        charts.append(Chart(explained, names, [bars], title, height=110 + 28 * len(by_setting)))
    caption = "How much of the differences between trials each setting explains, by functional ANOVA."
    return Panel(caption, charts, columns=2) if charts else None


def parallel_panel(spec: SweepSpec, trials: Sequence[Trial]) -> Panel | None:
    scored = [trial for trial in trials if trial.best and is_point_of(spec.space, trial.params)]
    if len(scored) < 2:
        return None
    unit = spec.objective.label
    scores = [trial.score for trial in scored]
    score_range = Range(min(scores), max(max(scores), min(scores) + 0.01 * max(abs(min(scores)), 1)), log=False)
    axes = [*spec.dimensions.items(), (unit, score_range)]
    labels = Series("labels", COLOURS["ink"])
    for place, (_, values) in enumerate(axes):
        for value in values.samples if isinstance(values, Choice) else map(values.at, (0, 0.5, 1)):
            labels.add(place, share_of_range(values, value), _short(value))
    early = Series("lines", state_colour("stopped"), "ended early", width=0.8)
    complete = Series("lines", state_colour("complete"), "fully trained", width=1.8)
    for trial in scored:
        lines = complete if trial.state == "complete" else early
        for place, (name, values) in enumerate(axes):
            if values is score_range:
                lines.add(place, share_of_range(values, trial.score), f"{name} {trial.score:.2f}", trial.number)
            elif name in trial.params:
                lines.add(place, share_of_range(values, trial.params[name]), f"{unit} {trial.score:.2f}", trial.number)
        lines.end_line()
    names = Axis(ticks={place: name for place, (name, _) in enumerate(axes)}, limits=(-0.35, len(axes) - 0.65))
    heights = Axis(ticks={}, limits=(-0.06, 1.1))
    chart = Chart(names, heights, [early, complete, labels], rules=list(range(len(axes))), height=360)
    return Panel(
        "Each line is a trial, through its settings to its best score. One that ended early trained less.", [chart]
    )
