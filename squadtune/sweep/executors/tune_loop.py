"""Ray Tune as a source of workers, through its public interfaces alone.

One of Tune's trials is one of our workers, which runs many of our trials in turn. It gets each only when it is ready,
so Tune's trials can queue for resources, which is what the autoscaler answers, without anything being proposed
blind. Nothing in Tune's own state is worth saving.
"""

import math
import os
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from squadtune.settings import InputKind
from squadtune.sweep.executors.tune_protocol import Event, Orders, RunTune, Scaling
from squadtune.sweep.executors.tune_worker import Worker

_SECONDS_BETWEEN_TICKS = 0.1


class _Relay:
    """Tells the driver what the workers do, and carries out its orders."""

    def __init__(self, connection: Connection, scaling: Callable[[], Scaling | None]) -> None:
        self._connection = connection
        self._scaling = scaling
        self._actors: dict[str, Any] = {}  # Of each worker that was asked for; None until it is up.
        self._wanted = 0
        self._ticked = 0.0

    def _ask(self, event: Event) -> Orders:
        self._connection.send(event)
        orders = self._connection.recv()
        self._wanted = orders.workers_wanted
        for worker in orders.kill:
            if actor := self._actors.pop(worker, None):
                ray.kill(actor)
        return orders

    def tick(self) -> None:
        if time.monotonic() - self._ticked > _SECONDS_BETWEEN_TICKS:
            self._ask(Event("tick", scaling=self._scaling()))
            self._ticked = time.monotonic()

    def wants_another(self, worker: str) -> bool:
        self.tick()
        if len(self._actors) >= self._wanted:
            return False
        self._actors[worker] = None
        return True

    def on_result(self, worker: str, result: dict[str, Any]) -> bool:
        """Returns whether the worker is still needed."""
        if "actor" in result:
            self._actors[worker] = result["actor"]
        if "report" in result:
            orders = self._ask(Event("report", worker, result["report"]))
        else:
            orders = self._ask(Event("idle", worker, startup_seconds=result.get("startup_seconds", 0.0)))
        if orders.release:
            self._actors.pop(worker, None)
        elif orders.assignment or orders.idle:
            # Calls from one process reach an actor in order, so this arrives before Tune's next step.
            self._actors[worker].assign.remote(orders.assignment)
        elif orders.seconds_left < math.inf:
            self._actors[worker].allow.remote(orders.seconds_left)
        return not orders.release

    def on_lost(self, worker: str, why: str) -> None:
        self._actors.pop(worker, None)
        self._ask(Event("lost", worker, why))


class _WorkerRequests(Searcher):
    def __init__(self, relay: _Relay) -> None:
        super().__init__()
        self._relay = relay

    def suggest(self, trial_id: str) -> Any:
        return {} if self._relay.wants_another(trial_id) else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _WorkerEvents(FIFOScheduler):
    def __init__(self, relay: _Relay) -> None:
        super().__init__()
        self._relay = relay

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self.CONTINUE if self._relay.on_result(trial.trial_id, result) else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self._relay.on_lost(trial.trial_id, str(trial.get_error()))


class _Ticks(tune.Stopper):
    """Tune asks this in every turn of its loop. A callback would too, but makes Tune import MLflow."""

    def __init__(self, relay: _Relay) -> None:
        self._relay = relay

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        self._relay.tick()
        return False

    def __reduce__(self) -> tuple:
        """Tune pickles its own state, which nobody reads."""
        return object, ()


def run_tune(
    connection: Connection,
    request: RunTune,
    corpora: dict[InputKind, Any],
    scratch: Path,
    scaling: Callable[[], Scaling | None],
) -> None:
    """Goes on until the driver ends this process."""
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(request.slots)
    relay = _Relay(connection, scaling)
    tune.run(
        tune.with_parameters(Worker, setup=request.setup, corpora=corpora),
        search_alg=_WorkerRequests(relay),
        scheduler=_WorkerEvents(relay),
        stop=_Ticks(relay),
        num_samples=-1,
        resources_per_trial={"cpu": 1, "gpu": request.gpus_per_trial},
        storage_path=str(scratch / "tune"),
        verbose=0,
    )
