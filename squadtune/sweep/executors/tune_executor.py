"""Trials on Ray Tune's workers, on this machine or on a cluster.

Ray runs in a child process, the host. It reads its settings from the environment once, installs signal handlers and
can be started only once cleanly, so the user's own process is kept free of it.
"""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import cloudpickle

from squadtune.errors import SweepError
from squadtune.sweep.executors.base import ClusterSize, Executor, Workload
from squadtune.sweep.executors.reaper import reap
from squadtune.sweep.executors.tune_protocol import Event, MeasureCluster, Orders, RunTune, WorkerSetup, send_large

if TYPE_CHECKING:
    from squadtune.sweep.driver import Driver
    from squadtune.sweep.executors.cluster_workers import ClusterWorkers

_SECONDS_BETWEEN_TICKS = 0.25
_MOST_FAILED_STARTS = 10
_PASSED_TO_WORKERS = ("SQUADTUNE_PLAIN",)
_START_HOST = "from squadtune.sweep.executors.tune_host import main; main()"


def _neighbouring_modules() -> Iterator[ModuleType]:
    """Those beside the sweep file or the notebook."""
    main_file = getattr(sys.modules["__main__"], "__file__", None)
    folder = Path(main_file).resolve().parent if main_file else Path.cwd()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if file and name != "squadtune" and Path(file) in (folder / f"{name}.py", folder / name / "__init__.py"):
            yield module


def _pickle_with_neighbours(value: Any) -> bytes:
    """A model's builder takes along the modules that other nodes may not have."""
    already = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in _neighbouring_modules() if module.__name__ not in already]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Host:
    """The child process, and the line to it."""

    def __init__(self, address: str | None) -> None:
        # Ray's socket paths must fit in 107 bytes, which a long TMPDIR would not leave room for.
        self._scratch = Path(tempfile.mkdtemp(prefix="squadtune-", dir="/tmp"))
        ours, theirs = socket.socketpair()
        with theirs:
            # Its standard input closes when this process ends, however that happens.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START_HOST, str(theirs.fileno()), str(self._scratch), address or ""],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.connection = Connection(ours.detach())

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError):
            raise SweepError("Ray has stopped, perhaps for lack of memory. Run this again to continue.") from None

    def send(self, message: Any, *large: Any) -> None:
        with self._talking():
            self.connection.send(message)
            for value in large:
                send_large(self.connection, value)

    def receive(self) -> Any:
        with self._talking():
            message = self.connection.recv()
        if isinstance(message, Exception):
            raise message
        return message

    def close(self) -> None:
        self._process.kill()
        # Until the host is waited for, no other session can get its number.
        reap(self._process.pid, self._scratch)
        self._process.communicate()
        self.connection.close()


@dataclass
class _Busy:
    number: int
    heard: float


class _Dispatcher:
    """Answers the host's events from the driver's decisions, and notices workers that have fallen silent."""

    def __init__(self, driver: "Driver", stall_seconds: float, cluster: "ClusterWorkers | None") -> None:
        self._driver = driver
        self._cluster = cluster
        self._stall_seconds = stall_seconds
        self._busy: dict[str, _Busy] = {}
        self._idle: set[str] = set()
        self._killed: set[str] = set()
        self._to_kill: list[str] = []
        self._failed_starts = 0
        self._checked = time.monotonic()
        self._wanted = 0

    def answer(self, event: Event) -> Orders:
        if self._cluster is None:
            return self._decide(event)
        if event.kind == "tick":
            self._cluster.on_tick(event.scaling)
        elif event.kind == "idle":
            self._cluster.on_up(event.worker, event.startup_seconds)
        orders = self._decide(event)
        if orders.release or event.kind == "lost":
            self._cluster.on_gone(event.worker, was_lost=event.kind == "lost")
        for worker in orders.kill:
            self._cluster.on_gone(worker, was_lost=False)
        return orders

    def _decide(self, event: Event) -> Orders:
        from squadtune.sweep.messages import WorkerReport

        worker = event.worker
        if worker in self._killed:
            return Orders(self._wanted, release=True)
        if event.kind == "idle":
            return self._find_work(worker)
        if event.kind == "report":
            busy = self._busy[worker]
            busy.heard = time.monotonic()
            if self._driver.on_result(busy.number, WorkerReport.model_validate_json(event.detail)):
                return Orders(self._wanted, seconds_left=self._driver.seconds_left)
            del self._busy[worker]
            self._driver.tick()  # If the sweep is hopeless, this ends it before another trial begins.
            return self._find_work(worker)
        if event.kind == "lost":
            self._on_lost(worker, event.detail)
        kill = self._to_kill
        self._to_kill = []
        return Orders(self._count_wanted(), kill=kill)

    def _count_wanted(self) -> int:
        driver = self._driver
        self._wanted = min(driver.running + driver.count_ready(), driver.budget.slots)
        return self._wanted

    def _find_work(self, worker: str) -> Orders:
        self._failed_starts = 0
        self._idle.discard(worker)
        if assignment := self._driver.start_next(wait=not self._busy):
            self._busy[worker] = _Busy(assignment.trial.number, time.monotonic())
            return Orders(self._count_wanted(), assignment=pickle.dumps(assignment))
        # A proposal may be on its way. Paused trials and confirming runs wait for results, and deserve a warm worker.
        if self._driver.seconds_left > 0 and len(self._idle) < self._driver.count_left():
            self._idle.add(worker)
            return Orders(self._count_wanted(), idle=True)
        return Orders(self._count_wanted(), release=True)

    def _on_lost(self, worker: str, why: str) -> None:
        if busy := self._busy.pop(worker, None):
            self._driver.on_worker_lost(busy.number)
        elif worker in self._idle:
            self._idle.remove(worker)
        else:
            self._failed_starts += 1
            if self._failed_starts >= _MOST_FAILED_STARTS + self._driver.budget.slots and not self._busy:
                raise SweepError(f"Ray cannot start a worker. Is this squadtune installed on every node?\n{why}")

    def end_stalled_trials(self) -> None:
        now = time.monotonic()
        # While the driver itself was held up, as by Ctrl-Z, it could not have heard anyone.
        deaf_seconds = max(now - self._checked - 1, 0)
        self._checked = now
        for worker, busy in list(self._busy.items()):
            busy.heard = min(busy.heard + deaf_seconds, now)
            if now - busy.heard > self._stall_seconds:
                del self._busy[worker]
                self._killed.add(worker)
                self._to_kill.append(worker)
                self._driver.on_worker_stalled(busy.number, self._stall_seconds)


class TuneExecutor(Executor):
    """`address` is a cluster's; with None, Ray is started on this machine."""

    def __init__(self, address: str | None) -> None:
        self._address = address
        self._host: _Host | None = None

    def start_host(self) -> _Host:
        """Calling this early lets the host do its imports meanwhile. Ray itself starts only once it is needed."""
        self._host = self._host or _Host(self._address)
        return self._host

    def cluster_size(self) -> ClusterSize:
        host = self.start_host()
        host.send(MeasureCluster())
        return host.receive()

    def run(self, driver: "Driver", workload: Workload) -> None:
        from squadtune.sweep.executors.cluster_workers import ClusterWorkers

        resources = workload.resources
        cluster = ClusterWorkers(driver.budget) if resources.on_cluster else None
        environment = {name: os.environ[name] for name in _PASSED_TO_WORKERS if name in os.environ}
        import_paths = [os.path.abspath(path) for path in sys.path]
        setup = WorkerSetup(_pickle_with_neighbours(workload.job), resources.threads, import_paths, environment)
        request = RunTune(
            setup, list(workload.corpora), resources.slots, resources.gpus_per_trial, resources.local_gpus
        )
        host = self.start_host()
        host.send(request, *workload.corpora.values())
        # Ray takes seconds to start, mostly in fixed waits. The end of the sweep need then not wait for this.
        import_module("squadtune.report.sweep_report")
        dispatcher = _Dispatcher(driver, workload.stall_seconds, cluster)
        while not driver.is_done():
            if host.connection.poll(_SECONDS_BETWEEN_TICKS):
                host.send(dispatcher.answer(host.receive()))
            dispatcher.end_stalled_trials()
            driver.tick()

    def close(self) -> None:
        """On a cluster this ends the requests for workers, so that idle nodes can be shut down."""
        if self._host:
            self._host.close()
            self._host = None
