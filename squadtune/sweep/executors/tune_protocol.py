"""What the Tune executor and its host process say to each other. The host asks, and the executor answers."""

import math
import pickle
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple

from squadtune.settings import InputKind


@dataclass(frozen=True)
class MeasureCluster:
    """To the host, which joins the cluster and answers with a ClusterSize."""


@dataclass(frozen=True)
class Scaling:
    """What the cluster's autoscaler is doing."""

    booting_nodes: int = 0
    failure: str = ""  # Why it has just failed to start a node.


@dataclass(frozen=True)
class WorkerSetup:
    job: bytes  # Pickled, so that the host needs neither torch nor the user's code.
    threads: int
    import_paths: list[str]
    environment: dict[str, str]


@dataclass(frozen=True)
class RunTune:
    """To the host. One corpus of each kind follows, by `send_large`."""

    setup: WorkerSetup
    kinds: list[InputKind]
    slots: int
    gpus_per_trial: float
    local_gpus: int


@dataclass(frozen=True)
class Event:
    """From the host. `idle` is a worker with no trial; `tick` has no worker."""

    kind: Literal["tick", "idle", "report", "lost"]
    worker: str = ""
    detail: str = ""  # A report as JSON, or why the worker was lost.
    startup_seconds: float = 0.0  # In a worker's first event.
    scaling: Scaling | None = None  # In a tick on a cluster.


@dataclass(frozen=True)
class Orders:
    """The answer to each event."""

    workers_wanted: int
    assignment: bytes | None = None  # For this worker: a pickled Assignment, or None for no change.
    seconds_left: float = math.inf  # For this worker's trial.
    idle: bool = False  # This worker is to drop its trial and wait.
    release: bool = False  # This worker is no longer needed.
    kill: list[str] = field(default_factory=list)


class Pickled(NamedTuple):
    """An object with its arrays apart, which lets the workers of a node share them in Ray's object store."""

    head: bytes
    buffers: list[Any]

    def load(self) -> Any:
        return pickle.loads(self.head, buffers=self.buffers)


def send_large(connection: Connection, value: Any) -> None:
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    connection.send((head, len(buffers)))
    for buffer in buffers:
        connection.send_bytes(buffer.raw())


def receive_large(connection: Connection) -> Pickled:
    head, count = connection.recv()
    return Pickled(head, [connection.recv_bytes() for _ in range(count)])
