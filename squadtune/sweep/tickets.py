"""Ray Tune as a source of workers.

A Tune trial is only a ticket for a worker. It gets its settings when the worker is ready, so tickets can queue
for resources, which is what the autoscaler answers, without anything being proposed blind. Nothing in Tune's own
state is worth saving.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ray import tune
from ray.air._internal import usage
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from squadtune.sweep.driver import Driver
from squadtune.sweep.worker import Job, Report, Worker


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


def run_on_tune(driver: Driver, job: Job, scratch: Path) -> None:
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(job.resources.slots)
    usage.tag_callbacks = lambda callbacks: False  # It imports MLflow, only to count callbacks for usage reports.
    hooks = _Hooks(driver)
    with suppress(_Done):
        tune.run(
            tune.with_parameters(Worker, job=job),
            search_alg=_Tickets(driver),
            scheduler=hooks,
            callbacks=[_Events(hooks)],
            num_samples=-1,
            resources_per_trial={"cpu": 1, "gpu": job.resources.gpus_per_trial},
            reuse_actors=True,
            storage_path=str(scratch / "tune"),
            verbose=0,
        )
