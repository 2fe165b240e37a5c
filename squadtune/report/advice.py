"""In words: which setting mattered most, whether its range was wide enough, and the one thing to try next."""

import shlex
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from squadtune.report.effects import Stage, share_of_range
from squadtune.search.branches import active_dimensions
from squadtune.search.comparison import listed
from squadtune.search.records import SweepSpec, Trial
from squadtune.search.space import Choice, Dimension

_NEAR_THE_EDGE = 0.2
_BEST_LOOKED_AT = 3
_SHARE_THAT_MATTERS = 0.15
_STILL_RISING = 0.1  # Points gained over the last evaluation.


class Importance(NamedTuple):
    stage: Stage
    shares: Mapping[str, float]  # Largest first.


def _edge(name: str, values: Dimension, best: Sequence[Trial]) -> str | None:
    """`top` or `bottom`, if the best trials crowd at an end past which the range could go."""
    if isinstance(values, Choice):
        return None
    found = [trial.params[name] for trial in best if name in trial.params and trial.params[name] in values]
    if not found:
        return None
    place = statistics.median(share_of_range(values, value) for value in found[:_BEST_LOOKED_AT])
    if place > 1 - _NEAR_THE_EDGE:
        return "top"
    return "bottom" if place < _NEAR_THE_EDGE and values.low > 0 else None


def _rise(winner: Trial) -> float:
    if len(winner.curve) < 2 or winner.best is not winner.curve[-1]:
        return 0.0
    return winner.score - max(point.score for point in winner.curve[:-1])


def _next_step(spec: SweepSpec, winner: Trial, too_narrow: Sequence[str]) -> str:
    """One sweep to run next. A change of `epochs` keeps no trial, so it never goes together with --from."""
    is_rising = _rise(winner) > _STILL_RISING
    widen = f"widen the range of {listed(too_narrow)}" if too_narrow else ""
    if winner.unfinished:
        return "Next, run the sweep's command again, with a higher --time or --cost if it has one."
    if is_rising and "epochs" not in spec.dimensions:
        changes = " and ".join(filter(None, [widen, "train for more epochs"]))
        return f"Next, {changes}, under a new --name. Trials of another length cannot be reused."
    if widen:
        return f"Next, {widen}, and run it with --name NEW --from {shlex.quote(spec.name)} to keep these trials."
    return ""


def advice(spec: SweepSpec, winner: Trial, trials: Sequence[Trial], importance: Importance | None) -> Iterator[str]:
    """`trials` are the search's, best first."""
    ranges = active_dimensions(spec.space, winner.params) if winner.params else {}
    others = [trial for trial in trials if trial.state == "complete" and trial.number != winner.number]
    best = [winner, *(trial for trial in others if active_dimensions(spec.space, trial.params) == ranges)]
    leader = next(iter(importance.shares)) if importance else None
    if importance and leader:
        trial_count = len(importance.stage.trials)
        yield (
            f"{leader} mattered most: it explains {importance.shares[leader]:.0%} of the differences "
            f"between {trial_count} trials {importance.stage.when}."
        )
    too_narrow = []
    for name in sorted(ranges, key=lambda name: name != leader):
        matters = importance is None or importance.shares.get(name, 1) >= _SHARE_THAT_MATTERS
        edge = _edge(name, ranges[name], best)
        if edge and matters:
            too_narrow.append(name)
            yield f"The range of {name} may be too narrow: the best trials are near the {edge} of {ranges[name]}."
        elif name == leader and not isinstance(ranges[name], Choice):
            yield f"The range of {name} was wide enough: nothing suggests better values outside {ranges[name]}."
    if (rise := _rise(winner)) > _STILL_RISING:
        gain = f"{rise:.2f} {spec.objective.label}"
        yield f"The winner was still improving at epoch {winner.epochs:.3g}, by {gain} since the evaluation before."
    if step := _next_step(spec, winner, too_narrow):
        yield step
