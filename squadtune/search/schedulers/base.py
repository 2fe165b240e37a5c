"""What a scheduler is asked, and what it may answer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from squadtune.data.splits import USUAL_SPLIT, Split
from squadtune.search.records import QueueId, Record, Trial
from squadtune.settings import Settings, Value


@dataclass(frozen=True)
class Start:
    params: dict[str, Value]
    settings: Settings
    confirms: str | None = None
    queue_id: QueueId | None = None
    split: Split = USUAL_SPLIT
    stop_at: float | None = None


@dataclass(frozen=True)
class Proposal:
    """A start that takes a while to work out. `compute` may run in another thread."""

    compute: Callable[[], Start]
    queue_id: QueueId | None = None


@dataclass(frozen=True)
class Resume:
    """Of an interrupted, paused or stopped trial."""

    number: int


@dataclass(frozen=True)
class Decision:
    action: Literal["continue", "pause", "stop"]
    reason: str = ""


@dataclass(frozen=True)
class TimeLeft:
    """For one scheduler, once the time that those after it need is set aside."""

    may_start: bool = True  # False when a new trial would eat into their time.
    full_trials: float = math.inf  # How many one worker could still run.


@dataclass(frozen=True)
class WorkToGo:
    full_trials: float  # All the training, in units of one trial that runs to its end.
    rung_evaluations: float = 0.0


CONTINUE = Decision("continue")
NO_LIMIT = TimeLeft()
Work = Start | Proposal | Resume


class Scheduler(ABC):
    """It decides from the record alone, so a crash loses nothing of it."""

    has_rungs = False  # Whether its trials are judged at the sweep's rungs.

    @abstractmethod
    def owns(self, trial: Trial) -> bool:
        """Whether this trial's results come here."""

    @abstractmethod
    def next_work(self, record: Record, time_left: TimeLeft) -> Work | None:
        """Asked only when a worker is free, so that the answer can use every result so far."""

    @abstractmethod
    def count_ready(self, record: Record, time_left: TimeLeft) -> int:
        """How many times in a row `next_work` would have work. It is asked often, so it must be cheap."""

    def count_left(self, record: Record) -> int:
        """The trials that may still be started or resumed, also those that must wait for results."""
        return self.count_ready(record, NO_LIMIT)

    def count_planned(self, record: Record) -> int:
        """The most trials that it expects to run in all, if they need time to be kept for them."""
        return 0

    def work_to_go(self, record: Record) -> WorkToGo:
        """A guess at what the trials of `count_left` will take."""
        return WorkToGo(self.count_left(record))

    def on_result(self, record: Record, trial: Trial, time_left: TimeLeft) -> Decision:
        """For each evaluation but a trial's last. It ends the curve of `trial`, and is not yet on record."""
        return CONTINUE

    def paused_to_stop(self, record: Record) -> dict[int, str]:
        """The paused trials that it will never resume, by number, with the reasons."""
        return {}
