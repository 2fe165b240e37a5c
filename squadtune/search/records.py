"""What a study keeps on disk about its sweep and about each trial."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from squadtune.curves import Evaluation, best_of
from squadtune.search.space import Space
from squadtune.settings import Settings, Value

FORMAT = 1

State = Literal["running", "interrupted", "complete", "stopped", "diverged", "failed"]


class Header(BaseModel):
    """What a sweep is. It never changes once the sweep has begun."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    id: str = Field(pattern="^[0-9a-f]{32}$")
    name: str
    created: float
    space: Space
    grid: bool
    models: dict[str, Settings]  # The fixed settings of each variant of a grid, or of each preset of a search.
    builder: str | None
    rungs: list[float]
    data: str
    data_fingerprint: str
    vectors: str
    input_fingerprints: dict[str, str]  # Of the vectors and encoders.
    versions: dict[str, str]


class Progress(BaseModel):
    seconds: float = 0.0  # Over all launches.
    outcome: Literal["unfinished", "finished", "failed"] = "unfinished"


class Trial(BaseModel):
    model_config = ConfigDict(frozen=True)

    number: int
    params: dict[str, Value]
    settings: Settings
    state: State = "running"
    reason: str = ""
    traceback: str = ""
    curve: list[Evaluation] = []
    started: float
    ended: float | None = None
    seconds: float = 0.0
    device: str = ""
    origin: str | None = None  # The sweep that ran it, if not this one.

    @property
    def unfinished(self) -> bool:
        return self.state in ("running", "interrupted")

    @property
    def best(self) -> Evaluation | None:
        """The trial's score. One that failed or diverged has none, however well it began."""
        return None if self.state in ("failed", "diverged") else best_of(self.curve)

    @property
    def epochs(self) -> float:
        return self.curve[-1].epoch if self.curve else 0.0


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: (-trial.best.dev["f1"] if trial.best else 1, trial.number))
