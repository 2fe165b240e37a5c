"""The commands that train and that manage sweeps. Each imports what it needs, so that `--help` answers at once."""

import argparse
import json
import shlex
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from squadtune.cli import flags
from squadtune.cli.output import show, show_scores
from squadtune.cli.terminal import results, say, table
from squadtune.errors import SweepError, UserError

if TYPE_CHECKING:
    from squadtune.search.sweep_files import SweepFiles


def run_presets(arguments: argparse.Namespace) -> None:
    from squadtune.presets import PRESETS, resolve

    if arguments.json:
        settings = {name: resolve({"preset": name}).in_effect() for name in PRESETS}
        print(json.dumps([{"name": name, **asdict(p), "settings": settings[name]} for name, p in PRESETS.items()]))
        return
    rows = [(name, p.data, p.paper and "{} / {}".format(*p.paper), p.about) for name, p in PRESETS.items()]
    results.print(table(["preset", "data", "paper EM / F1", "model"], rows))


def run_new(arguments: argparse.Namespace) -> None:
    from squadtune.cli.starter import write_starter

    path = write_starter(arguments.name, arguments.preset, flags.as_keywords(arguments))
    show(arguments, {"sweep": str(path)})
    say(f"Edit it, then run: python {shlex.quote(str(path))}" + ("" if arguments.train else " [--train FILE]"))


def run_data(arguments: argparse.Namespace) -> None:
    from squadtune.cli.views import data_view
    from squadtune.data.checks import warn_of_labels
    from squadtune.data.holdout import hold_out
    from squadtune.data.reading import read_examples, write_examples
    from squadtune.presets import resolve
    from squadtune.report.data_summary import describe_data

    settings = resolve(dict(arguments.set))
    examples = read_examples(arguments.file)
    warn_of_labels(examples, arguments.file.name)
    facts = describe_data(examples, settings)
    if arguments.save_train or arguments.save_dev:
        parts = hold_out(examples, str(arguments.file))
        for path, part in zip((arguments.save_train, arguments.save_dev), parts, strict=True):
            if path:
                write_examples(path, part)
                say(f"Saved {len(part):,} questions as {path}.")
    show(arguments, facts)
    for view in [] if arguments.json else data_view(facts, settings):
        results.print(view, width=min(results.width, 120))


def run_train(arguments: argparse.Namespace) -> None:
    from squadtune.presets import refuse_idle, resolve

    arguments.set = [(name, value) for name, value in arguments.set if name != "preset"]
    options = flags.as_local_options(arguments)
    refuse_idle(options.set, resolve(options.set | {"preset": arguments.preset}).in_effect())

    from squadtune.cli.display import TrainingDisplay
    from squadtune.devices.process import dedicate_process
    from squadtune.evaluation.curves import throughput
    from squadtune.sweep.single_run import train_one

    dedicate_process()
    trained = train_one(arguments.preset, options, TrainingDisplay())
    best = trained.trial.best
    assert best
    facts = best.dev | {
        "epoch": best.epoch,
        "examples_per_second": throughput(trained.trial.curve),
        "data": trained.data,
        "model": str(trained.folder),
        "curve": [point.model_dump() for point in trained.trial.curve],
    }
    show_scores(arguments, facts, trained.dev)


def run_doctor(arguments: argparse.Namespace) -> None:
    from squadtune.devices.process import dedicate_process
    from squadtune.training.checkup import examine

    dedicate_process()
    findings = []
    for finding in examine():
        findings.append(finding)
        if not arguments.json:
            print(f"{'ok' if finding.is_sound else 'FAULT':5}  {finding.check:8}  {finding.text}", flush=True)
    if arguments.json:
        print(json.dumps([finding._asdict() for finding in findings]))
    if not all(finding.is_sound for finding in findings):
        raise SweepError("A check failed. If its advice does not help, paste the lines above into a bug report.")


def _open_sweep(results: Path, name: str) -> "SweepFiles":
    from squadtune.search.study import Study
    from squadtune.search.sweep_files import SweepFiles

    return SweepFiles(Study.open(results, name))


def _refresh(files: "SweepFiles") -> None:
    from squadtune.sweep.publishing import refresh_if_stale

    with suppress(OSError, UserError):  # A read-only copy can still be exported and shown.
        refresh_if_stale(files)


def run_leaderboard(arguments: argparse.Namespace) -> None:
    from squadtune.cli.views import leaderboard_view
    from squadtune.report.leaderboard import leaderboard_csv, leaderboard_rows
    from squadtune.search.conclusion import conclude

    if arguments.csv:
        print(leaderboard_csv(arguments.name, arguments.results), end="")
        return
    files = _open_sweep(arguments.results, arguments.name)
    if arguments.json:
        print(json.dumps(leaderboard_rows(files.study)))
    else:
        results.print(leaderboard_view(files.study, conclude(files)))


def run_report(arguments: argparse.Namespace) -> None:
    from squadtune.search.conclusion import conclude
    from squadtune.sweep.publishing import save_report

    files = _open_sweep(arguments.results, arguments.name)
    show(arguments, {"report": str(save_report(files, conclude(files)))})
    _refresh(files)


def run_export(arguments: argparse.Namespace) -> None:
    from squadtune.inference.exporting import export_model

    choices = {name: getattr(arguments, name) for name in ("top", "trial", "results", "storage")}
    show(arguments, export_model(arguments.name, arguments.folder, **choices))
    _refresh(_open_sweep(arguments.results, arguments.name))


def run_fetch(arguments: argparse.Namespace) -> None:
    from squadtune.sweep.fetching import fetch

    for folder in fetch(arguments.storage, arguments.name, arguments.results):
        print(folder, flush=True)


def run_ui(arguments: argparse.Namespace) -> None:
    from squadtune.cli.ui import serve
    from squadtune.search.study import sweep_names

    for name in [arguments.name] if arguments.name else sweep_names(arguments.results):
        _refresh(_open_sweep(arguments.results, name))
    serve(arguments.results, arguments.name, arguments.port)
