"""A search: a sampler proposes each trial, and ASHA pauses it at each rung until it is among the best there."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from squadtune.search.asha import ASHA
from squadtune.search.branches import count_points, is_point_of
from squadtune.search.ladder import MOST_OVER_THE_SHARE, Ladder, never_pauses
from squadtune.search.records import QueueId, Record, SweepSpec, Trial
from squadtune.search.schedulers.base import CONTINUE, NO_LIMIT, Decision, Proposal, Start, TimeLeft, Work, WorkToGo
from squadtune.search.schedulers.budgeted import BudgetedScheduler
from squadtune.settings import Settings, Value

if TYPE_CHECKING:
    from squadtune.search.sampler import Proposer

# With time for only so many more full trials, the best paused ones go on without waiting for rivals.
_TRIALS_LEFT_WHEN_CLOSING = 2


class SearchScheduler(BudgetedScheduler):
    """`first` are tried before the baseline, and that before any proposal. `sampler` is one of Optuna's, or None."""

    has_rungs = True

    def __init__(
        self,
        spec: SweepSpec,
        trials: int,
        settings_for: Callable[[Mapping[str, Value]], Settings],
        first: Sequence[dict[str, Value]],
        sampler: Any,
    ) -> None:
        super().__init__(trials, settings_for)
        self._spec = spec
        self._opening = [*first, spec.baseline_params]
        self._sampler = sampler
        self._asha = spec.scheduler or ASHA()

    @cached_property
    def _proposer(self) -> "Proposer":
        from squadtune.search.sampler import Proposer  # Reading a sweep needs no Optuna, which is slow to import.

        return Proposer(self._spec, self._sampler)

    def counts(self, trial: Trial) -> bool:
        return super().counts(trial) and trial.origin is None

    def count_unproposed(self, record: Record) -> int:
        unproposed = super().count_unproposed(record)
        space = self._spec.space
        points = count_points(space)
        if points == math.inf or points >= len(record.searched) + unproposed:
            return unproposed
        tried = {frozenset(trial.params.items()) for trial in record.searched if is_point_of(space, trial.params)}
        return min(unproposed, int(points) - len(tried))

    def count_left(self, record: Record) -> int:
        paused = sum(trial.state == "paused" for trial in record.searched)
        return super().count_left(record) + paused - len(self.promotions(record, NO_LIMIT))

    def work_to_go(self, record: Record) -> WorkToGo:
        left = self.count_left(record)
        unjudged = min(left, 0 if record.searched else 1)  # The first runs to its end.
        others_complete = sum(trial.state == "complete" for trial in record.searched[1:])
        finalists = max(record.progress.confirm, 1) - others_complete
        climbing: float = left - unjudged
        full_trials: float = unjudged
        rung_evaluations: float = unjudged * len(self._spec.rungs)
        for start, end in itertools.pairwise([0, *self._spec.rungs, 1]):
            full_trials += climbing * (end - start)
            rung_evaluations += climbing if end < 1 else 0
            climbing = min(max(climbing * MOST_OVER_THE_SHARE / self._asha.reduction, finalists), climbing)
        return WorkToGo(full_trials, rung_evaluations)

    def new_trial(self, record: Record, given: Mapping[str, Value], queue_id: QueueId | None) -> Work:
        trials = list(record.searched)
        tried = [trial.params for trial in trials]
        untried = [params for params in self._opening if params not in tried]
        if untried and queue_id is None:
            return Start(untried[0], self._settings_for(untried[0]))

        def compute() -> Start:
            params = self._proposer.propose(trials, given)
            return Start(params, self._settings_for(params), queue_id=queue_id)

        return Proposal(compute, queue_id)

    def _ladder(self, record: Record, trials: Sequence[Trial]) -> Ladder:
        unstarted = self.count_unproposed(record) + len(record.queue)
        return Ladder(self._asha, trials, unstarted, finalists=record.progress.confirm)

    def _promoted(self, ladder: Ladder, time_left: TimeLeft) -> list[Trial]:
        standings = ladder.to_promote(closing=time_left.full_trials < _TRIALS_LEFT_WHEN_CLOSING)
        return [
            standing.trial
            for standing in standings
            if time_left.may_start or 1 - self._spec.rungs[standing.rung] <= time_left.full_trials
        ]

    def promotions(self, record: Record, time_left: TimeLeft) -> list[Trial]:
        if not any(trial.state == "paused" for trial in record.searched):
            return []
        return self._promoted(self._ladder(record, record.searched), time_left)

    def on_result(self, record: Record, trial: Trial, time_left: TimeLeft) -> Decision:
        if trial.curve[-1].rung is None or never_pauses(trial, record.searched):
            return CONTINUE
        paused = trial.changed(state="paused")
        ladder = self._ladder(record, [paused if each.number == trial.number else each for each in record.searched])
        if any(each is paused for each in self._promoted(ladder, time_left)):
            return CONTINUE
        reason = ladder.to_stop().get(trial.number)
        return Decision("stop", reason) if reason else Decision("pause")

    def paused_to_stop(self, record: Record) -> dict[int, str]:
        return self._ladder(record, record.searched).to_stop()
