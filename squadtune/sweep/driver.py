"""Runs a search's trials on Ray Tune.

A Tune trial is only a ticket for a worker. It gets its settings when the worker is ready, so tickets can queue
for resources without anything being proposed blind, and nothing in Tune's own state is worth saving.
"""

import errno
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from squadtune.search.records import Trial
from squadtune.search.search import Search
from squadtune.sweep.budget import Budget
from squadtune.sweep.display import Display
from squadtune.sweep.keeping import Keeper
from squadtune.sweep.resources import Resources
from squadtune.sweep.worker import Assignment, Job, Report, Worker
from squadtune.terminal import duration


@dataclass
class _Active:
    number: int
    actor: Any
    heard: float = field(default_factory=time.monotonic)
    unrecorded_seconds: float = 0.0


class Driver:
    def __init__(self, search: Search, keeper: Keeper, budget: Budget, display: Display, stall: float) -> None:
        self._search, self._keeper, self._budget, self._display, self._stall = search, keeper, budget, display, stall
        self._tickets: set[str] = set()
        self._active: dict[str, _Active] = {}

    def _startable(self) -> int:
        if self._budget.seconds_left > 0:
            return self._search.waiting
        # However short the time, a sweep ends with a model.
        return 0 if self._active or any(t.best for t in self._search.study.trials) else min(self._search.waiting, 1)

    def is_done(self) -> bool:
        return not self._active and not self._startable()

    def take_ticket(self, ticket: str) -> bool:
        if wanted := len(self._tickets) - len(self._active) < self._startable():
            self._tickets.add(ticket)
        return wanted

    def start(self, ticket: str, actor: Any) -> None:
        if self._startable():
            trial = self._search.start_next()
            actor.assign.remote(Assignment(trial, self._keeper.folder(trial), self._budget.seconds_left))
            self._active[ticket] = _Active(trial.number, actor)

    def hear(self, ticket: str, report: Report) -> bool:
        """Puts a report on record. Returns whether the worker is to go on."""
        if (active := self._active.get(ticket)) is None:
            self._tickets.discard(ticket)
            return False
        if report.status == "disk full":
            raise OSError(errno.ENOSPC, report.reason)
        search, number, seconds = self._search, active.number, active.unrecorded_seconds + report.seconds
        active.heard, active.unrecorded_seconds = time.monotonic(), 0.0
        self._display.epochs_now[number] = report.epoch
        if report.point:
            trial = search.record(
                number, report.point, last=report.status == "finished", seconds=seconds, device=report.device
            )
        elif report.status == "training":
            trial, active.unrecorded_seconds = search.study.trials[number], seconds
        elif report.status in ("diverged", "failed"):
            trial = search.end(number, report.status, report.reason, traceback=report.traceback, seconds=seconds)
        elif report.status == "out of time":
            trial = search.end(number, "interrupted", "the time ran out", seconds=seconds)
        else:
            trial = search.lose_worker(number)
        if trial.state != "running":
            self._close(ticket, trial)
        return trial.state == "running"

    def lose(self, ticket: str) -> None:
        self._tickets.discard(ticket)
        if active := self._active.get(ticket):
            self._close(ticket, self._search.lose_worker(active.number))

    def _close(self, ticket: str, trial: Trial) -> None:
        del self._active[ticket]
        self._tickets.discard(ticket)
        self._keeper.tidy(self._search.study.trials)
        self._display.ended(trial)

    def tick(self) -> None:
        for ticket, active in list(self._active.items()):
            if time.monotonic() - active.heard > self._stall:
                ray.kill(active.actor)
                reason = f"timed out: no batch finished in {duration(self._stall)}; --stall allows longer"
                self._close(ticket, self._search.end(active.number, "failed", reason))
        self._budget.tick()
        self._display.tick()
        self._search.refuse_to_go_on_failing()


class _Tickets(Searcher):
    def __init__(self, driver: Driver) -> None:
        super().__init__()
        self._driver = driver

    def suggest(self, trial_id: str) -> Any:
        return Searcher.FINISHED if self._driver.is_done() else {} if self._driver.take_ticket(trial_id) else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Hooks(FIFOScheduler):
    """Tune would blame a trial for an error raised in its hooks, so ours are kept until the loop's next turn."""

    def __init__(self, driver: Driver) -> None:
        super().__init__()
        self.driver = driver
        self.error: Exception | None = None

    def guarded(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return None if self.error else call(*arguments)
        except Exception as error:
            self.error = error
            return None

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        report = Report.model_validate_json(result["report"])
        return self.CONTINUE if self.guarded(self.driver.hear, trial.trial_id, report) else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self.guarded(self.driver.lose, trial.trial_id)


class _Events(tune.Callback):
    def __init__(self, hooks: _Hooks) -> None:
        self._hooks = hooks

    def on_trial_start(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        # Calls from one process reach an actor in order, so the assignment arrives before Tune's first step.
        self._hooks.guarded(self._hooks.driver.start, trial.trial_id, trial.temporary_state.ray_actor)

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        if self._hooks.error:
            raise self._hooks.error
        self._hooks.driver.tick()
        if self._hooks.driver.is_done():
            raise _Done


class _Done(Exception):
    """Leaves Tune's loop without waiting for the tickets that are still queued."""


def run_on_tune(driver: Driver, job: Job, resources: Resources, scratch: Path) -> None:
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(resources.slots)
    hooks = _Hooks(driver)
    with suppress(_Done):
        tune.run(
            tune.with_parameters(Worker, job=job),
            search_alg=_Tickets(driver),
            scheduler=hooks,
            callbacks=[_Events(hooks)],
            num_samples=-1,
            resources_per_trial={"cpu": 1, "gpu": resources.gpus_per_trial},
            reuse_actors=True,
            storage_path=str(scratch / "tune"),
            verbose=0,
        )
