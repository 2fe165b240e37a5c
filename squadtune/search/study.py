"""A sweep's record on disk: an Optuna study in SQLite. Everything else is derived from it."""

import json
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from squadtune.errors import UserError, first_line, unknown
from squadtune.search.designs import design_of
from squadtune.search.optuna_tables import FINISHED_STATES, OptunaTables, StoredParam, create_tables
from squadtune.search.records import SWEEP_FORMAT, Progress, QueuedTrial, Record, Request, SweepSpec, Trial
from squadtune.search.requests import carried_out, request_file, unread_requests
from squadtune.search.space import Choice, Integers
from squadtune.storage.files import atomic_write

logger = logging.getLogger(__name__)

STUDY_FILE = "study.db"
DRIVER_LOCK = "driver.lock"
_SEARCH = "search"
# Confirming runs have an Optuna study of their own, so that its tools do not take them for part of the search.
_CONFIRM = "confirm"
_SPEC_KEY = "header"
_RECORD_KEY = "record"
_ROW_STATES = {"complete": "COMPLETE", "stopped": "PRUNED", "diverged": "FAIL", "failed": "FAIL"}


def sweep_names(results: Path) -> list[str]:
    return sorted(path.parent.name for path in results.glob(f"*/{STUDY_FILE}"))


@contextmanager
def sole_driver(folder: Path, remedy: str = "pass --name") -> Iterator[None]:
    """The system frees the lock when its holder dies, so a crash leaves nothing to clean up."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / DRIVER_LOCK).acquire(timeout=2)
    except Timeout:
        raise UserError(f"Another process is running the sweep in {folder}. Wait for it, or {remedy}.") from None
    with held:
        yield


def is_driven(folder: Path) -> bool:
    if not (folder / DRIVER_LOCK).exists():
        return False
    try:
        with FileLock(folder / DRIVER_LOCK, timeout=0.2):
            return False
    except Timeout:
        return True
    except OSError:  # A read-only copy.
        return False


def _stopped_by_tell(trial: Trial, when: float) -> Trial:
    return trial.changed(state="stopped", reason="the user ended it with Optuna's `tell`", ended=when)


def _stored_params(spec: SweepSpec, trial: Trial) -> list[StoredParam]:
    from optuna.distributions import distribution_to_json

    from squadtune.search.sampler import distribution

    space = design_of(spec).param_space
    params = []
    for name, value in trial.params.items():
        is_any_seed = name == "seed" and (trial.confirms or name not in space)
        values = Integers(0, 2**32 - 1, step=1, log=False) if is_any_seed else space[name]
        # A log scale has no place for zero, which the baseline of a stored sweep may have.
        if value in values or (not isinstance(values, Choice) and float(value) > 0):
            known = distribution(values)
            params.append(StoredParam(name, known.to_internal_repr(value), distribution_to_json(known)))
    return params


class Study(Record):
    """Each change to a trial is one transaction, so a kill at any moment leaves the study whole.

    A trial's `record` attribute is what we read. The rest of its row repeats that for Optuna's own tools.
    """

    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self._tables = OptunaTables(path)
        stored = self._tables.attribute(_SEARCH, _SPEC_KEY)
        if stored["format"] > SWEEP_FORMAT:
            raise UserError(f"{self.folder} is from a newer squadtune (format {stored['format']}). Upgrade to open it.")
        super().__init__(SweepSpec.model_validate(stored))
        self.on_change: Callable[[Trial | Progress], None] | None = None
        self._rows: dict[int, int] = {}  # By the trial's number.
        self._finished: dict[tuple, Trial] = {}  # By row, state and time, so that each is parsed only once.
        self._told_meanwhile: set[int] = set()  # Trials that `tell` ended while no driver was looking.
        self.refresh()

    @classmethod
    def open(cls, results: Path, name: str) -> Self:
        path = results / name / STUDY_FILE
        if path.exists():
            return cls.read(path, str(path))
        if names := sweep_names(results):
            raise unknown("sweep", name, names)
        raise UserError(f"There is no sweep in {results}. Run one, or pass --results DIR.")

    @classmethod
    def read(cls, path: Path, label: str) -> Self:
        try:
            return cls(path)
        except (sqlite3.DatabaseError, KeyError, TypeError, ValueError) as error:
            raise UserError(f"{label} is damaged, or is not a sweep's ({first_line(error)}). Copy it again.") from error

    @classmethod
    def create(cls, folder: Path, spec: SweepSpec, history: Sequence[Trial] = ()) -> Self:
        with atomic_write(folder / STUDY_FILE) as draft:
            create_tables(draft, (_SEARCH, _CONFIRM))
            tables = OptunaTables(draft)
            tables.set_attribute(_SEARCH, _SPEC_KEY, spec.model_dump_json())
            tables.close()
            study = cls(draft)
            with study._tables.transaction(writing=True):  # Each commit waits for the disk.
                for trial in history:
                    study.save(trial)
            study.close()
        return cls(folder / STUDY_FILE)

    def close(self) -> None:
        self._tables.close()

    def migrate(self) -> None:
        """Brings an older study to the present format, in one transaction. Only a driver needs that."""
        if self.spec.format == SWEEP_FORMAT:
            return
        spec = self.spec.model_copy(update={"format": SWEEP_FORMAT})
        with self._tables.transaction(writing=True):
            # Format 1 left out the curves, some params and the state of trials that failed at once.
            for trial in self.trials:
                self._tables.set_params(self._rows[trial.number], _stored_params(spec, trial))
                self._write_row(self._rows[trial.number], trial)
            self._tables.set_attribute(_SEARCH, _SPEC_KEY, spec.model_dump_json())
        self.spec = spec

    def refresh(self) -> None:
        """Reads what a driver in another process has written."""
        trials = []
        with self._tables.transaction(writing=False):
            for found in self._tables.rows_with(_RECORD_KEY, (_SEARCH, _CONFIRM)):
                trial = self._finished.get(found) or self._parse(*found)
                self._rows[trial.number] = found[0]
                trials.append(trial)
            self.progress = Progress.model_validate(self._tables.attribute(_SEARCH, "progress") or {})
        self._hold(sorted(trials, key=lambda trial: trial.number))

    def _parse(self, row: int, state: str, finished_at: str | None) -> Trial:
        trial = Trial.model_validate_json(self._tables.trial_attribute(row, _RECORD_KEY))
        if state not in FINISHED_STATES:
            return trial
        if trial.unfinished:
            self._told_meanwhile.add(trial.number)
            return _stopped_by_tell(trial, trial.curve[-1].clock if trial.curve else trial.started)
        self._finished[row, state, finished_at] = trial
        return trial

    def save(self, trial: Trial) -> Trial:
        tables = self._tables
        is_new = trial.number == len(self.trials)
        with tables.transaction(writing=True):
            row = self._new_row(trial) if is_new else self._rows[trial.number]
            if not is_new and self._was_told(self.trials[trial.number]):
                trial = _stopped_by_tell(trial, time.time()) if trial.unfinished else trial
            self._write_row(row, trial)
        self._rows[trial.number] = row
        super().save(trial)
        if self.on_change:
            self.on_change(trial)
        return trial

    def _was_told(self, known: Trial) -> bool:
        return known.unfinished and self._tables.state(self._rows[known.number]) in FINISHED_STATES

    def _new_row(self, trial: Trial) -> int:
        if isinstance(trial.queue_id, int) and self._tables.state(trial.queue_id) == "WAITING":
            row = trial.queue_id
        else:
            row = self._tables.add_row(_CONFIRM if trial.confirms else _SEARCH)
        self._tables.set_params(row, _stored_params(self.spec, trial))
        return row

    def _write_row(self, row: int, trial: Trial) -> None:
        tables = self._tables
        tables.set_trial_attribute(row, _RECORD_KEY, trial.model_dump_json())
        for key in ("number", "state", "reason"):
            tables.set_trial_attribute(row, key, json.dumps(getattr(trial, key)))
        state = _ROW_STATES.get(trial.state, "RUNNING")
        scores = {point.step: point.score for point in trial.curve}
        if trial.split.is_refit:  # It has trained on dev, so its score would mislead. A COMPLETE row must have one.
            state = "PRUNED" if state == "COMPLETE" else state
            scores = {}
        tables.set_intermediate_values(row, scores)
        ended = None if trial.unfinished else trial.ended or trial.started
        value = trial.score if state == "COMPLETE" and trial.best else None
        tables.set_state(row, state, trial.started, ended, value)

    def save_progress(self, **changes: object) -> None:
        super().save_progress(**changes)
        self._tables.set_attribute(_SEARCH, "progress", self.progress.model_dump_json())
        if self.on_change:
            self.on_change(self.progress)

    def take_in_requests(self) -> None:
        self._read_request_files()
        begun = {trial.queue_id for trial in self.searched}
        additions = (request for request in self.progress.requests if request.action == "add")
        self.queue = [QueuedTrial(request.id, request.params) for request in additions if request.id not in begun]
        for row, params in self._tables.waiting(_SEARCH):
            try:
                self.queue.append(QueuedTrial(row, design_of(self.spec).checked_params(params)))
            except UserError as error:
                self._refuse_queued(row, f"The queued trial {params} cannot run: {error}")
        for trial in list(self.trials):
            if trial.number in self._told_meanwhile or self._was_told(trial):
                self.save(trial)
        self._told_meanwhile.clear()

    def waiting_requests(self) -> list[Request]:
        """Those on record, and those that no driver has read yet."""
        every = [*self.progress.requests, *unread_requests(self.folder)]
        return list({request.id: request for request in every}.values())

    def _read_request_files(self) -> None:
        """Each file goes only once its request is on record."""
        unread = unread_requests(self.folder)
        if unread:
            self.save_progress(requests=self.waiting_requests())
        for request in unread:
            request_file(self.folder, request).unlink(missing_ok=True)

    def _refuse_queued(self, row: int, reason: str) -> None:
        logger.warning(reason)
        with self._tables.transaction(writing=True):
            self._tables.set_trial_attribute(row, "reason", json.dumps(reason))
            self._tables.set_state(row, "FAIL", time.time(), time.time(), None)

    def has_driver(self) -> bool:
        return is_driven(self.folder)

    def standing(self) -> list[Trial]:
        """The trials as they are now. With no driver nothing is running, and what users have asked for holds."""
        if self.has_driver():
            return self.trials
        trials = [trial.changed(state="interrupted") if trial.state == "running" else trial for trial in self.trials]
        for request in self.waiting_requests():
            if request.trial is not None and request.trial < len(trials):
                trials[request.trial] = carried_out(request, trials[request.trial])
        return trials

    def state(self) -> str:
        """Of the whole sweep: running, interrupted, stopped, finished or failed."""
        if self.has_driver():
            return "running"
        return "interrupted" if self.progress.outcome == "unfinished" else self.progress.outcome

    def trial_numbered(self, number: int) -> Trial:
        """For a number that a user gave."""
        trials = self.standing()
        if not 0 <= number < len(trials):
            has = f"Its trials are 0 to {len(trials) - 1}." if trials else "None has begun."
            raise UserError(f"{self.folder.name} has no trial {number}. {has}")
        return trials[number]
