"""The charts of how trials went: the comparison, the learning curves, and the use of compute and of workers."""

import heapq
import itertools
import math
from collections.abc import Sequence

from squadtune.report.chart_model import COLOURS, MORE_COLOURS, Axis, Chart, Panel, Series
from squadtune.search.comparison import ArmScore
from squadtune.search.designs import design_of
from squadtune.search.records import UNTOUCHED, SweepSpec, Trial

_STATE_COLOURS = {"complete": "blue", "stopped": "grey", "diverged": "red", "failed": "red"}
_STATES = *_STATE_COLOURS, "running", "interrupted", "paused"
_LONGEST_IDLE_GAP = 60.0  # Seconds.


def state_colour(state: str) -> str:
    return COLOURS[_STATE_COLOURS.get(state, "green")]


def _intervals_caption(spec: SweepSpec, rows: Sequence[ArmScore]) -> str:
    runs = design_of(spec).wording.runs
    if not any(row.mean and row.mean.margin is not None for row in rows):
        return "The dots are means. They have no intervals, which need two seeds each and two dev documents."
    if not spec.objective.is_mean_over_questions:
        return f"The bars are 95% intervals: how far a mean could move with other {runs}."
    return (
        f"The bars are 95% intervals: how far a mean could move with other {runs} and other documents. A gain "
        "compares the same questions, so it can be clear of zero where the means' bars overlap."
    )


def comparison_panel(spec: SweepSpec, rows: Sequence[ArmScore]) -> Panel | None:
    if not any(row.mean for row in rows):
        return None
    means = Series("dots", margins=[row.mean.margin or 0 for row in rows if row.mean])
    gains = Series("dots", margins=[row.gain.margin or 0 for row in rows if row.gain])
    papers = Series("diamonds", COLOURS["orange"], "the paper")
    for place, row in enumerate(rows):
        label = row.arm.label
        if row.mean:
            means.add(row.mean.value, place, f"{label}: {row.mean}")
        if row.gain:
            gains.add(row.gain.value, place, f"{label}: {row.gain:+}")
        if label in spec.paper_gains:
            papers.add(spec.paper_gains[label], place, f"the paper: {spec.paper_gains[label]:+g}")
    names = Axis(ticks={place: row.arm.label for place, row in enumerate(rows)}, limits=(len(rows) - 0.5, -0.5))
    height = 110 + 30 * len(rows)
    charts = [Chart(Axis(f"mean dev {spec.objective.label}"), names, [means], height=height)]
    if gains.x:
        charts.append(Chart(Axis(design_of(spec).wording.gain), names, [gains, papers], rules=[0], height=height))
    return Panel(_intervals_caption(spec, rows), charts, columns=2)


def _add_curve(lines: Series, trial: Trial, unit: str) -> None:
    for point in trial.curve:
        lines.add(point.epoch, point.score, f"{unit} {point.score:.2f} at epoch {point.epoch:.3g}", trial.number)
    lines.end_line()


def curves_panel(spec: SweepSpec, trials: Sequence[Trial], winner: Trial) -> Panel:
    design = design_of(spec)
    unit = spec.objective.label
    series = []
    for place, (label, group) in enumerate(design.curve_groups(trials).items()):
        colour = state_colour(label) if label in _STATES else MORE_COLOURS[place % len(MORE_COLOURS)]
        lines = Series("lines", colour, label)
        early_ends = Series("crosses", colour)
        for trial in (trial for trial in group if trial.curve):
            _add_curve(lines, trial, unit)
            if trial.state != "complete":
                early_ends.add(trial.epochs, trial.curve[-1].score, trial.state, trial.number)
        series += [lines, early_ends]
    name = UNTOUCHED if winner.confirms == UNTOUCHED else f"trial {winner.number}"
    kept = Series("lines", COLOURS["ink"], f"the model kept, {name}", width=2.5)
    _add_curve(kept, winner, unit)
    rungs = {round(point.epoch, 2) for trial in trials for point in trial.curve if point.rung is not None}
    height = 360 + 9 * len(series)  # With room for the legend.
    chart = Chart(
        Axis("epoch", from_zero=True), Axis(f"dev {unit}"), [*series, kept], rules=sorted(rungs), height=height
    )
    return Panel(design.wording.curves, [chart])


def progress_panel(spec: SweepSpec, trials: Sequence[Trial]) -> Panel:
    evaluations = []
    for trial in trials:
        for before, point in zip([0, *(each.epoch for each in trial.curve)], trial.curve, strict=False):
            minutes = trial.seconds * (point.epoch - before) / trial.epochs / 60
            evaluations.append((point.clock, minutes, point.score if trial.best else -math.inf, trial.number))
    evaluations.sort()
    steps = Series("steps", width=2)
    best = -math.inf
    spent = 0.0
    for _, minutes, score, number in evaluations:
        spent += minutes
        if score > best:
            best = score
            steps.add(spent, best, f"trial {number}: {best:.2f} after {spent:.3g} minutes")
    if steps.x:
        steps.add(spent, best, f"{best:.2f} after all {spent:.3g} minutes")
    axes = Axis("minutes, summed over workers", from_zero=True), Axis(f"best dev {spec.objective.label} so far")
    return Panel("The best score against the time spent on training.", [Chart(*axes, [steps], height=260)])


def _stints_of(trial: Trial) -> list[tuple[float, float]]:
    """Sweep format 1 has only a trial's start and the time that it took."""
    return trial.stints or [(trial.started, trial.started + trial.seconds)]


def timeline_panel(trials: Sequence[Trial]) -> Panel:
    own = [trial for trial in trials if not trial.origin]
    stints = sorted((*stint, place) for place, trial in enumerate(own) for stint in _stints_of(trial))
    series: dict[str, Series] = {}
    free_rows: list[int] = []
    busy: list[tuple[float, int]] = []  # Until when, and the row.
    new_rows = itertools.count()
    zero = last_end = stints[0][0] if stints else 0.0
    for began, ended, place in stints:
        trial = own[place]
        zero += began - last_end if began - last_end > _LONGEST_IDLE_GAP else 0
        last_end = max(last_end, ended)
        while busy and busy[0][0] <= began:
            heapq.heappush(free_rows, heapq.heappop(busy)[1])
        row = heapq.heappop(free_rows) if free_rows else next(new_rows)
        heapq.heappush(busy, (ended, row))
        label = "confirming" if trial.confirms and not trial.broken else trial.state
        colour = MORE_COLOURS[3] if label == "confirming" else state_colour(label)
        bars = series.setdefault(label, Series("bars", colour, label))
        for clock in (began, ended):
            bars.add((clock - zero) / 60, row, f"{ended - began:.0f} s, {trial.device}", trial.number)
        bars.end_line()
    rows = next(new_rows)
    workers = Axis(ticks={row: f"worker {row + 1}" for row in range(rows)}, limits=(rows - 0.4, -0.6))
    chart = Chart(Axis("minutes", from_zero=True), workers, list(series.values()), height=130 + 26 * rows)
    caption = "When each trial was on a worker, coloured by how it ended. Breaks of over a minute are left out."
    return Panel(caption, [chart])
