"""Whole sweeps, with real Ray, Optuna and MLflow. Most tests start from a copy of one finished sweep."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest
from support import blocks, command_json
from sweep.launching import (
    NAME,
    TINY,
    Launch,
    check_mirror,
    essence,
    free_port,
    mlflow_runs,
    trials_of,
    wait_for,
)  # fmt: skip

from squadtune import cli, load
from squadtune.data.sources import Source

pytestmark = pytest.mark.xdist_group("one finished sweep")
SERIAL = *TINY, "--set", "epochs=24", "--set", "eval_every=4", "--parallel", "1"
SIX = *SERIAL, "--trials", "6"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    return folder, Launch(folder, *SIX).finish()[0]


@pytest.fixture
def copied(original, tmp_path):
    shutil.copytree(original[0] / "results", tmp_path / "results")
    return tmp_path


def test_a_sweep_ends_with_a_leaderboard_and_a_model_that_scores_as_it_says(original, capsys):
    folder, printed = original
    rows = command_json(capsys, "leaderboard", NAME, "--results", folder / "results")
    assert {row["state"] for row in rows} == {"complete", "stopped"}
    assert [row["f1"] for row in rows] == sorted((row["f1"] for row in rows), reverse=True)
    assert all(part in printed for part in ("generated data", f"Trial {rows[0]['trial']} leads", "squadtune ui"))
    assert "every trial has vector_size=32 hidden=8 ema=0.999 batch_size=16 epochs=24 eval_every=4." in printed
    model = load(folder / re.search(r"Model: (\S+)", printed)[1])
    assert model.evaluate(Source("demo", limit=96).splits[1])["f1"] == rows[0]["f1"]
    kept = sorted((path.parent.name, path.name[:7]) for path in (folder / "results" / NAME / "trials").glob("*/*"))
    assert kept == sorted((str(row["trial"]), "weights") for row in rows[:5])


def test_the_manuals_examples_run_on_it(copied, monkeypatch, capsys):
    monkeypatch.chdir(copied)
    (session,) = (code for _, code in blocks("sh") if f"export {NAME}" in code)
    for line in session.splitlines():
        if (arguments := shlex.split(line, comments=True)[1:]) != ["ui"]:  # That serves until it is stopped.
            cli.main(arguments)
    assert "answer" in capsys.readouterr().out
    (loading,) = (code for _, code in blocks("python") if 'squadtune.load("my-model")' in code)
    exec(loading, names := {})
    assert names["found"].answer in "Ala later settled in Oakford." and 0 < names["found"].score <= 1


def test_mlflow_shows_the_study_and_nothing_of_rays(original):
    check_mirror(original[0])
    _, parent, children = mlflow_runs(original[0])
    first, stopped = children[0], next(run for run in children if run.data.tags["state"] == "stopped")
    assert first.info.run_name == "#0 lr=0.001 dropout=0.25 l2=1e-08"
    assert first.data.params.items() >= {"lr": "0.001", "hidden": "8"}.items()
    assert {"data_fingerprint", "version.torch"} <= first.data.tags.keys()
    assert set(first.data.metrics) == {
        "f1", "exact", "epochs", "dev_f1", "dev_exact", "dev_loss", "train_loss", "rung_score", "examples_per_second",
        "system/cpu_utilization_percentage", "system/system_memory_usage_megabytes",
    }  # fmt: skip
    assert (first.info.status, stopped.info.status, parent.info.status) == ("FINISHED", "KILLED", "FINISHED")
    assert "ASHA" in stopped.data.tags["reason"]


def test_after_any_kill_the_same_command_gives_exactly_the_same_sweep(original, tmp_path):
    def under_way(number):
        trials = trials_of(tmp_path)
        return len(trials) > number and trials[-1].state == "running" and trials[-1].curve

    finished = []
    for number, (ending, status) in enumerate([(signal.SIGINT, 130), (signal.SIGKILL, -9), (signal.SIGTERM, 130)]):
        with Launch(tmp_path, *SIX) as launch:
            wait_for(lambda number=number: under_way(number))
            (os.killpg if ending == signal.SIGINT else os.kill)(launch.process.pid, ending)
            errors = launch.finish(status)[1]
        assert "Traceback" not in errors and (status < 0 or "same command" in errors)
        check_mirror(tmp_path)
        assert all(trial in trials_of(tmp_path) for trial in finished)
        finished = [trial for trial in trials_of(tmp_path) if not trial.unfinished]
    with Launch(tmp_path, *SIX) as launch:
        wait_for(lambda: under_way(len(finished) + 1) and launch.workers())
        for worker in launch.workers():
            worker.kill()
        assert "worker died" in launch.finish()[1]
    assert essence(trials_of(tmp_path)) == essence(trials_of(original[0]))
    assert all(trial in trials_of(tmp_path) for trial in finished)
    check_mirror(tmp_path)


def test_a_finished_sweep_is_printed_again_extended_or_refused(original, copied):
    before = trials_of(copied)
    (copied / "results" / "mlflow.db").unlink()
    assert Launch(copied, *SIX).finish()[0] == original[1]
    check_mirror(copied)
    assert "clip was 5.0 and is now 1.0" in Launch(copied, *SIX, "--set", "clip=1").finish(2)[1]
    assert trials_of(copied) == before

    with Launch(copied, *SERIAL, "--trials", "8") as extending:
        wait_for(lambda: "Continuing" in extending.err.read_text())
        extending.process.send_signal(signal.SIGSTOP)
        assert "Another process" in Launch(copied, *SIX).finish(2)[1]
        extending.process.send_signal(signal.SIGCONT)
        extending.finish()
    assert trials_of(copied)[:6] == before and len(trials_of(copied)) == 8
    check_mirror(copied)


def test_leaving_out_confirm_keeps_what_was_confirmed(copied):
    confirmed = Launch(copied, *SIX, "--confirm", "1").finish()[0]
    assert "fresh seeds" in confirmed and "3 of 3" in confirmed
    assert Launch(copied, *SIX).finish()[0] == confirmed


def test_a_new_sweep_starts_from_anothers_history(copied):
    printed, _ = Launch(copied, *SERIAL, "--name", "next", "--from", NAME, "--trials", "1").finish()
    old, new = trials_of(copied), trials_of(copied, "next")
    assert essence(new[:6]) == essence(old) and len(new) == 7
    assert new[6].params not in [trial.params for trial in old]
    assert "Model: results/next/model" in printed
    check_mirror(copied, "next")


def test_the_ui_serves_a_moved_folder_with_its_artifacts(original, copied):
    moved = (copied / "results").rename(copied / "100% moved #1")
    port = free_port()
    with Launch(copied, "squadtune", "ui", "--results", moved, "--port", port, script="-m") as ui:
        link = wait_for(lambda: ui.out.read_text() or ui.process.poll())
        assert link.startswith(f"{NAME}: http://127.0.0.1:{port}/#/experiments/")
        parent = mlflow_runs(original[0])[1].info.run_id
        (stored,) = moved.glob(f"mlflow-artifacts/*/{parent}/artifacts/report.html")
        stored.write_text('"the copy"')
        address = f"http://127.0.0.1:{port}/get-artifact?path=report.html&run_uuid={parent}"
        assert json.load(urllib.request.urlopen(address)) == "the copy"
        listening = {c.laddr.ip for p in ui.processes() for c in p.net_connections() if c.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        ui.process.terminate()
        ui.finish()


def test_a_full_disk_stops_the_sweep_and_it_resumes_later(original, tmp_path):
    disk = tmp_path / "results" / NAME
    disk.mkdir(parents=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        with Launch(tmp_path, *SIX) as launch:
            wait_for(lambda: any(trial.curve for trial in trials_of(tmp_path)))
            with pytest.raises(OSError, match="No space"), Path(disk / "filler").open("wb", buffering=0) as filler:
                while True:
                    filler.write(bytes(4096))
            errors = launch.finish(1)[1]
        assert "disk is full" in errors and "Traceback" not in errors
        (disk / "filler").unlink()
        Launch(tmp_path, *SIX).finish()
        assert essence(trials_of(tmp_path)) == essence(trials_of(original[0]))
        check_mirror(tmp_path)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
