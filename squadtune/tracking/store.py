"""The results folder's own MLflow database, for a process whose working directory is that folder."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from squadtune.storage.files import atomic_write

DATABASE = "mlflow.db"
ARTIFACTS = "mlflow-artifacts"
LOCAL_URI = f"sqlite:///{DATABASE}"

ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    # The mirror does its own retrying, and first looks at what an unanswered request did.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
}
TIMEOUT_VARIABLE = "MLFLOW_HTTP_REQUEST_TIMEOUT"
_ARTIFACT_COLUMNS = {"experiments": "artifact_location", "runs": "artifact_uri", "logged_models": "artifact_location"}


def artifact_root() -> str:
    return Path(ARTIFACTS).resolve().as_uri()


def _follow_a_move() -> None:
    """MLflow stores where artifacts are as absolute paths, and has no call to change them."""
    with closing(sqlite3.connect(DATABASE, timeout=30)) as database, database:
        locations = database.execute("SELECT artifact_location FROM experiments WHERE artifact_location LIKE 'file:%'")
        roots = {location.rpartition("/")[0] for (location,) in locations}
        for old in {root for root in roots if root.endswith(f"/{ARTIFACTS}")} - {artifact_root()}:
            for table, column in _ARTIFACT_COLUMNS.items():
                update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                database.execute(update, (f"{old}/", f"{artifact_root()}/"))


def _create_database() -> None:
    """A draft need not survive a power cut, so MLflow's many migrations do not each wait for the disk."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from sqlalchemy import Engine, event

    def do_not_wait(connection: sqlite3.Connection, record: object) -> None:
        connection.execute("PRAGMA synchronous = OFF")

    event.listen(Engine, "connect", do_not_wait)
    try:
        with atomic_write(Path(DATABASE)) as draft:
            SqlAlchemyStore(f"sqlite:///{draft.name}", artifact_root()).engine.dispose()
            with draft.open("rb") as written:
                os.fsync(written.fileno())
    finally:
        event.remove(Engine, "connect", do_not_wait)


def prepare_local_store() -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # MLflow's migrations survive neither a second process nor a kill.
    with FileLock(".mlflow.lock"):
        if not Path(DATABASE).exists():
            _create_database()
        _follow_a_move()
        # Pooled connections may still lead to a database that has been deleted.
        SqlAlchemyStore(LOCAL_URI, artifact_root()).engine.dispose()
