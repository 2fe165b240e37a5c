"""Writing to a run without undoing what a user has done to it."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from pydantic import BaseModel

from squadtune.data.cache import digest
from squadtune.tracking.leaderboard_view import SWEEP_TAG
from squadtune.tracking.runs import NAME_TAG, NOTE_TAG, RunView

KEY_TAG = "squadtune.trial"
_LEDGER_TAG = "mlflow.squadtune.ledger"  # The UI neither shows nor edits tags that begin with `mlflow.`.
_METRICS_A_BATCH = 800


class Ledger(BaseModel):
    """What we have written to a run, kept on the run itself."""

    sweep: str
    key: str  # The trial's number, or `all` for the parent.
    revision: str = ""
    tags: dict[str, str] = {}  # A digest of each one's value. If the run has another value, that is the user's.
    children: int = 0  # How many runs a parent has been given.
    adopted_at_step: int | None = None  # Its curves were already there up to this step.


@dataclass
class LoggedRun:
    run_id: str
    ledger: Ledger
    points: int = 0
    # Its tags, if this process has only just created it, which saves asking for them.
    fresh_tags: dict[str, str] | None = field(default=None, repr=False)


def _short_digest(value: object) -> str:
    return digest(value)[:8]


def milliseconds(clock: float) -> int:
    return round(clock * 1000)


def ledger_of(run: Run) -> Ledger | None:
    """None for a run that is not one of ours."""
    tags = run.data.tags
    if _LEDGER_TAG in tags:
        return Ledger.model_validate_json(tags[_LEDGER_TAG])
    if SWEEP_TAG not in tags:
        return None
    number = tags.get(NAME_TAG, "").removeprefix("#").partition(" ")[0]
    key = tags.get(KEY_TAG) or (number if "mlflow.parentRunId" in tags else "all")
    return Ledger(sweep=tags[SWEEP_TAG], key=key)


def _adopt(client: MlflowClient, run: Run, ledger: Ledger, view: RunView) -> None:
    """Starts the ledger of a run that was logged for sweep format 1. Only its name and note can be told as edited."""
    tags = run.data.tags
    edited = {NOTE_TAG} if tags.get(NAME_TAG) == view.tags[NAME_TAG].removeprefix("★ ") else {NOTE_TAG, NAME_TAG}
    ledger.tags = {name: _short_digest(tags[name]) for name in tags.keys() & view.tags.keys() - edited}
    steps = (metric.step for metric in client.get_metric_history(run.info.run_id, "epochs"))
    ledger.adopted_at_step = max(steps, default=None)


def search_filters(sweep_id: str) -> list[str]:
    """Between them they find all of a sweep's runs."""
    return [f"tags.`{_LEDGER_TAG}` LIKE '%{sweep_id}%'", f"tags.`{SWEEP_TAG}` = '{sweep_id}'"]


def create_run(
    client: MlflowClient, experiment_id: str, ledger: Ledger, view: RunView, parent: LoggedRun | None
) -> LoggedRun:
    tags = {name: value for name, value in view.tags.items() if value}
    ledger.tags = {name: _short_digest(value) for name, value in tags.items()}
    identity = {SWEEP_TAG: ledger.sweep, KEY_TAG: ledger.key, _LEDGER_TAG: ledger.model_dump_json()}
    if parent:
        identity["mlflow.parentRunId"] = parent.run_id
    run = client.create_run(experiment_id, milliseconds(view.started), tags | identity)
    return LoggedRun(run.info.run_id, ledger, fresh_tags=tags)


def _tag_changes(wanted: Mapping[str, str], present: Mapping[str, str], ledger: Ledger) -> dict[str, str]:
    """Only a tag that is still as we left it may change."""
    changes = {}
    for name, value in wanted.items():
        now = _short_digest(present[name]) if name in present else None
        if now == ledger.tags.get(name) and present.get(name) != (value or None):
            changes[name] = value
    return changes


def write_run(client: MlflowClient, logged: LoggedRun, view: RunView, children: int = 0) -> bool:
    """Returns False if the run is deleted. It is then left as it is, and catches up if it is restored."""
    revision = _short_digest(json.dumps([view.state, view.tags, view.points[-4:], children]))
    if revision == logged.ledger.revision:
        return True
    present = logged.fresh_tags
    logged.fresh_tags = None
    known_params: Mapping[str, str] = {}
    status = "RUNNING"
    if present is None:
        run = client.get_run(logged.run_id)
        if run.info.lifecycle_stage == "deleted":
            return False
        if _LEDGER_TAG not in run.data.tags:
            _adopt(client, run, logged.ledger, view)
        present = run.data.tags
        known_params = run.data.params
        status = run.info.status
    if view.status != "RUNNING":
        client.set_terminated(logged.run_id, view.status, milliseconds(view.ended))
    elif status != "RUNNING":
        client.update_run(logged.run_id, view.status)

    changes = _tag_changes(view.tags, present, logged.ledger)
    written = logged.ledger.tags | {name: _short_digest(value) for name, value in changes.items()}
    emptied = [name for name, value in changes.items() if not value]
    kept = {name: value for name, value in written.items() if name not in emptied}
    ledger = logged.ledger.model_copy(update={"revision": revision, "tags": kept, "children": children})
    for name in emptied:
        client.delete_tag(logged.run_id, name)

    metrics = [
        Metric(point.key, point.value, milliseconds(point.clock or time.time()), point.step)
        for point in view.points[logged.points :]
        if ledger.adopted_at_step is None or point.step > ledger.adopted_at_step or point.key.startswith("set_")
    ]
    while len(metrics) > _METRICS_A_BATCH:
        client.log_batch(logged.run_id, metrics[:_METRICS_A_BATCH])
        del metrics[:_METRICS_A_BATCH]
    params = [Param(name, value) for name, value in view.params.items() if name not in known_params]
    # MLflow writes a batch's tags last, so the revision stands only on a run that has everything before it.
    tags = [RunTag(name, value) for name, value in changes.items() if value]
    client.log_batch(logged.run_id, metrics, params, [*tags, RunTag(_LEDGER_TAG, ledger.model_dump_json())])
    logged.ledger = ledger
    logged.points = len(view.points)
    return True
