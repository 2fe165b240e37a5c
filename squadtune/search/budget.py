"""A sweep's time and money: what is left, whether it must be kept for confirming, and how much is still needed."""

import math
import statistics
import time
from collections.abc import Callable, Sequence

from squadtune.search.records import Progress, Record
from squadtune.search.schedulers.base import NO_LIMIT, Scheduler, TimeLeft

_MOST_TIME_KEPT = 0.75  # If confirming would need more of the budget than this, no room is left for it.
_FAR_FROM_THE_END = 3  # In full trials.


def format_duration(seconds: float) -> str:
    minutes, seconds_over = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{seconds_over:02}s" if minutes else f"{seconds_over}s"


def format_dollars(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars >= 0.005 or not dollars else "under $0.01"


def describe_spending(progress: Progress) -> str:
    """Empty for a sweep that has not kept count."""
    if not progress.worker_seconds:
        return ""
    held = f"{format_duration(progress.worker_seconds)} of worker time"
    if progress.price is None:
        return held
    return f"{format_dollars(progress.dollars)}, for {held} at ${progress.price:g} an hour"


class Budget:
    """`seconds` and `dollars` count over all launches. At most `slots` trials run at a time.

    All the slots count as up, and as paid for, unless an executor says otherwise with `on_workers`.
    """

    def __init__(
        self,
        record: Record,
        seconds: float = math.inf,
        slots: int = 1,
        clock: Callable[[], float] = time.monotonic,
        *,
        dollars: float = math.inf,
        gpus_per_trial: float = 0,
    ) -> None:
        self.slots = slots
        self.workers = slots  # How many trials can be expected to run at a time.
        self.clock = clock
        self._record = record
        self._most_seconds = seconds
        self._most_dollars = dollars
        self._gpus_per_trial = gpus_per_trial
        self._up = slots
        self._most_up = 0
        self._held = self.paid_for(slots)
        self._counted_at = clock()
        self._seconds = record.progress.seconds
        self._worker_seconds = record.progress.worker_seconds
        self._dollars = record.progress.dollars

    def paid_for(self, workers: int) -> int:
        """Trials that share a GPU are paid for as one worker."""
        return math.ceil(workers * (self._gpus_per_trial or 1) - 1e-6)

    @property
    def _dollars_a_second(self) -> float:
        return (self._record.progress.price or 0) / 3600

    def charge(self, worker_seconds: float) -> None:
        self._worker_seconds += worker_seconds
        self._dollars += worker_seconds * self._dollars_a_second

    def _count(self) -> None:
        now = self.clock()
        elapsed = now - self._counted_at
        self._counted_at = now
        self._seconds += elapsed if self._up else 0
        self.charge(elapsed * self._held)

    def on_workers(self, up: int, booting_nodes: int = 0, *, one_was_lost: bool = False) -> None:
        """The clock runs only while a worker is up, but a node is paid for from its boot."""
        self._count()
        self._up = up
        self._held = self.paid_for(up) + booting_nodes
        # A worker that was released for lack of work can be had again.
        self._most_up = up if one_was_lost else max(self._most_up, up)
        seen = max(self._most_up, up + booting_nodes)
        self.workers = min(seen or self._record.progress.workers or self.slots, self.slots)

    @property
    def used(self) -> float:
        self._count()
        return self._seconds

    def save(self) -> None:
        # A refit asks for one worker, which says nothing of how many there are.
        workers = self.workers if self.slots > 1 else self._record.progress.workers
        self._record.save_progress(
            seconds=self.used, worker_seconds=self._worker_seconds, dollars=self._dollars, workers=workers
        )

    def _seconds_of_money(self, held: int) -> float:
        rate = self._dollars_a_second * max(held, 1)
        return (self._most_dollars - self._dollars) / rate if rate else math.inf

    def left_with(self, held: int) -> float:
        """The seconds until either limit, if so many workers are paid for."""
        return min(self._most_seconds - self.used, self._seconds_of_money(held))

    @property
    def left(self) -> float:
        return self.left_with(self._held)

    @property
    def is_out_of_money(self) -> bool:
        """Whether that limit is the nearer one."""
        return self._seconds_of_money(self._held) < self._most_seconds - self.used

    def full_trial_seconds(self) -> float:
        """Infinite until one has finished."""
        spent = [trial.seconds for trial in self._record.searched if trial.state == "complete"]
        return statistics.median(spent) if spent else math.inf

    def time_left(self, later: Sequence[Scheduler]) -> TimeLeft:
        """Less the time that the `later` schedulers need, if the budget can afford them."""
        left = self.left_with(max(self._held, self.paid_for(self.workers)))
        if left == math.inf:
            return NO_LIMIT
        full_trial = self.full_trial_seconds()
        if not 0 < full_trial < math.inf:
            return NO_LIMIT
        full_trials = left / full_trial
        planned_rounds = math.ceil(sum(scheduler.count_planned(self._record) for scheduler in later) / self.workers)
        if (planned_rounds + 1) * full_trial > _MOST_TIME_KEPT * (self.used + left) or not planned_rounds:
            return TimeLeft(may_start=True, full_trials=full_trials)
        if full_trials > planned_rounds + _FAR_FROM_THE_END:  # Counting their work is slow, and would change nothing.
            return TimeLeft(may_start=True, full_trials=full_trials - planned_rounds)
        rounds = math.ceil(sum(scheduler.count_left(self._record) for scheduler in later) / self.workers)
        return TimeLeft(may_start=not rounds or full_trials >= rounds + 1, full_trials=full_trials - rounds)

    def to_go(self, schedulers: Sequence[Scheduler], full_trial: float, rung_evaluation: float = 0.0) -> float:
        """The seconds that the rest would take with no limit, from those of a full trial and of a rung's evaluation."""
        record = self._record
        if full_trial == math.inf:
            return math.inf
        seconds = 0.0
        for scheduler in schedulers:
            work = scheduler.work_to_go(record)
            total = work.full_trials * full_trial + work.rung_evaluations * rung_evaluation
            # Evaluating makes short trials cost more than their share. The first always runs to its end.
            others = [trial for trial in record.searched[1:] if scheduler.owns(trial) and trial.state != "running"]
            usual = statistics.fmean([trial.seconds for trial in others] or [0])
            total = max(total, usual * scheduler.count_left(record))
            usual = usual or full_trial
            running = [trial for trial in record.trials if trial.state == "running" and scheduler.owns(trial)]
            total += sum(max(usual - trial.seconds, usual / 2) for trial in running)
            seconds += max(total / self.workers, min(total, full_trial))  # No trial is shared among workers.
        return seconds
