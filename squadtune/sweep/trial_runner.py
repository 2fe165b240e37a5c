"""A worker's side of a trial: it trains whichever one it is handed, and knows nothing of the sweep."""

import math
import platform
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from squadtune.data.corpus import Corpus
from squadtune.devices.selection import open_device, processor_name
from squadtune.devices.usage import machine_usage
from squadtune.errors import StorageError, first_line, is_disk_full, redact
from squadtune.evaluation.objective import Objective
from squadtune.models.build import Builder
from squadtune.settings import InputKind
from squadtune.storage.store import Store
from squadtune.storage.trial_folder import TrialFolder
from squadtune.sweep.messages import Assignment, WorkerReport
from squadtune.sweep.winner_scoring import score_test
from squadtune.training.run import TrainingRun
from squadtune.training.worker_cache import WorkerCache

_SECONDS_BETWEEN_REPORTS = 2.0
_SECONDS_BETWEEN_USAGE_SAMPLES = 10.0


@dataclass(frozen=True)
class Job:
    """What all of a launch's trials share, apart from their data."""

    builder: Builder | None
    objective: Objective
    device: str
    compile_from: int  # Trials of this many steps compile parts of their model.
    store: Store
    marker: str  # A file that is in the store.


def report_of(error: Exception) -> WorkerReport:
    """Call it while the error is being handled."""
    if is_disk_full(error):
        return WorkerReport(status="disk full")
    if isinstance(error, StorageError):
        remedy = "Give every node access to it, or pass --storage with a shared folder or an S3 URI."
        return WorkerReport(status="no storage", reason=f"On {platform.node()}: {error}\n{remedy} Then run this again.")
    reason = f"{type(error).__name__}: {first_line(error)}"
    return WorkerReport(status="failed", reason=reason, traceback=redact(traceback.format_exc()))


def _device_name(cache: WorkerCache) -> str:
    return f"{processor_name(cache.device)} on {platform.node()}"


class TrialRunner:
    def __init__(self, job: Job, fetch_corpus: Callable[[InputKind], Corpus]) -> None:
        self._job = job
        self._fetch_corpus = fetch_corpus
        self._cache: WorkerCache | None = None
        self._deadline = math.inf

    def allow(self, seconds: float) -> None:
        """The time left changes as workers come and go, and when a user stops the sweep."""
        self._deadline = time.time() + seconds

    def run(self, assignment: Assignment, *, catch_errors: bool = True) -> Iterator[WorkerReport]:
        """Yields at each evaluation and every few seconds. Stop asking once the driver has ended the trial."""
        if torch.cuda.is_initialized():
            # Some CUDA errors spoil the process. Raised here, that gets it replaced and costs this trial nothing.
            torch.cuda.synchronize()
        began = time.monotonic()
        for report in self._reports(assignment, catch_errors):
            report.seconds = time.monotonic() - began
            yield report
            began = time.monotonic()

    def _reports(self, assignment: Assignment, catch_errors: bool) -> Iterator[WorkerReport]:
        self.allow(assignment.seconds_left)
        try:
            self._cache = self._cache or self._open_cache()
            work = self._test if assignment.is_test else self._train
            yield from work(assignment, self._cache)
            return
        except FloatingPointError as error:
            report = WorkerReport(status="diverged", reason=str(error))
        except Exception as error:
            if not catch_errors:
                raise
            report = report_of(error)
            if self._cache:
                self._cache.drop_trainer()
        yield report

    def _open_cache(self) -> WorkerCache:
        job = self._job
        if job.store.read(job.marker) is None:
            raise StorageError(f"The sweep's files in {job.store.label} are not there.")
        job.store.write(job.marker, b"\n")
        return WorkerCache(self._fetch_corpus, open_device(job.device), job.builder, job.compile_from)

    def _test(self, assignment: Assignment, cache: WorkerCache) -> Iterator[WorkerReport]:
        reported = time.monotonic()
        for score in score_test(assignment.trial, cache, self._job.builder, self._job.store):
            if score or time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                yield WorkerReport(status="finished" if score else "training", test=score, device=_device_name(cache))
                reported = time.monotonic()

    def _train(self, assignment: Assignment, cache: WorkerCache) -> Iterator[WorkerReport]:
        trial = assignment.trial
        folder = TrialFolder(self._job.store, trial.number)
        run = TrainingRun(
            cache,
            trial.settings,
            folder,
            trial.curve,
            assignment.rungs,
            self._job.objective,
            trial.split,
            trial.stop_at,
        )
        reported = time.monotonic()
        sampled = -math.inf
        machine_usage(cache.device)
        for point in run.work(lambda: self._deadline):
            if point and time.monotonic() - sampled > _SECONDS_BETWEEN_USAGE_SAMPLES:
                point = point.model_copy(update={"machine": machine_usage(cache.device)})
                sampled = time.monotonic()
            if point or time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                yield WorkerReport(
                    status="finished" if run.finished else "training",
                    epoch=run.epoch,
                    point=point,
                    device=_device_name(cache),
                )
                reported = time.monotonic()
        yield WorkerReport(status="out of time", epoch=run.epoch)
