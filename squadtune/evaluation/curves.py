"""The points of a learning curve, as training makes them and the study keeps them."""

import statistics
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from squadtune.evaluation.objective import F1


class Evaluation(BaseModel):
    model_config = ConfigDict(frozen=True)

    step: int
    epoch: float
    clock: float  # Seconds since 1970.
    dev: dict[str, float]  # Scores and loss of the weights that would be saved.
    score: float  # The objective, from those.
    threshold: float | None  # None: the model never abstains.
    train_loss: float
    examples_per_second: float | None  # None: a resumed trial had only to evaluate.
    rung: int | None = None
    rung_score: float | None = None
    machine: dict[str, float] = {}  # How busy the worker's machine was, in some evaluations.

    @model_validator(mode="before")
    @classmethod
    def _from_sweep_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return fields if "score" in fields else fields | {"score": F1.of(fields["dev"])}


def throughput(curve: Sequence[Evaluation]) -> float | None:
    """The median speed of training, which one-off compiling does not drag down."""
    speeds = [point.examples_per_second for point in curve if point.examples_per_second]
    return statistics.median(speeds) if speeds else None


def best_of(curve: Sequence[Evaluation]) -> Evaluation | None:
    """The evaluation whose weights are kept: that with the highest score, and of those the lowest loss."""
    return max(curve, key=lambda point: (point.score, -point.dev["loss"]), default=None)
