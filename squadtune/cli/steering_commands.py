"""The commands that list sweeps and steer them. Each imports what it needs, as those of commands.py do."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from squadtune.cli.terminal import results, say, table

if TYPE_CHECKING:
    from squadtune.search.records import Request
    from squadtune.search.study import Study


def _cells(row: dict[str, Any]) -> list[Any]:
    from squadtune.search.budget import format_dollars, format_duration

    if "error" in row:
        return [row["name"], row["state"]]
    best = "" if row["best"] is None else f"{row['objective']} {row['best']:.2f} (trial {row['winner']})"
    spent = "" if row["dollars"] is None else format_dollars(row["dollars"])
    state = f"stopped by {row['stopped_by']}" if row["stopped_by"] else row["state"]
    return [row["name"], state, row["trials"], best, format_duration(row["seconds"]), spent, row["data"]]


def run_list(arguments: argparse.Namespace) -> None:
    from squadtune.sweep.steering import list_sweeps

    rows = list_sweeps(arguments.results)
    if arguments.json:
        print(json.dumps(rows))
        return
    if not rows:
        say(f"There is no sweep in {arguments.results}. Run one, or pass --results DIR.")
        return
    results.print(table(["name", "state", "trials", "best", "time", "spent", "data"], map(_cells, rows)))
    for row in rows:
        if "error" in row:
            say(row["error"])
        for request in row.get("waiting", ()):
            print(f"{row['name']} is still to {request}")


def _open(arguments: argparse.Namespace) -> "Study":
    from squadtune.search.study import Study

    return Study.open(arguments.results, arguments.name)


def _acknowledge(arguments: argparse.Namespace, study: "Study", request: "Request", effect: str) -> None:
    from squadtune.sweep.steering import wait_until_read

    was_read = wait_until_read(study, request)
    if arguments.json:
        print(json.dumps(request.model_dump() | {"read": was_read}))
        return
    if was_read:
        when = "The sweep has taken it in."
    elif study.has_driver():
        when = "The sweep is busy, and will take it in when it can."
    else:
        when = "The sweep is not running, and will take it in when you run its command again."
    print(f"Asked to {request}. {when} {effect}".rstrip())


def run_add(arguments: argparse.Namespace) -> None:
    from squadtune.sweep.steering import add_trial

    study = _open(arguments)
    request = add_trial(study, dict(arguments.params), arguments.like)
    _acknowledge(arguments, study, request, "The trial runs next, on top of --trials.")


def run_stop(arguments: argparse.Namespace) -> None:
    from squadtune.sweep.steering import steer_trial, stop_sweep

    study = _open(arguments)
    if arguments.trial is None:
        _acknowledge(arguments, study, stop_sweep(study), "It then ends with the best model so far.")
    else:
        _acknowledge(arguments, study, steer_trial(study, "stop", arguments.trial), "")


def run_finish(arguments: argparse.Namespace) -> None:
    from squadtune.sweep.steering import steer_trial

    study = _open(arguments)
    was_stopped = study.trial_numbered(arguments.trial).state == "stopped"
    effect = "A stopped trial keeps no checkpoint, so it trains from its first step." if was_stopped else ""
    _acknowledge(arguments, study, steer_trial(study, "finish", arguments.trial), effect)
