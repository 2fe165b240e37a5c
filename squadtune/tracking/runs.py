"""What MLflow should show for a sweep and for each of its trials."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from squadtune.evaluation.curves import best_of
from squadtune.evaluation.metrics import HEADLINES
from squadtune.search.budget import describe_spending
from squadtune.search.conclusion import Conclusion
from squadtune.search.records import Progress, SweepSpec, Trial
from squadtune.settings import Value, format_params

_STATUS = {
    "running": "RUNNING",
    "paused": "SCHEDULED",
    "complete": "FINISHED",
    "finished": "FINISHED",
    "failed": "FAILED",
    "diverged": "FAILED",
}
_ABSTENTION_CURVES = "untuned_f1", "untuned_exact", "HasAns_f1", "HasAns_exact", "NoAns_f1", "NoAns_recall", "AvNA"
_LONGEST_TAG = 5000
NAME_TAG = "mlflow.runName"
NOTE_TAG = "mlflow.note.content"


class Point(NamedTuple):
    key: str
    value: float
    clock: float | None  # None: when it is logged, so that it replaces an earlier value of the same step.
    step: int


@dataclass(frozen=True)
class RunView:
    """Derived from the sweep's folder alone, so that logging it twice adds nothing."""

    state: str
    started: float
    ended: float
    params: dict[str, str]
    tags: dict[str, str]  # An empty one is not to be there.
    points: list[Point]  # Only ever grows.

    @property
    def status(self) -> str:
        return _STATUS.get(self.state, "KILLED")


def rounded(name: str, value: float) -> float:
    """MLflow's tables show every digit. A function's value may be on any scale."""
    is_percentage = name.endswith(("f1", "exact", "recall", "AvNA"))
    return round(value, 2) if is_percentage else float(f"{value:.5g}") if name != "parameters" else value


def as_params(settings: Mapping[str, Value]) -> dict[str, str]:
    """Params sort as text, which for numbers below 10 is right only without exponents."""
    return {
        name: np.format_float_positional(value, trim="0") if isinstance(value, float) else str(value)
        for name, value in settings.items()
    }


def settings_logged_as_metrics(spec: SweepSpec) -> list[str]:
    """The searched numbers that reach 10, or fall below 0, and so would sort wrongly as params."""

    def sorts_wrongly(value: Value) -> bool:
        return not isinstance(value, str) and not 0 <= value < 10

    return [name for name, values in spec.dimensions.items() if any(map(sorts_wrongly, values.samples))]


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>!#|~&])", r"\\\1", text)


def _shared_tags(spec: SweepSpec, progress: Progress, began: float) -> dict[str, str]:
    tags = {
        "data": spec.data,
        "data_fingerprint": spec.data_fingerprint,
        "vectors": spec.vectors,
        "scoring": spec.scoring,
    }
    tags |= {f"version.{package}": version for package, version in spec.versions.items()}
    if launch := next((each for each in reversed(progress.launches) if each.since <= began), None):
        tags |= {
            "mlflow.user": launch.user,
            "mlflow.source.name": launch.source,
            "mlflow.source.type": "LOCAL" if launch.source else "",
            "mlflow.source.git.commit": launch.commit,
            "mlflow.source.git.dirty": str(launch.has_changes).lower() if launch.commit else "",
            "command": launch.command[:_LONGEST_TAG],
        }
    return tags


def _trial_points(trial: Trial, headlines: Collection[str]) -> Iterator[Point]:
    prefix = "confirm_" if trial.confirms else ""  # So that they never top a sort by f1.
    for count, point in enumerate(trial.curve, 1):
        best = best_of(trial.curve[:count]) or point
        curves = *headlines, "loss", *(() if point.threshold is None else _ABSTENTION_CURVES)
        values = {f"dev_{name}": point.dev.get(name) for name in curves}
        values |= {prefix + name: best.dev[name] for name in headlines}
        values |= {f"system/{name}": value for name, value in point.machine.items()}
        values |= {
            "epochs": float(f"{point.epoch:.4g}"),
            "train_loss": point.train_loss,
            "examples_per_second": point.examples_per_second,
            "rung_score": point.rung_score,
        }
        for key, value in values.items():
            if value is not None:
                yield Point(key, rounded(key, value), point.clock, point.step)
    if trial.curve and not trial.best:  # MLflow sorts by the latest value, and puts NaN last.
        last = trial.curve[-1]
        yield from (Point(prefix + key, math.nan, last.clock, last.step + 1) for key in headlines)


def _ended(trial: Trial) -> float:
    return trial.ended or (trial.curve[-1].clock if trial.curve else trial.started)


def trial_run(spec: SweepSpec, progress: Progress, trial: Trial, is_winner: bool) -> RunView:
    name = f"#{trial.number} {trial.run_name if trial.confirms else format_params(trial.params)}"
    own = {
        NAME_TAG: (f"★ {name}" if is_winner else name)[:250],
        "role": "confirm" if trial.confirms else "search",
        "state": trial.state,
        "winner": "yes" if is_winner else "",
        "reason": trial.reason,
        "traceback": trial.traceback,
        "device": trial.device,
        "origin": trial.origin or "",
        "asked_by": trial.asked_by,
    }
    tags = _shared_tags(spec, progress, trial.started) | {key: value[-_LONGEST_TAG:] for key, value in own.items()}
    sortable = (name for name in settings_logged_as_metrics(spec) if name in trial.params)
    points = [Point(f"set_{name}", float(trial.params[name]), trial.started, 0) for name in sortable]
    if not trial.split.is_refit:  # That one has trained on the questions that it is scored on.
        points += _trial_points(trial, spec.objective.headlines)
    params = as_params(spec.in_effect(trial.settings) | trial.params)
    return RunView(trial.state, trial.started, _ended(trial), params, tags, points)


def _conclusion_tags(progress: Progress, conclusion: Conclusion, winner: Trial) -> dict[str, str]:
    settings = f"Best settings: {format_params(winner.params) or 'no training'}."
    spent = describe_spending(progress)
    paragraphs = filter(None, [conclusion.text, settings, spent and f"Spent: {spent}."])
    tags = {
        "winner": str(winner.number),
        "conclusion": conclusion.text[:_LONGEST_TAG],
        NOTE_TAG: "\n\n".join(map(as_markdown, paragraphs))[:_LONGEST_TAG],
    }
    for name in HEADLINES:
        tags[f"test_{name}"] = f"{conclusion.test.scores[name]:.2f}" if conclusion.test else ""
    return tags


def sweep_run(
    spec: SweepSpec, progress: Progress, trials: Sequence[Trial], state: str, conclusion: Conclusion | None
) -> RunView:
    """Without a `conclusion`, as while the sweep runs, the last one stays."""
    params = as_params(spec.shared_settings) | {key: str(values) for key, values in spec.space.items()}
    ended = max(map(_ended, trials), default=spec.created)
    tags = _shared_tags(spec, progress, math.inf)
    tags |= {NAME_TAG: spec.name, "role": "sweep", "state": state, "stopped_by": progress.stopped_by}
    step = sum(len(trial.curve) + (trial.ended is not None) for trial in trials)
    values = {"worker_hours": float(f"{progress.worker_seconds / 3600:.3g}")} if progress.worker_seconds else {}
    if progress.price:
        values["dollars"] = round(progress.dollars, 2)
    if conclusion and conclusion.winner and conclusion.winner.best:
        tags |= _conclusion_tags(progress, conclusion, conclusion.winner)
        dev = conclusion.winner.best.dev
        values |= {f"best_{name}": rounded(name, dev[name]) for name in spec.objective.headlines}
    points = [Point(name, value, None, step) for name, value in values.items()]
    return RunView(state, spec.created, ended, params, tags, points)
