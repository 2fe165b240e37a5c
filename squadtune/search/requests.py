"""Users' requests on their way to a driver, and what each does to a trial.

A request is a small file in the sweep's folder. So it needs no running driver, and outlives one that is killed.
"""

import getpass
import platform
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from squadtune.search.records import Request, Trial
from squadtune.storage.files import atomic_write

_FOLDER = "requests"
_NAME = re.compile(r"\d+-[0-9a-f]{8}\.json")


def request_file(folder: Path, request: Request) -> Path:
    return folder / _FOLDER / f"{request.id}.json"


def send_request(folder: Path, **fields: Any) -> Request:
    in_order_of_time = f"{time.time_ns()}-{secrets.token_hex(4)}"
    request = Request(id=in_order_of_time, by=f"{getpass.getuser()}@{platform.node()}", clock=time.time(), **fields)
    with atomic_write(request_file(folder, request)) as draft:
        draft.write_bytes(request.model_dump_json().encode())
    return request


def unread_requests(folder: Path) -> list[Request]:
    """Oldest first."""
    requests = []
    for path in sorted((folder / _FOLDER).glob("*.json")):
        # A driver may take it at any moment. A file that is not one of ours stays as it is.
        with suppress(FileNotFoundError, ValueError):
            request = Request.model_validate_json(path.read_bytes())
            if _NAME.fullmatch(path.name) and path.stem == request.id:
                requests.append(request)
    return requests


def why_pointless(action: str, trial: Trial) -> str:
    """Why this trial cannot be stopped or finished, if it cannot."""
    if trial.unfinished or (action == "finish" and trial.state == "stopped"):
        return ""
    ending = "is already complete" if trial.state == "complete" else f"has already {trial.state}"
    return f"Trial {trial.number} {ending}, so there is nothing to {action}."


def carried_out(request: Request, trial: Trial) -> Trial:
    """The trial after a request to stop or finish it. Doing so twice changes nothing more."""
    if request in trial.requests or why_pointless(request.action, trial):
        return trial
    trial = trial.changed(requests=[*trial.requests, request])
    if request.action == "stop":
        return trial.changed(state="stopped", reason=f"{request.by} stopped it", ended=request.clock)
    if trial.state == "running":
        return trial
    reason = f"{request.by} asked for it to be finished"
    return trial.changed(state="interrupted", reason=reason, ended=None, reopenings=trial.reopenings + 1)
