"""The record of a sweep: what it is, how far it has got, and each of its trials."""

import time
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from squadtune.data.splits import USUAL_SPLIT, Split
from squadtune.evaluation.curves import Evaluation, best_of
from squadtune.evaluation.objective import Objective
from squadtune.evaluation.scoring_rules import ScoringRule
from squadtune.search.asha import ASHA
from squadtune.search.branches import merged, nearest_point
from squadtune.search.space import Space
from squadtune.settings import Settings, Value, format_params

SWEEP_FORMAT = 2
# What a trial `confirms` if it is not the settings of another.
PRESET = "the preset"
UNTOUCHED = "the untouched reader"
REFIT = "the refit"

State = Literal["running", "interrupted", "paused", "complete", "stopped", "diverged", "failed"]
QueueId = int | str  # The row of a trial that was queued through Optuna, or the id of a request.


class SweepSpec(BaseModel):
    """What a sweep is. It never changes once the sweep has begun."""

    model_config = ConfigDict(frozen=True)

    format: int = SWEEP_FORMAT
    id: str = Field(pattern="^[0-9a-f]{32}$")
    name: str
    created: float
    space: Space
    grid: bool  # Only `design_of` reads this.
    models: dict[str, Settings]  # The fixed settings of each variant of a grid, or of each preset of a search.
    builder: str | None
    paper_gains: dict[str, float] = {}
    target_f1: float | None = None
    scheduler: ASHA | None = ASHA()
    rungs: list[float] = []  # The fractions of a trial at which ASHA judges it.
    longest_epochs: float | None = None  # If `epochs` is searched: those of the trial that the rungs are fractions of.
    objective_name: str = "f1"
    objective_code: str = ""  # The fingerprint of an objective that is a function.
    scoring: ScoringRule = "squad"
    folds: int = 0  # If any, confirming is on these in place of fresh seeds.
    starts_trained: bool = False  # Whether the baseline's encoder already answers questions.
    paper_data: str | None = None  # Which of the papers' data sets this is, or "". None: the title of `data` says.
    demo: bool
    data: str
    data_fingerprint: str
    vectors: str
    input_fingerprints: dict[str, str]  # Of the vectors and encoders.
    versions: dict[str, str]

    @property
    def objective(self) -> Objective:
        return Objective(self.objective_name)

    def is_on(self, paper_data: str) -> bool:
        """Whether a score that a paper gives on `squad` or `squad2` can be set beside this sweep's."""
        by_title = {"SQuAD 1.1": "squad", "SQuAD 2.0": "squad2"}.get(self.data)
        return not self.builder and paper_data == (by_title if self.paper_data is None else self.paper_data)

    @property
    def dimensions(self) -> Space:
        """Every searched setting, whichever branch it is in."""
        return merged(self.space)

    def rungs_of(self, settings: Settings) -> list[float]:
        """As fractions of a trial with these settings, so that a rung compares the same epoch of every trial."""
        stretch = (self.longest_epochs or settings.epochs) / settings.epochs
        return [rung * stretch for rung in self.rungs if rung * stretch < 1]

    @property
    def preset(self) -> Settings:
        """The fixed settings, with the preset's own values for the searched ones."""
        return next(iter(self.models.values()))

    @property
    def baseline(self) -> Settings:
        """The point of the space that is nearest to the preset's own values."""
        return self.preset.changed(self.baseline_params)

    @property
    def baseline_params(self) -> dict[str, Value]:
        return nearest_point(self.space, self.preset.flat())

    def in_effect(self, settings: Settings) -> dict[str, Value]:
        """A researcher's own model may read any setting."""
        return settings.flat() if self.builder else settings.in_effect()

    def same_model(self, one: Settings, other: Settings) -> bool:
        """Whether they differ at most in their seed."""
        return self.in_effect(one) | {"seed": 0} == self.in_effect(other) | {"seed": 0}

    @property
    def shared_settings(self) -> dict[str, Value]:
        """Those that are in effect and not searched, with one value, in every model."""
        first, *others = map(self.in_effect, self.models.values())
        searched = self.dimensions
        fixed = {name: value for name, value in first.items() if name not in searched}
        return {name: value for name, value in fixed.items() if all(other.get(name) == value for other in others)}


class TestScore(BaseModel):
    trial: int
    step: int
    fingerprint: str
    scores: dict[str, float]
    documents: int = 0
    margin: float | None = None  # Of F1.

    def is_of(self, trial: "Trial") -> bool:
        return trial.best is not None and (self.trial, self.step) == (trial.number, trial.best.step)


class Request(BaseModel):
    """What a user has asked of a sweep with `squadtune add`, `stop` or `finish`."""

    model_config = ConfigDict(frozen=True)

    id: str
    action: Literal["add", "stop", "finish"]
    trial: int | None = None  # A stop without one is for the whole sweep.
    params: dict[str, Value] = {}
    by: str  # USER@HOST
    clock: float

    @property
    def stops_the_sweep(self) -> bool:
        return self.action == "stop" and self.trial is None

    def __str__(self) -> str:
        if self.action == "add":
            return f"add {format_params(self.params) or 'a trial'} ({self.by})"
        return f"{self.action} {'the sweep' if self.trial is None else f'trial {self.trial}'} ({self.by})"


class Provenance(BaseModel):
    """Who launched a sweep, and from what code."""

    since: float
    source: str = ""  # The sweep's file.
    commit: str = ""
    has_changes: bool = False  # That were not committed.
    command: str = ""
    user: str = ""


class Progress(BaseModel):
    seconds: float = 0.0  # Over all launches, while any worker was up.
    worker_seconds: float = 0.0  # How long workers were held, added up.
    price: float | None = None  # Of a worker for an hour, in dollars.
    dollars: float = 0.0
    workers: int = 0  # How many the last launch got.
    clock: float = 0.0  # When this was saved.
    outcome: Literal["unfinished", "finished", "stopped", "failed"] = "unfinished"
    stopped_by: str = ""
    launches: list[Provenance] = []  # Each that differed from the one before.
    requests: list[Request] = []  # Those that are still to be carried out. Each then moves to its trial.
    confirm: int = 0  # How many of the best settings are run again on fresh seeds.
    refit: bool = False
    test: TestScore | None = None
    storage: str = ""  # Where trials' files are that the sweep's own folder may lack.
    code: str = ""  # The fingerprint of a researcher's own model, once it is known.

    @property
    def stop_request(self) -> Request | None:
        return next((each for each in self.requests if each.stops_the_sweep), None)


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
    confirms: str | None = None  # Whose settings it runs again on a fresh seed. Such a trial is no part of the search.
    split: Split = USUAL_SPLIT
    stop_at: float | None = None  # If set, it is evaluated only once, after this fraction of its steps.
    origin: str | None = None  # The sweep that ran it, if not this one.
    queue_id: QueueId | None = None  # Set if the user asked for it.
    requests: list[Request] = []
    stints: list[tuple[float, float]] = []  # From when to when it was on a worker.
    reopenings: int = 0  # How often it has gone on after it had ended.

    def changed(self, **changes: Any) -> Self:
        """Unlike `model_copy`, this leaves the cached properties behind."""
        return self.model_validate(dict(self) | changes)

    @property
    def unfinished(self) -> bool:
        return self.state in ("running", "interrupted", "paused")

    @property
    def must_finish(self) -> bool:
        """Whether the user has asked for it to be trained to its end."""
        return bool(self.requests) and self.requests[-1].action == "finish"

    @property
    def asked_by(self) -> str:
        return "; ".join(f"{request.action}: {request.by}" for request in self.requests)

    @property
    def broken(self) -> bool:
        return self.state in ("failed", "diverged")

    @cached_property
    def best(self) -> Evaluation | None:
        """The evaluation that counts. A trial that failed or diverged has none, however well it began."""
        return None if self.broken else best_of(self.curve)

    @property
    def score(self) -> float:
        """The objective at that evaluation. Ask only if there is one."""
        assert self.best
        return self.best.score

    @cached_property
    def rung_scores(self) -> dict[int, float]:
        """A trial that later broke has none: it would set a bar that no usable trial need meet."""
        if self.best is None:
            return {}
        judged = ((point.rung, point.rung_score) for point in self.curve)
        return {rung: score for rung, score in judged if rung is not None and score is not None}

    @property
    def best_fraction(self) -> float:
        """How much of its training its best evaluation had."""
        assert self.best
        return min(self.best.epoch / self.settings.epochs, 1.0)

    @property
    def run_name(self) -> str:
        """Of a trial that is no part of the search."""
        if self.split.is_refit:
            return "refit on train and dev"
        if self.split.fold is not None:
            return f"confirming {self.confirms}, fold {self.split.fold + 1}"
        return UNTOUCHED if self.confirms == UNTOUCHED else f"confirming {self.confirms}, seed {self.settings.seed}"

    @property
    def epochs(self) -> float:
        return self.curve[-1].epoch if self.curve else 0.0


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """Best first, and those with no score last."""
    return sorted(trials, key=lambda trial: (trial.best is None, -trial.score if trial.best else 0, trial.number))


class QueuedTrial(NamedTuple):
    """A trial that the user has asked for. The sampler chooses any params that it leaves out."""

    id: QueueId
    params: dict[str, Any]


class Record:
    """All that a scheduler decides from. This one lives in memory; a `Study` keeps it on disk too."""

    def __init__(self, spec: SweepSpec, trials: Sequence[Trial] = ()) -> None:
        self.spec = spec
        self.progress = Progress()
        self.queue: list[QueuedTrial] = []
        self._hold(trials)

    def _hold(self, trials: Sequence[Trial]) -> None:
        self.trials = list(trials)
        self.searched = [trial for trial in trials if not trial.confirms]

    def save(self, trial: Trial) -> Trial:
        """Adds or replaces the trial of this number, and returns it as it is now on record."""
        self.trials[trial.number : trial.number + 1] = [trial]
        if not trial.confirms:
            place = bisect_left(self.searched, trial.number, key=lambda each: each.number)
            self.searched[place : place + 1] = [trial]
        self.queue = [queued for queued in self.queue if queued.id != trial.queue_id]
        return trial

    def save_progress(self, **changes: object) -> None:
        self.progress = self.progress.model_copy(update={"clock": time.time()} | changes)

    def drop_request(self, request: Request) -> None:
        self.save_progress(requests=[each for each in self.progress.requests if each.id != request.id])

    def take_in_requests(self) -> None:
        """Looks for what the user has asked for from outside."""
