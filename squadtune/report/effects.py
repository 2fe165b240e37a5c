"""What the trials say about each setting. Early scores and final ones are never mixed."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import optuna
from optuna.importance import FanovaImportanceEvaluator, get_param_importances

from squadtune.search.records import Header, Trial
from squadtune.search.sampler import distributions
from squadtune.search.space import Range

_TRIALS_FOR_IMPORTANCE = 8
_NEAR_THE_EDGE = 0.1
_STILL_RISING = 0.1  # F1 gained over the last evaluation.


@dataclass(frozen=True)
class Stage:
    """Scores that can be compared with each other."""

    title: str
    trials: list[Trial]
    scores: list[float]


def stages(trials: Sequence[Trial]) -> list[Stage]:
    early = [(t, t.rung_scores[0]) for t in trials if 0 in t.rung_scores]
    final = [(t, t.best.dev["f1"]) for t in trials if t.state == "complete" and t.best]
    titled = {"Score at the first rung": early, "Final F1, if fully trained": final}
    return [Stage(title, [t for t, _ in pairs], [s for _, s in pairs]) for title, pairs in titled.items() if pairs]


def importance(header: Header, stage: Stage) -> dict[str, float] | None:
    if len(header.space) < 2 or len(stage.trials) < _TRIALS_FOR_IMPORTANCE or len(set(stage.scores)) < 2:
        return None
    study, space = optuna.create_study(direction="maximize"), distributions(header.space)
    study.add_trials(
        optuna.trial.create_trial(params=trial.params, distributions=space, value=score)
        for trial, score in zip(stage.trials, stage.scores, strict=True)
    )
    with warnings.catch_warnings(action="ignore"):
        # Deeper trees give the same shares, at a cost that grows with the square of the trials.
        return get_param_importances(study, evaluator=FanovaImportanceEvaluator(n_trees=32, max_depth=7, seed=0))


def savings(trials: Sequence[Trial]) -> str | None:
    judged = [trial for trial in trials if trial.state in ("complete", "stopped")]
    if not (stopped := sum(trial.state == "stopped" for trial in judged)):
        return None
    spent, planned = sum(trial.epochs for trial in judged), sum(trial.settings.epochs for trial in judged)
    return (
        f"ASHA stopped {stopped} of {len(judged)} trials. All took {spent:.4g} epochs instead of {planned:.4g}, "
        f"a saving of {1 - spent / planned:.0%}."
    )


def advice(header: Header, winner: Trial) -> Iterator[str]:
    for name, values in header.space.items():
        value = winner.params[name]
        if isinstance(values, Range) and value in values:
            low, at, high = map(math.log if values.log else float, (values.low, float(value), values.high))
            place = (at - low) / (high - low)
            if place > 1 - _NEAR_THE_EDGE or (place < _NEAR_THE_EDGE and values.low > 0):
                yield (
                    f"The best {name}, {value:g}, is at the {'top' if place > 0.5 else 'bottom'} of {values}. "
                    f"Widen the range, and run it with --name NEW --from {header.name} to keep these trials."
                )
    if len(winner.curve) > 1 and winner.best is (last := winner.curve[-1]):
        rise = last.dev["f1"] - max(point.dev["f1"] for point in winner.curve[:-1])
        if rise > _STILL_RISING:
            more = "a higher --time" if winner.unfinished else "more epochs"
            yield f"The winner was still improving at epoch {last.epoch:.3g}, by {rise:.2f} F1. Try {more}."
