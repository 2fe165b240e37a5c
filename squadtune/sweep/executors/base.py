"""What an executor must do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from squadtune.settings import InputKind

if TYPE_CHECKING:  # These import torch, and an executor may want to be starting while that loads.
    from squadtune.data.corpus import Corpus
    from squadtune.sweep.driver import Driver
    from squadtune.sweep.resources import Resources
    from squadtune.sweep.trial_runner import Job


@dataclass(frozen=True)
class Workload:
    """What an executor needs to train a launch's trials."""

    job: "Job"
    corpora: Mapping[InputKind, "Corpus"]
    resources: "Resources"
    stall_seconds: float


class ClusterSize(NamedTuple):
    """What a cluster has, or what its autoscaler may add up to."""

    gpus: float
    cpus: float


class Executor(ABC):
    @abstractmethod
    def run(self, driver: "Driver", workload: Workload) -> None:
        """Gives the driver's trials to workers, and their reports to the driver, until it is done."""

    def cluster_size(self) -> ClusterSize:
        return ClusterSize(gpus=0, cpus=0)

    def close(self) -> None:  # noqa: B027
        """Frees all that it holds."""
