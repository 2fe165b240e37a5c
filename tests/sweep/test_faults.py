"""Faults of trials, of MLflow and of the clock, in real sweeps."""

import json
import math
import signal
import socket
from pathlib import Path

import pytest
from sweep.launching import (
    NAME,
    TINY,
    Launch,
    check_mirror,
    free_port,
    mlflow_runs,
    mlflow_server,
    trials_of,
    wait_for,
)  # fmt: skip

from squadtune import load
from squadtune.search.study import Study

TROUBLED = Path(__file__).with_name("troubled.py")


def troubled(folder, faults, *more):
    return Launch(folder, *TINY, "--set", "epochs=2", *more, script=TROUBLED, FAULTS=json.dumps(faults))


def test_each_fault_ends_its_own_trial_and_no_other(tmp_path):
    faults = ["raises", "none", "nan", "out of memory", "hangs", "none"]
    printed, _ = troubled(tmp_path, faults, "--stall", "25s", "--parallel", "1").finish()
    trials = trials_of(tmp_path, "troubled-demo")
    assert [trial.state for trial in trials] == ["failed", "complete", "diverged", "complete", "failed", "complete"]
    assert "timed out" in trials[4].reason and len(trials[2].curve) == 1
    assert "ValueError: a bug in <b>my</b> [red]model" in printed

    check_mirror(tmp_path, "troubled-demo")
    client, parent, runs = mlflow_runs(tmp_path, "troubled-demo")
    assert "in misbehave" in runs[0].data.tags["traceback"]
    assert all(run.info.status == "FAILED" and math.isnan(run.data.metrics["f1"]) for run in (runs[0], runs[2]))
    best_first = client.search_runs([parent.info.experiment_id], order_by=["metrics.f1 DESC"])
    assert [run.data.tags["state"] for run in best_first[:3]] == ["complete"] * 3


def test_a_sweep_whose_first_trials_all_fail_stops_and_runs_them_again_once_mended(tmp_path):
    _, errors = troubled(tmp_path, ["raises at once"] * 6, "--parallel", "1").finish(1)
    assert "failed alike: ValueError: a bug" in errors and "in misbehave" in errors
    assert len(trials_of(tmp_path, "troubled-demo")) < 6
    troubled(tmp_path, ["none"] * 6, "--parallel", "1").finish()
    assert [trial.state for trial in trials_of(tmp_path, "troubled-demo")] == ["complete"] * 6
    check_mirror(tmp_path, "troubled-demo")


def test_time_counts_across_launches_and_ends_with_a_model(tmp_path):
    endless = *TINY, "--set", "epochs=100000", "--set", "eval_every=50000", "--parallel", "1"
    _, errors = Launch(tmp_path, *endless, "--time", "1s").finish()
    assert "Raise --time" in errors
    assert load(tmp_path / "results" / NAME / "model").answer("Who?", "Ada did.").answer
    (first,) = trials_of(tmp_path)
    used = Study.open(tmp_path / "results", NAME).progress.seconds
    assert first.state == "interrupted" and used > 1

    Launch(tmp_path, *endless, "--time", f"{used - 0.1:.2f}s").finish()
    assert trials_of(tmp_path) == [first]
    Launch(tmp_path, *endless, "--time", f"{used + 25:.0f}s").finish()
    (later,) = trials_of(tmp_path)
    assert later.curve[0] == first.curve[0] and later.epochs > first.epochs
    assert Study.open(tmp_path / "results", NAME).progress.seconds > used + 24


def test_trials_go_on_while_mlflow_hangs_and_it_catches_up_without_the_password_being_kept(tmp_path):
    port = free_port()
    uri, quick = f"http://ada:s3cr3t-word@127.0.0.1:{port}", (*TINY, "--set", "epochs=2", "--trials", "3")
    with socket.create_server(("127.0.0.1", port)):  # Accepts connections and never answers.
        printed, errors = Launch(tmp_path, *quick, "--tracking-uri", uri).finish()
    assert "Best settings" in printed and "not caught up" in errors
    with Launch(tmp_path, *TINY, "--set", "epochs=2", "--trials", "9999", MLFLOW_TRACKING_URI=uri) as launch:
        wait_for(lambda: "Cannot write to MLflow" in launch.err.read_text())
        launch.process.send_signal(
            signal.SIGSTOP
        )  # Pauses the driver, so the sweep stays small while the server starts.
        with mlflow_server(tmp_path, port):
            launch.process.send_signal(signal.SIGCONT)
            wait_for(lambda: "MLflow is back" in launch.err.read_text())
            launch.process.terminate()
            launch.finish(130)
            check_mirror(tmp_path, uri=uri)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"s3cr3t" in path.read_bytes()]


def test_two_sweeps_start_at_once_in_one_results_folder(tmp_path):
    quick = *TINY, "--set", "epochs=2", "--trials", "2", "--parallel", "1"
    with Launch(tmp_path, *quick, "--name", "a") as first, Launch(tmp_path, *quick, "--name", "b") as second:
        for name, launch in (("a", first), ("b", second)):
            launch.finish()
            check_mirror(tmp_path, name)


@pytest.mark.parametrize("started", ["gcs_server", "raylet"])
def test_sigterm_while_ray_starts_stops_the_sweep_and_leaves_no_process(started, tmp_path):
    with Launch(tmp_path, *TINY) as launch:
        wait_for(lambda: any(process.info["name"] == started for process in launch.processes()))
        launch.process.terminate()
        errors = launch.finish(130)[1]
    assert "same command" in errors and "Traceback" not in errors


def test_an_mlflow_database_that_is_deleted_during_a_sweep_is_rebuilt(tmp_path):
    with Launch(tmp_path, *TINY, "--set", "epochs=2", "--trials", "9999", "--parallel", "1") as launch:
        wait_for(lambda: len(trials_of(tmp_path)) > 8 and (tmp_path / "results" / "mlflow.db").exists())
        (tmp_path / "results" / "mlflow.db").unlink()
        wait_for(lambda: "MLflow is back" in launch.err.read_text())
        launch.process.terminate()
        launch.finish(130)
    check_mirror(tmp_path)
