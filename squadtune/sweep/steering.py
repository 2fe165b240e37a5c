"""`squadtune list`, `add`, `stop` and `finish`, which work whether or not the sweep is running."""

import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from squadtune.errors import UserError
from squadtune.search.conclusion import conclude
from squadtune.search.designs import design_of
from squadtune.search.records import Request
from squadtune.search.requests import request_file, send_request, why_pointless
from squadtune.search.study import Study, sweep_names
from squadtune.search.sweep_files import SweepFiles

_SECONDS_FOR_A_DRIVER_TO_READ = 5.0


def _summary(study: Study) -> dict[str, Any]:
    progress = study.progress
    winner = conclude(SweepFiles(study)).winner
    return {
        "state": study.state(),
        "trials": len(study.searched),
        "best": winner and winner.score,
        "objective": study.spec.objective.name,
        "winner": winner and winner.number,
        "seconds": progress.seconds,
        "dollars": progress.dollars if progress.price else None,
        "data": study.spec.data,
        "stopped_by": progress.stopped_by if study.state() == "stopped" else "",
        "waiting": list(map(str, study.waiting_requests())),
    }


def list_sweeps(results: Path) -> list[dict[str, Any]]:
    """One that cannot be opened does not hide the others."""
    rows = []
    for name in sweep_names(results):
        try:
            with closing(Study.open(results, name)) as study:
                rows.append({"name": name} | _summary(study))
        except UserError as error:
            rows.append({"name": name, "state": "unreadable", "trials": None, "best": None, "error": str(error)})
    return rows


def add_trial(study: Study, params: Mapping[str, Any], like: int | None) -> Request:
    """The sampler chooses any param that is neither given nor taken from the trial `like`."""
    design = design_of(study.spec)
    inherited = {} if like is None else study.trial_numbered(like).params
    # The seed of a grid's or a confirming run is not one of its settings.
    inherited = {name: value for name, value in inherited.items() if name in design.param_space}
    if not (params or inherited):
        raise UserError("Give the trial's settings as KEY=VALUE, or --like with a trial's number.")
    checked = design.checked_params(inherited | dict(params))
    for trial in study.searched:
        if trial.params == checked and trial.state != "failed":
            remedy = "Change a setting, or use `squadtune finish` to train that one to its end."
            raise UserError(f"Trial {trial.number} has these very settings, and is {trial.state}. {remedy}")
    return send_request(study.folder, action="add", params=checked)


def steer_trial(study: Study, action: str, number: int) -> Request:
    is_asked_for = any(request.trial == number for request in study.waiting_requests())
    # A running driver may be about to change the trial's state for an earlier request.
    if (why := why_pointless(action, study.trial_numbered(number))) and not (is_asked_for and study.has_driver()):
        raise UserError(why)
    return send_request(study.folder, action=action, trial=number)


def stop_sweep(study: Study) -> Request:
    if study.state() not in ("running", "interrupted"):
        raise UserError(f"{study.folder.name} has already {study.state()}, so there is nothing to stop.")
    return send_request(study.folder, action="stop")


def wait_until_read(study: Study, request: Request) -> bool:
    """Whether a running driver has put the request on record."""
    deadline = time.monotonic() + _SECONDS_FOR_A_DRIVER_TO_READ
    while request_file(study.folder, request).exists():
        if time.monotonic() > deadline or not study.has_driver():
            return False
        time.sleep(0.05)
    return True
