"""What the trials say about each setting. Early scores and final ones are never mixed."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import optuna
from optuna.importance import FanovaImportanceEvaluator, get_param_importances

from squadtune.search.branches import is_point_of
from squadtune.search.records import SweepSpec, Trial
from squadtune.search.sampler import distribution, quiet_optuna
from squadtune.search.space import Choice, Dimension, Range
from squadtune.settings import Value

_TRIALS_FOR_IMPORTANCE = 8


@dataclass(frozen=True)
class Stage:
    """Scores that can be compared with each other."""

    title: str
    when: str  # For a sentence.
    trials: list[Trial]
    scores: list[float]


def stages(spec: SweepSpec, trials: Sequence[Trial]) -> list[Stage]:
    # A trial that the user queued may lie outside the space.
    inside = [trial for trial in trials if is_point_of(spec.space, trial.params)]
    judged = [trial for trial in inside if 0 in trial.rung_scores]
    complete = [trial for trial in inside if trial.state == "complete"]
    early = Stage("score at the first rung", "early in training", judged, [trial.rung_scores[0] for trial in judged])
    final = Stage(
        f"best {spec.objective.label}, if fully trained",
        "when fully trained",
        complete,
        [trial.score for trial in complete],
    )
    return [stage for stage in (early, final) if stage.trials]


def _without_step(values: Dimension) -> Dimension:
    return values if isinstance(values, Choice) else Range(values.low, values.high, values.log)


def importance(spec: SweepSpec, stage: Stage) -> dict[str, float] | None:
    shared = {name: values for name, values in spec.dimensions.items() if all(name in t.params for t in stage.trials)}
    if len(shared) < 2 or len(stage.trials) < _TRIALS_FOR_IMPORTANCE or len(set(stage.scores)) < 2:
        return None
    with quiet_optuna():
        study = optuna.create_study(direction="maximize")
    # Two branches may give one setting values that no single range with a step holds.
    space = {name: distribution(_without_step(values)) for name, values in shared.items()}
    for trial, score in zip(stage.trials, stage.scores, strict=True):
        params = {name: trial.params[name] for name in space}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=score))
    with warnings.catch_warnings(action="ignore"):
        # Deeper trees give the same shares, at a cost that grows with the square of the trials.
        return get_param_importances(study, evaluator=FanovaImportanceEvaluator(n_trees=32, max_depth=7, seed=0))


def savings(trials: Sequence[Trial]) -> str | None:
    judged = [trial for trial in trials if trial.state in ("complete", "stopped")]
    if not (stopped := sum(trial.state == "stopped" for trial in judged)):
        return None
    spent = sum(trial.epochs for trial in judged)
    planned = sum(trial.settings.epochs for trial in judged)
    return (
        f"{stopped} of {len(judged)} trials were stopped early. All took {spent:.4g} epochs instead of {planned:.4g}, "
        f"a saving of {1 - spent / planned:.0%}."
    )


def share_of_range(values: Dimension, value: Value) -> float:
    """From 0 at its bottom to 1 at its top."""
    if isinstance(values, Choice):
        return values.samples.index(value) / (len(values.samples) - 1) if len(values.samples) > 1 else 0.5
    low, at, high = map(math.log if values.log else float, (values.low, float(value), values.high))
    return (at - low) / (high - low)
