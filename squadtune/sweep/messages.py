"""What the driver and its workers say to each other."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from squadtune.evaluation.curves import Evaluation
from squadtune.search.records import TestScore, Trial


@dataclass(frozen=True)
class Assignment:
    trial: Trial
    rungs: list[float]
    seconds_left: float
    is_test: bool = False  # Not to train, but to score the trial's best weights on the corpus's dev split.


class WorkerReport(BaseModel):
    """Faults are reported, not raised, which keeps the worker warm."""

    status: Literal["training", "finished", "out of time", "diverged", "failed", "disk full", "no storage"]
    epoch: float = 0.0
    point: Evaluation | None = None
    test: TestScore | None = None
    reason: str = ""
    traceback: str = ""
    seconds: float = 0.0  # Since the report before.
    device: str = ""
    warnings: list[str] = []  # What a worker in another process has logged.
