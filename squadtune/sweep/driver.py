"""Between the schedulers and an executor: hands out trials, and puts every result and decision on record."""

import errno
import logging
import time
from collections.abc import Sequence
from typing import Any

from squadtune.errors import StorageError
from squadtune.evaluation.curves import Evaluation
from squadtune.search.budget import Budget, format_duration
from squadtune.search.records import Record, Request, State, Trial
from squadtune.search.requests import carried_out, why_pointless
from squadtune.search.schedulers.base import NO_LIMIT, Proposal, Resume, Scheduler, Start, TimeLeft
from squadtune.search.schedulers.budgeted import BudgetedScheduler
from squadtune.sweep.failures import MOST_DEATHS_WITHOUT_PROGRESS, FailurePolicy, has_results
from squadtune.sweep.messages import Assignment, WorkerReport
from squadtune.sweep.observer import Observer
from squadtune.sweep.proposing import ProposalThread

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_CLOCK_SAVES = 3.0
_SECONDS_BETWEEN_LOOKS_FOR_REQUESTS = 1.0


class Driver:
    """One launch of a sweep. An executor calls `start_next` for each free worker, `on_result` for each of its
    reports, and `tick` in between, until `is_done`."""

    def __init__(
        self, record: Record, schedulers: Sequence[Scheduler], budget: Budget, observers: Sequence[Observer] = ()
    ) -> None:
        self.record = record
        self.schedulers = schedulers
        self.budget = budget
        self._observers = observers
        self._failures = FailurePolicy()
        self._proposals = ProposalThread()
        self._unrecorded_seconds: dict[int, float] = {}  # Of each trial that is on a worker.
        self._stint_began: dict[int, float] = {}
        self._warned: set[str] = set()
        self._looked_for_requests = budget.clock()
        self._saved_budget = budget.clock()

    @property
    def running(self) -> int:
        return len(self._unrecorded_seconds)

    def requeue(self) -> None:
        """Queues what the last launch left running, and everything if nothing has worked yet: it may be mended."""
        retry_failures = not has_results(self.record)
        for trial in list(self.record.trials):
            if trial.state == "running" or (trial.state == "failed" and retry_failures):
                self._reopen(trial, "interrupted")
        self.follow_requests()
        self._stop_hopeless()

    def follow_requests(self) -> None:
        """Each is on its trial's record before it leaves the sweep's, so a kill in between loses none."""
        record = self.record
        record.take_in_requests()
        queued = {each.id for each in record.queue}
        for request in record.progress.requests:
            if request.action == "add" and request.id not in queued:
                record.drop_request(request)
            elif request.trial is not None and not self._is_leaving_its_worker(request.trial):
                self._steer(request, request.trial)
                record.drop_request(request)

    def _is_leaving_its_worker(self, number: int) -> bool:
        """Until it has, it must not be handed to another."""
        return number in self._unrecorded_seconds and self.record.trials[number].state != "running"

    def _steer(self, request: Request, number: int) -> None:
        if number >= len(self.record.trials):
            return
        trial = self.record.trials[number]
        steered = carried_out(request, trial)
        if steered is trial:
            if request not in trial.requests:
                logger.warning(why_pointless(request.action, trial))
            return
        logger.info(f"Asked to {request}.")
        steered = self.record.save(steered)
        if steered.state == "stopped" and number not in self._unrecorded_seconds:
            for observer in self._observers:
                observer.on_trial_ended(steered)
            self._stop_hopeless()

    @property
    def seconds_left(self) -> float:
        """At 0, running trials are to evaluate, checkpoint and end."""
        return 0.0 if self.record.progress.stop_request else self.budget.left

    def _time_left(self, scheduler: Scheduler) -> TimeLeft:
        return self.budget.time_left(self.schedulers[self.schedulers.index(scheduler) + 1 :])

    def count_ready(self) -> int:
        """How many trials could start now."""
        if self.record.progress.stop_request:
            return 0
        counts = (scheduler.count_ready(self.record, self._time_left(scheduler)) for scheduler in self.schedulers)
        if self.budget.left > 0:
            return next(filter(None, counts), 0)
        # However short the time, a sweep ends with a model.
        has_hope = self.running or any(trial.best for trial in self.record.searched)
        return 0 if has_hope else min(next(filter(None, counts), 0), 1)

    def count_left(self) -> int:
        """How many trials are still to be started or resumed, if there is time."""
        return sum(scheduler.count_left(self.record) for scheduler in self.schedulers)

    def count_unstarted(self) -> int:
        """Of the search or the grid itself, with those that wait to be resumed."""
        budgeted = (scheduler for scheduler in self.schedulers if isinstance(scheduler, BudgetedScheduler))
        return sum(scheduler.count_left(self.record) for scheduler in budgeted)

    def is_done(self) -> bool:
        return not self.running and not self.count_ready()

    def is_cut_short(self) -> bool:
        """Whether more time would be put to use."""
        return any(scheduler.count_ready(self.record, NO_LIMIT) for scheduler in self.schedulers)

    def seconds_to_go(self) -> float:
        """Infinite until a trial has finished."""
        return self.budget.to_go(self.schedulers, self.budget.full_trial_seconds())

    def start_next(self, *, wait: bool = True) -> Assignment | None:
        """Call this only when a worker is free, so that a proposal learns from every result so far.

        Without `wait`, a slow proposal is worked out in another thread, and is handed out by a later call.
        """
        if not self.count_ready():
            return None
        for scheduler in self.schedulers:
            work = scheduler.next_work(self.record, self._time_left(scheduler))
            if work is not None:
                break
        if isinstance(work, Proposal):
            work = self._proposals.result_of(work, wait=wait)
        if work is None:
            return None
        if isinstance(work, Resume):
            trial = self._reopen(self.record.trials[work.number], "running")
        else:
            trial = self._add(work)
        if trial.state != "running":  # The user has just stopped it.
            return self.start_next(wait=wait)
        self._unrecorded_seconds[trial.number] = 0.0
        self._stint_began[trial.number] = time.time()
        rungs = self.record.spec.rungs_of(trial.settings) if scheduler.has_rungs else []
        return Assignment(trial, rungs, self.seconds_left)

    def _add(self, work: Start) -> Trial:
        trial = Trial(
            number=len(self.record.trials),
            params=work.params,
            settings=work.settings,
            confirms=work.confirms,
            queue_id=work.queue_id,
            requests=[request for request in self.record.progress.requests if request.id == work.queue_id],
            split=work.split,
            stop_at=work.stop_at,
            started=time.time(),
        )
        return self.record.save(trial)

    def _reopen(self, trial: Trial, state: State) -> Trial:
        reopenings = trial.reopenings + (not trial.unfinished)
        return self.record.save(trial.changed(state=state, reason="", traceback="", ended=None, reopenings=reopenings))

    def on_result(self, number: int, report: WorkerReport) -> bool:
        """Puts a worker's report on record. Returns whether the worker is to go on with this trial."""
        self._raise_or_warn(report)
        self._unrecorded_seconds[number] += report.seconds
        trial = self.record.trials[number]
        if trial.state == "running":  # Otherwise the user has stopped it.
            trial = self._take_in(trial, report)
        for observer in self._observers:
            observer.on_report(trial, report)
        if trial.state != "running":
            self._release(trial)
        elif report.point and report.point.rung is not None:
            self._stop_hopeless()
        return trial.state == "running"

    def _raise_or_warn(self, report: WorkerReport) -> None:
        """For what is no fault of any one trial."""
        if report.status == "disk full":
            raise OSError(errno.ENOSPC, report.reason)
        if report.status == "no storage":
            raise StorageError(report.reason)
        for warning in report.warnings:
            if warning not in self._warned:  # Every worker may meet the same fault.
                self._warned.add(warning)
                logger.warning(warning)

    def _take_in(self, trial: Trial, report: WorkerReport) -> Trial:
        if report.point:
            return self._record_evaluation(trial, report.point, report)
        if report.status == "out of time":
            stop = self.record.progress.stop_request
            reason = f"{stop.by} stopped the sweep" if stop else "the budget ran out"
            return self._save(trial, "interrupted", reason=reason)
        if report.status == "diverged" or report.status == "failed":
            return self._save(trial, report.status, reason=report.reason, traceback=report.traceback)
        return trial

    def _record_evaluation(self, trial: Trial, point: Evaluation, report: WorkerReport) -> Trial:
        """Stores it together with the scheduler's decision. The same step is never stored twice."""
        if trial.curve and point.step <= trial.curve[-1].step:
            return trial
        self._failures.on_progress(trial.number)
        changes = {"curve": [*trial.curve, point], "device": report.device}
        if report.status == "finished":
            return self._save(trial, "complete", **changes)
        scheduler = next(scheduler for scheduler in self.schedulers if scheduler.owns(trial))
        decision = scheduler.on_result(self.record, trial.changed(**changes), self._time_left(scheduler))
        states: dict[str, State] = {"continue": "running", "pause": "paused", "stop": "stopped"}
        return self._save(trial, states[decision.action], reason=decision.reason, **changes)

    def _save(self, trial: Trial, state: State, **changes: Any) -> Trial:
        seconds = trial.seconds + self._unrecorded_seconds[trial.number]
        self._unrecorded_seconds[trial.number] = 0.0
        began = self._stint_began[trial.number]
        earlier_stints = [stint for stint in trial.stints if stint[0] != began]
        trial = trial.changed(state=state, seconds=seconds, stints=[*earlier_stints, (began, time.time())], **changes)
        if not trial.unfinished:
            trial = trial.changed(ended=time.time())
        if state == "failed":
            self._failures.on_failure(trial)
        return self.record.save(trial)

    def _release(self, trial: Trial) -> None:
        del self._unrecorded_seconds[trial.number]
        del self._stint_began[trial.number]
        for observer in self._observers:
            observer.on_trial_ended(trial)
        self._stop_hopeless()

    def _stop_hopeless(self) -> None:
        for scheduler in self.schedulers:
            while reasons := scheduler.paused_to_stop(self.record):  # Each that stops may settle a later rung.
                for number, reason in reasons.items():
                    self._stop_paused(self.record.trials[number], reason)

    def _stop_paused(self, trial: Trial, reason: str) -> None:
        trial = self.record.save(trial.changed(state="stopped", reason=reason, ended=time.time()))
        for observer in self._observers:
            observer.on_trial_ended(trial)

    def finish(self) -> None:
        """Once it is done. Only a lack of time, or a lower --trials, leaves any trial paused until then."""
        self._proposals.close()
        if self.record.progress.stop_request:  # The next launch goes on with them.
            return
        for trial in list(self.record.trials):
            if trial.state == "paused":
                self._stop_paused(trial, "the budget ran out while it was paused")

    def _end_unreported(self, number: int, state: State, reason: str) -> None:
        trial = self.record.trials[number]
        if trial.state == "running":
            trial = self._save(trial, state, reason=reason)
        self._release(trial)

    def on_worker_lost(self, number: int) -> None:
        if self._failures.may_retry_after_death(number):
            self._end_unreported(number, "interrupted", "its worker died; it will continue from its checkpoint")
        else:
            reason = f"its worker died {MOST_DEATHS_WITHOUT_PROGRESS} times in a row, perhaps for lack of memory"
            self._end_unreported(number, "failed", reason)

    def on_worker_stalled(self, number: int, seconds: float) -> None:
        reason = f"timed out: no batch finished in {format_duration(seconds)}; --stall allows longer"
        self._end_unreported(number, "failed", reason)

    def tick(self) -> None:
        now = self.budget.clock()
        if now - self._looked_for_requests > _SECONDS_BETWEEN_LOOKS_FOR_REQUESTS:
            self._looked_for_requests = now
            self.follow_requests()
        if now - self._saved_budget > _SECONDS_BETWEEN_CLOCK_SAVES:
            self._saved_budget = now
            self.budget.save()
        for observer in self._observers:
            observer.on_tick()
        self._failures.raise_if_hopeless(self.record)
