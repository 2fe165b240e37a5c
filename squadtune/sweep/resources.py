"""How many trials run at once, and what each is given."""

import math
import os
from dataclasses import dataclass, replace

import psutil
import torch

from squadtune.search.designs.search import USUAL_MOST_WORKERS
from squadtune.sweep.executors.base import ClusterSize
from squadtune.sweep.options import RunOptions

# What a CPU trial may need: a small model, or a large one with its activations.
_SMALL_TRIAL_BYTES = 1e9
_LARGE_TRIAL_BYTES = 7e9
_MOST_THREADS_BESIDE_A_GPU = 4


@dataclass(frozen=True)
class Resources:
    device: str
    slots: int
    threads: int
    gpus_per_trial: float
    on_cluster: bool = False
    local_gpus: int = 0  # As PyTorch counts them. Ray's own count may differ, and is 0 without NVML.
    room: int = 0  # How many trials a cluster can hold at once, if that is known.

    def for_one_trial(self) -> "Resources":
        is_local_cpu = self.device == "cpu" and not self.on_cluster
        return replace(self, slots=1, threads=self.threads * self.slots if is_local_cpu else self.threads)

    def __str__(self) -> str:
        if self.device == "cuda":
            each = f"{self.gpus_per_trial:.3g} GPU"
        else:
            each = "1 CPU core" if self.threads == 1 else f"{self.threads} CPU cores"
        at_once = f"up to {self.slots} at a time on the cluster" if self.on_cluster else f"{self.slots} at a time"
        return f"{at_once}, with {each} each"


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _threads(slots: int) -> int:
    """PyTorch's own count follows the physical cores, and OMP_NUM_THREADS."""
    return max(torch.get_num_threads() // slots, 1)


def _on_this_cpu(options: RunOptions, runs: int, small: bool) -> Resources:
    fitting = int(psutil.virtual_memory().total / (_SMALL_TRIAL_BYTES if small else _LARGE_TRIAL_BYTES))
    usual = max(min(_cores(), fitting, USUAL_MOST_WORKERS), 1)
    slots = min(options.parallel or usual, runs)
    return Resources("cpu", slots, _threads(slots), 0)


def _on_these_gpus(options: RunOptions, runs: int) -> Resources:
    gpus = torch.cuda.device_count()
    trials_a_gpu = math.ceil((options.parallel or gpus) / gpus)
    # Ray counts in ten-thousandths, and would round three thirds up past one.
    share = options.gpus_per_trial or math.floor(1e4 / trials_a_gpu) / 1e4
    slots = min(options.parallel or runs, gpus * int(1 / share), runs)
    return Resources("cuda", slots, min(_threads(slots), _MOST_THREADS_BESIDE_A_GPU), share, local_gpus=gpus)


def choose_resources(
    options: RunOptions, device: str, runs: int, cluster: ClusterSize | None, *, small: bool, useful: int
) -> Resources:
    """`runs` is the most trials that could ever run at once. A cluster may grow, so it is asked for all that help."""
    if cluster is not None:
        slots = min(options.parallel or useful, runs)
        share = (options.gpus_per_trial or 1) if device == "cuda" else 0
        room = min(cluster.gpus * int(1 / share), cluster.cpus) if share else cluster.cpus
        return Resources(device, slots, 1, share, on_cluster=True, room=int(min(room, slots)))
    return _on_these_gpus(options, runs) if device == "cuda" else _on_this_cpu(options, runs, small)
