"""The tables of an Optuna study in SQLite.

Optuna creates them, and reads them as any study of its own. We write to them directly, since its API can neither
change a trial in one transaction nor reopen one that has finished. Tests read what we write through that API.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

FINISHED_STATES = "COMPLETE", "PRUNED", "FAIL"


class StoredParam(NamedTuple):
    name: str
    number: float  # The value, or its place among the choices.
    distribution_json: str


def create_tables(path: Path, studies: tuple[str, ...]) -> None:
    from optuna.storages import RDBStorage
    from optuna.study import StudyDirection

    from squadtune.search.sampler import quiet_optuna

    # Connecting by path spares it from being quoted into a URL.
    engine = {"creator": lambda: sqlite3.connect(path, check_same_thread=False)}
    with quiet_optuna():
        storage = RDBStorage(f"sqlite:///{path.name}", engine)
        for name in studies:
            storage.create_new_study([StudyDirection.MAXIMIZE], name)
    storage.engine.dispose()


def _timestamp(clock: float | None) -> str | None:
    return None if clock is None else datetime.fromtimestamp(clock).isoformat(" ", "microseconds")


class OptunaTables:
    """A `row` is the id of one of Optuna's trials."""

    def __init__(self, path: Path) -> None:
        self._connection = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._run = self._connection.execute
        self._study_ids: dict[str, int] = dict(self._run("SELECT study_name, study_id FROM studies"))

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self, *, writing: bool) -> Iterator[None]:
        """One that is opened inside another is part of that one."""
        if self._connection.in_transaction:
            yield
            return
        self._run("BEGIN IMMEDIATE" if writing else "BEGIN")
        with self._connection:
            yield

    def attribute(self, study: str, key: str) -> Any:
        query = "SELECT value_json FROM study_user_attributes WHERE study_id = ? AND key = ?"
        found = self._run(query, (self._study_ids[study], key)).fetchone()
        return json.loads(found[0]) if found else None

    def set_attribute(self, study: str, key: str, value_json: str) -> None:
        statement = "INSERT OR REPLACE INTO study_user_attributes (study_id, key, value_json) VALUES (?, ?, ?)"
        self._run(statement, (self._study_ids[study], key, value_json))

    def rows_with(self, key: str, studies: tuple[str, ...]) -> list[tuple[int, str, str | None]]:
        """The row, state and time of finishing of each trial that has this user attribute."""
        query = """
            SELECT trial_id, state, datetime_complete FROM trials JOIN trial_user_attributes USING (trial_id)
            WHERE key = ? AND study_id = ?
        """
        return [found for study in studies for found in self._run(query, (key, self._study_ids[study]))]

    def waiting(self, study: str) -> list[tuple[int, dict[str, Any]]]:
        """The row and params of each trial from `enqueue_trial`."""
        query = """
            SELECT trial_id, value_json FROM trials JOIN trial_system_attributes USING (trial_id)
            WHERE state = 'WAITING' AND key = 'fixed_params' AND study_id = ? ORDER BY trial_id
        """
        return [(row, json.loads(params)) for row, params in self._run(query, (self._study_ids[study],))]

    def state(self, row: int) -> str | None:
        found = self._run("SELECT state FROM trials WHERE trial_id = ?", (row,)).fetchone()
        return found[0] if found else None

    def trial_attribute(self, row: int, key: str) -> str:
        query = "SELECT value_json FROM trial_user_attributes WHERE trial_id = ? AND key = ?"
        return self._run(query, (row, key)).fetchone()[0]

    def add_row(self, study: str) -> int:
        statement = """
            INSERT INTO trials (number, study_id, state)
            SELECT count(*), :study, 'RUNNING' FROM trials WHERE study_id = :study
        """
        row = self._run(statement, {"study": self._study_ids[study]}).lastrowid
        assert row is not None
        return row

    def set_trial_attribute(self, row: int, key: str, value_json: str) -> None:
        statement = "INSERT OR REPLACE INTO trial_user_attributes (trial_id, key, value_json) VALUES (?, ?, ?)"
        self._run(statement, (row, key, value_json))

    def set_params(self, row: int, params: list[StoredParam]) -> None:
        statement = """
            INSERT OR REPLACE INTO trial_params (trial_id, param_name, param_value, distribution_json)
            VALUES (?, ?, ?, ?)
        """
        self._connection.executemany(statement, [(row, *param) for param in params])

    def set_state(self, row: int, state: str, started: float, ended: float | None, value: float | None) -> None:
        statement = "UPDATE trials SET state = ?, datetime_start = ?, datetime_complete = ? WHERE trial_id = ?"
        self._run(statement, (state, _timestamp(started), _timestamp(ended), row))
        self._run("DELETE FROM trial_values WHERE trial_id = ?", (row,))
        if value is not None:
            statement = "INSERT INTO trial_values (trial_id, objective, value, value_type) VALUES (?, 0, ?, 'FINITE')"
            self._run(statement, (row, value))

    def set_intermediate_values(self, row: int, by_step: Mapping[int, float]) -> None:
        self._run("DELETE FROM trial_intermediate_values WHERE trial_id = ?", (row,))
        statement = """
            INSERT INTO trial_intermediate_values (trial_id, step, intermediate_value, intermediate_value_type)
            VALUES (?, ?, ?, 'FINITE')
        """
        self._connection.executemany(statement, [(row, step, value) for step, value in by_step.items()])
