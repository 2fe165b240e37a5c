"""Where trials stand at ASHA's rungs, and so which paused ones go on and which never will."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from squadtune.search.asha import ASHA
from squadtune.search.records import Trial

# A sampler that learns keeps sending new leaders to a rung, and far more than its share would go on.
MOST_OVER_THE_SHARE = 1.3


@dataclass(frozen=True)
class Standing:
    """Of a paused trial."""

    trial: Trial
    rung: int
    ahead: int  # How many scored better there.
    arrived: int
    may_arrive: int  # The most that can still get there.
    went_on: int  # How many have gone on from there, or are paused ahead of it.


def _last_rung(trial: Trial) -> int:
    return max(trial.rung_scores, default=-1)


def _has_gone_on(trial: Trial, rung: int) -> bool:
    return trial.state not in ("paused", "stopped") or _last_rung(trial) > rung


def never_pauses(trial: Trial, trials: Sequence[Trial]) -> bool:
    """The first trial runs to its end too, so that there is soon a model, and a full curve to compare with."""
    return trial.must_finish or trial.number == trials[0].number


class Ladder:
    """`unstarted` trials are still to come. In the end, at least `finalists` go on from every rung."""

    def __init__(self, asha: ASHA, trials: Sequence[Trial], unstarted: int, finalists: int) -> None:
        self._asha = asha
        self._trials = trials
        self._finalists = finalists
        self._hopeful: list[Standing] = []
        self._hopeless: list[Standing] = []
        climbing = [_last_rung(trial) for trial in trials if trial.state in ("running", "interrupted")]
        for rung in sorted({_last_rung(trial) for trial in trials if trial.state == "paused"}):
            may_arrive = unstarted + sum(last < rung for last in climbing) + len(self._hopeful)
            self._place_trials(rung, [trial for trial in trials if rung in trial.rung_scores], may_arrive)

    def _place_trials(self, rung: int, arrivals: list[Trial], may_arrive: int) -> None:
        went_on = sum(_has_gone_on(trial, rung) and not never_pauses(trial, self._trials) for trial in arrivals)
        final_quota = self._final_quota(len(arrivals) + may_arrive)
        # Of equals, the earlier trial stays ahead.
        for ahead, trial in enumerate(sorted(arrivals, key=lambda trial: -trial.rung_scores[rung])):
            if trial.state == "paused" and _last_rung(trial) == rung:
                standing = Standing(trial, rung, ahead, len(arrivals), may_arrive, went_on)
                (self._hopeful if ahead < final_quota else self._hopeless).append(standing)
                went_on += 1

    def _final_quota(self, arrived: int) -> int:
        return max(math.ceil(arrived / self._asha.reduction), self._finalists)

    def _goes_on(self, standing: Standing, closing: bool) -> bool:
        share = standing.arrived / self._asha.reduction
        has_room = standing.went_on + 1 <= MOST_OVER_THE_SHARE * share
        if not (closing or standing.may_arrive == 0):
            return has_room and standing.ahead + 1 <= share
        is_finalist = standing.ahead < max(self._finalists, 1)
        return is_finalist or (has_room and standing.ahead < share)

    def to_promote(self, *, closing: bool = False) -> list[Standing]:
        """Those nearest to their end first. `closing` waits for no more arrivals."""
        promoted = [standing for standing in self._hopeful if self._goes_on(standing, closing)]
        return sorted(promoted, key=lambda standing: (-standing.rung, standing.ahead))

    def to_stop(self) -> dict[int, str]:
        """The reasons, by number, of those that cannot go on, and of those that are too many to keep."""

        def arrivals_needed(standing: Standing) -> float:
            return (standing.ahead + 1) * self._asha.reduction - standing.arrived

        promoted = len(self.to_promote())
        waiting = [standing for standing in self._hopeful if not self._goes_on(standing, closing=False)]
        in_vain = [standing for standing in waiting if standing.may_arrive == 0]
        with_hope = sorted((standing for standing in waiting if standing.may_arrive), key=arrivals_needed)
        too_many = with_hope[max(self._asha.max_paused - promoted, 0) :]
        return {standing.trial.number: self._reason(standing) for standing in self._hopeless + in_vain + too_many}

    def _reason(self, standing: Standing) -> str:
        score = standing.trial.rung_scores[standing.rung]
        place = f"ranked {standing.ahead + 1} of {standing.arrived} at epoch {standing.trial.epochs:.3g}"
        kept = self._asha.share_kept
        is_among_the_best = standing.ahead + 1 <= standing.arrived / self._asha.reduction
        why = "enough had gone on from there" if is_among_the_best else f"only the best {kept} go on"
        return f"ASHA: {place}, with a rung score of {score:.2f}; {why}"
