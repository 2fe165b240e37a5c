"""What MLflow should show for a sweep and for each of its trials."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from squadtune.evaluation.curves import best_of
from squadtune.evaluation.metrics import HEADLINES
from squadtune.search.conclusion import Conclusion
from squadtune.search.designs import design_of
from squadtune.search.records import Progress, SweepSpec, Trial
from squadtune.settings import format_params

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


class Point(NamedTuple):
    key: str
    value: float
    clock: float | None  # None: when it is logged, so that it replaces an earlier value of the same step.
    step: int


@dataclass(frozen=True)
class RunView:
    """Derived from the sweep's folder alone, so that logging it twice adds nothing."""

    name: str
    state: str
    started: float
    ended: float
    params: dict[str, Any]
    tags: dict[str, str]
    points: list[Point]  # Only ever grows.

    @property
    def status(self) -> str:
        return _STATUS.get(self.state, "KILLED")


def _shared_tags(spec: SweepSpec) -> dict[str, str]:
    versions = {f"version.{package}": version for package, version in spec.versions.items()}
    return {
        "data": spec.data,
        "data_fingerprint": spec.data_fingerprint,
        "vectors": spec.vectors,
        "scoring": spec.scoring,
    } | versions


def _trial_points(trial: Trial, headlines: Collection[str]) -> Iterator[Point]:
    prefix = "confirm_" if trial.confirms else ""  # So that they never top a sort by f1.
    for count, point in enumerate(trial.curve, 1):
        best = best_of(trial.curve[:count]) or point
        curves = *headlines, "loss", *(() if point.threshold is None else _ABSTENTION_CURVES)
        values = {f"dev_{name}": point.dev.get(name) for name in curves}
        values |= {prefix + name: best.dev[name] for name in headlines}
        values |= {
            "epochs": point.epoch,
            "train_loss": point.train_loss,
            "examples_per_second": point.examples_per_second,
            "rung_score": point.rung_score,
        }
        yield from (Point(key, value, point.clock, point.step) for key, value in values.items() if value is not None)
    if trial.curve and not trial.best:  # MLflow sorts by the latest value, and puts NaN last.
        last = trial.curve[-1]
        yield from (Point(prefix + key, math.nan, last.clock, last.step + 1) for key in headlines)


def _ended(trial: Trial) -> float:
    return trial.ended or (trial.curve[-1].clock if trial.curve else trial.started)


def trial_run(spec: SweepSpec, trial: Trial) -> RunView:
    name = f"#{trial.number} {format_params(trial.params)}"
    name = f"#{trial.number} {trial.run_name}" if trial.confirms else name
    own = {
        "role": "confirm" if trial.confirms else "search",
        "reason": trial.reason,
        "traceback": trial.traceback,
        "device": trial.device,
        "origin": trial.origin or "",
        "asked_by": trial.asked_by,
    }
    tags = _shared_tags(spec) | {key: value[-_LONGEST_TAG:] for key, value in own.items()}
    params = spec.in_effect(trial.settings) | trial.params
    # A refit has trained on the questions that it is scored on.
    points = [] if trial.split.is_refit else list(_trial_points(trial, spec.objective.headlines))
    return RunView(name[:250], trial.state, trial.started, _ended(trial), params, tags, points)


def sweep_run(
    spec: SweepSpec, progress: Progress, trials: Sequence[Trial], has_driver: bool, conclusion: Conclusion | None
) -> RunView:
    """Without a `conclusion`, as while the sweep runs, the last one stays."""
    state = "running" if has_driver else {"unfinished": "interrupted"}.get(progress.outcome, progress.outcome)
    params = spec.shared_settings | {key: str(values) for key, values in spec.space.items()}
    ended = max(map(_ended, trials), default=spec.created)
    points = []
    tags = _shared_tags(spec)
    if conclusion and conclusion.winner and conclusion.winner.best:
        step = sum(len(trial.curve) + (trial.ended is not None) for trial in trials)
        tags["winner"] = str(conclusion.winner.number)
        tags["conclusion"] = conclusion.text[:_LONGEST_TAG]
        for name in spec.objective.headlines:
            points.append(Point(f"best_{name}", conclusion.winner.best.dev[name], None, step))
        for name in HEADLINES:
            tags[f"test_{name}"] = f"{conclusion.test.scores[name]:.2f}" if conclusion.test else ""
    return RunView(spec.name, state, spec.created, ended, params, tags, points)


def saved_view(spec: SweepSpec, of_this_sweep: str) -> dict[str, Any]:
    """A view as MLflow's own Share button saves it. A link cannot choose columns in any other way."""
    columns = [
        *(f"metrics.`{name}`" for name in (*spec.objective.headlines, "epochs")),
        *(f"params.`{name}`" for name in design_of(spec).param_names),
    ]
    return {
        "searchFilter": f"tags.role = 'search' AND {of_this_sweep}",
        "orderByKey": f"metrics.`{spec.objective.name}`",
        "orderByAsc": False,
        "selectedColumns": [*columns, "tags.`state`"],
    }
