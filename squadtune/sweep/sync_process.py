"""The mirror in a process of its own, so that nothing MLflow does can slow a trial.

It follows the study until its standard input closes, which also happens when the driver is killed. It then
brings model/ and the report up to date, syncs once more, so that no run is left RUNNING, and exits.
"""

import logging
import os
import select
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from squadtune.devices.garbage import collect_rarely
from squadtune.errors import UserError, first_line
from squadtune.tracking.store import ENVIRONMENT, TIMEOUT_VARIABLE

if TYPE_CHECKING:
    from squadtune.search.study import Study

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 3.0
_RETRY_SECONDS_WHEN_REFUSED = 60.0
_USUAL_TIMEOUT_SECONDS = "10"  # For all but uploads. MLflow's own two minutes would hold up the end of a sweep.
_REFUSED = 2  # As an exit status.
_LAST_ATTEMPTS = 2
_REMEDIES = {
    400: "Check --tracking-uri and MLFLOW_EXPERIMENT_NAME, which on Databricks must be a path such as /Users/you/qa.",
    401: "Set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.",
    403: "Ask for the right to write there, or name another experiment in MLFLOW_EXPERIMENT_NAME.",
}


class SyncProcess:
    def __init__(self, sweep_folder: Path, uri: str | None) -> None:
        # The URI may hold a password, which other users could read in a command line.
        environment = (
            {TIMEOUT_VARIABLE: _USUAL_TIMEOUT_SECONDS} | os.environ | ENVIRONMENT | {"MLFLOW_TRACKING_URI": uri or ""}
        )
        self._process = subprocess.Popen(
            # -P keeps Python files in a results folder that someone sent from being imported.
            [sys.executable, "-P", "-m", __name__, str(sweep_folder.resolve()), "given" if uri else "local"],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        self._relaying = threading.Thread(target=self._relay, daemon=True)
        self._relaying.start()

    def _relay(self) -> None:
        for line in self._process.stdout or ():
            logger.warning(line.rstrip())

    def finish(self, patience: float | None) -> None:
        """Waits so many seconds for MLflow, or until the mirror has caught up or given up. It goes on by itself."""
        assert self._process.stdin
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(patience)
            self._relaying.join()
            if status == _REFUSED:
                logger.warning("MLflow has refused this sweep. Mend that, and run this command again to fill it in.")
            elif status:
                logger.warning("MLflow has not caught up. It will when you run this command again.")


def _driver_is_done(wait: float) -> bool:
    return bool(select.select([sys.stdin], [], [], wait)[0])


def _tell(message: str) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{message}\n".encode())


def _refusal(error: Exception) -> str | None:
    """What to say if the server has answered, and asking again would get the same answer."""
    if hasattr(error, "get_http_status_code"):
        status = error.get_http_status_code()
    else:  # An upload raises the HTTP library's own error.
        status = getattr(getattr(error, "response", None), "status_code", 0)
    remedy = _REMEDIES.get(status)
    return remedy and f"MLflow refuses this sweep, with status {status}: {first_line(error)[:300]}\n{remedy}"


def _refresh_files(study: "Study") -> None:
    from squadtune.search.sweep_files import SweepFiles
    from squadtune.sweep.publishing import refresh_if_stale

    study.refresh()
    with suppress(UserError, OSError):  # The next launch says what is wrong.
        refresh_if_stale(SweepFiles(study))


def _follow(folder: Path, uri: str | None) -> int:
    from squadtune.search.study import STUDY_FILE, Study
    from squadtune.tracking.mirror import Mirror

    study = Study(folder / STUDY_FILE)
    said = ""
    refusals = 0
    last_attempts = _LAST_ATTEMPTS
    while last_attempts:
        if _driver_is_done(0):
            last_attempts -= 1
            _refresh_files(study)  # Even if MLflow is down.
        try:
            with Mirror(study, uri, tell=_tell) as mirror:
                while True:
                    last = _driver_is_done(0)
                    began = time.monotonic()
                    if last:
                        _refresh_files(study)
                    mirror.sync()
                    if said:
                        _tell("MLflow is back, and has caught up.")
                    said = ""
                    refusals = 0
                    if last:
                        return 0
                    _driver_is_done(max(began + _POLL_SECONDS - time.monotonic(), 0))
        except Exception as error:
            refusal = _refusal(error)
            refusals = refusals + 1 if refusal else 0
            if refusals == 1:  # A user may have deleted a run just as it was being written.
                continue
            kind = "refused" if refusal else "down"
            if said != kind:
                _tell(
                    refusal or f"Cannot write to MLflow ({first_line(error)[:200]}). Nothing is lost; it will catch up."
                )
            said = kind
            _driver_is_done(_RETRY_SECONDS_WHEN_REFUSED if refusal else _RETRY_SECONDS)
    return _REFUSED if refusals else 1


if __name__ == "__main__":
    os.nice(5)
    collect_rarely()
    sweep = Path(sys.argv[1])
    given = os.environ["MLFLOW_TRACKING_URI"] if sys.argv[2] == "given" else None
    if not given:
        os.chdir(sweep.parent)
    sys.exit(_follow(sweep, given))
