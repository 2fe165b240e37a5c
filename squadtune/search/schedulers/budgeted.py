"""What a search and a grid share: a number of trials to run, after those that were interrupted or queued."""

from abc import abstractmethod
from collections.abc import Callable, Mapping

from squadtune.search.records import QueueId, Record, Trial
from squadtune.search.schedulers.base import Resume, Scheduler, TimeLeft, Work
from squadtune.settings import Settings, Value


class BudgetedScheduler(Scheduler):
    def __init__(self, trials: int, settings_for: Callable[[Mapping[str, Value]], Settings]) -> None:
        self._trials = trials
        self._settings_for = settings_for

    @abstractmethod
    def new_trial(self, record: Record, given: Mapping[str, Value], queue_id: QueueId | None) -> Work:
        """If the user has queued it, they have `given` some of its params."""

    def promotions(self, record: Record, time_left: TimeLeft) -> list[Trial]:
        """The paused trials that go on before any new one is proposed."""
        return []

    def counts(self, trial: Trial) -> bool:
        """Whether it uses up one of the budget's trials."""
        return trial.queue_id is None

    def count_unproposed(self, record: Record) -> int:
        return max(self._trials - sum(map(self.counts, record.searched)), 0)

    def owns(self, trial: Trial) -> bool:
        return not trial.confirms

    def _interrupted(self, record: Record) -> list[Trial]:
        """Less those past the budget, which an earlier launch with a higher one began."""
        interrupted = [trial for trial in record.searched if trial.state == "interrupted"]
        if not interrupted:
            return []
        past_budget = {trial.number for trial in list(filter(self.counts, record.searched))[self._trials :]}
        return [trial for trial in interrupted if trial.must_finish or trial.number not in past_budget]

    def count_ready(self, record: Record, time_left: TimeLeft) -> int:
        unproposed = self.count_unproposed(record) if time_left.may_start else 0
        resumable = self._interrupted(record) + self.promotions(record, time_left)
        return len(resumable) + len(record.queue) + unproposed

    def next_work(self, record: Record, time_left: TimeLeft) -> Work | None:
        if interrupted := self._interrupted(record):
            return Resume(interrupted[0].number)
        if record.queue:
            return self.new_trial(record, record.queue[0].params, record.queue[0].id)
        if promoted := self.promotions(record, time_left):
            return Resume(promoted[0].number)
        if time_left.may_start and self.count_unproposed(record):
            return self.new_trial(record, {}, None)
        return None
