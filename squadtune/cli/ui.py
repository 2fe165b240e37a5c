"""`squadtune ui`: the MLflow UI on loopback, with a link to each sweep's leaderboard."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from squadtune.cli.terminal import say
from squadtune.errors import SweepError, UserError
from squadtune.search.study import Study, sweep_names
from squadtune.tracking.store import ARTIFACTS, DATABASE, ENVIRONMENT, prepare_local_store

_HOST = "127.0.0.1"
_USUAL_PORT = 5000
_PORT_FILE = ".ui.port"


def _catch_up(study: Study) -> str:
    """Syncs a sweep, unless its own mirror is doing so, and gives the path of its leaderboard."""
    from squadtune.tracking.mirror import Mirror, leaderboard_path

    while True:
        with suppress(Timeout), Mirror(study, None, patience=1) as mirror:
            mirror.sync()
        if (path := leaderboard_path(study.spec)) is not None:
            return path


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else [_USUAL_PORT, 0]:
        with suppress(OSError, OverflowError), socket.create_server((_HOST, port)) as probe:
            return probe.getsockname()[1]
    raise UserError(f"Port {wanted} cannot be used. Pass another --port, or none.")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _run_server(results: Path, port: int, when_ready: Callable[[], None]) -> None:
    command = [sys.executable, "-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", f"sqlite:///{quote(str(results / DATABASE))}"]
    command += ["--artifacts-destination", str(results / ARTIFACTS)]
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    # The server imports from its working directory, so that must not be a folder that someone sent.
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(command, cwd=empty, stdout=log, stderr=log, start_new_session=True)
        try:
            while server.poll() is None and not _is_listening(port):
                time.sleep(0.2)
            if server.poll() is None:
                when_ready()
                say(f"Serving MLflow at http://{_HOST}:{port} to this machine only. Press Ctrl-C to stop.")
            server.wait()
            log.seek(0)
            raise SweepError(f"MLflow's server stopped:\n{log.read()[-2000:]}")
        except KeyboardInterrupt:
            pass
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def serve(results: Path, name: str | None, wanted_port: int | None) -> None:
    """If this folder is being served already, as on a cluster's head, it only prints the links."""
    os.environ.update(ENVIRONMENT, MLFLOW_LOGGING_LEVEL="ERROR")
    if not results.is_dir():
        raise UserError(f"There is no folder {results}. Run a sweep, or pass --results DIR.")
    results = results.resolve()
    studies = [Study.open(results, each) for each in ([name] if name else sweep_names(results))]
    with chdir(results):
        prepare_local_store()
        paths = {study.folder.name: _catch_up(study) for study in studies}

    def print_links() -> None:
        for sweep, path in paths.items():
            if not path:
                say(f"{sweep}: its experiment has been deleted in MLflow. `mlflow experiments restore` brings it back.")
                continue
            print(f"{sweep}: http://{_HOST}:{(results / _PORT_FILE).read_text()}{path}", flush=True)

    try:
        with FileLock(results / ".ui.lock", timeout=0):
            (results / _PORT_FILE).write_text(str(port := _free_port(wanted_port)))
            _run_server(results, port, print_links)
    except Timeout:
        print_links()
