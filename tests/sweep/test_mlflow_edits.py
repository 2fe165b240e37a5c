"""What a user does in MLflow stands, and what is lost there is rebuilt."""

import json
import shutil
import threading
from contextlib import chdir, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType
from search.studies import point
from sweep.in_process import last_sync, launch
from sweep.launching import check_mirror, mlflow_runs

from squadtune import Sweep, integer, loguniform
from squadtune.search.study import Study
from squadtune.sweep.sync_process import SyncProcess
from squadtune.tracking import artifacts
from squadtune.tracking.mirror import Mirror
from squadtune.tracking.runs import as_params
from squadtune.tracking.store import TIMEOUT_VARIABLE

pytestmark = pytest.mark.xdist_group("mlflow edits")
SWEEP = Sweep("s", space={"l2": loguniform(1e-8, 1e-2), "batch_size": integer(8, 16)})
RESULTS = Path("results")


@pytest.fixture(scope="module")
def mirrored(tmp_path_factory):
    results = tmp_path_factory.mktemp("mirrored") / "results"
    assert launch(SWEEP, "--name=s", "--trials=3", "--price=3600", "--results", results)
    MlflowClient(f"sqlite:///{results}/mlflow.db").search_experiments()  # Creating the tables is slow.
    return results


@pytest.fixture
def runs(mirrored, tmp_path, monkeypatch):
    """The client, the parent and the children."""
    shutil.copytree(mirrored, tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    last_sync(RESULTS, "s")
    return mlflow_runs(tmp_path, "s")


def every_run(client):
    experiments = [each.experiment_id for each in client.search_experiments(ViewType.ALL)]
    return {run.info.run_id: run for run in client.search_runs(experiments, run_view_type=ViewType.ALL)}


def change_trial(number):
    study = Study.open(RESULTS, "s")
    trial = study.trials[number]
    study.save(trial.changed(state="stopped", reason="changed", curve=[*trial.curve, point(99, 1.0)]))


def test_runs_use_mlflows_own_fields(runs):
    client, parent, children = runs
    tags = children[0].data.tags
    assert "mlflow.user" in tags and all(tags.values())
    assert children[0].inputs.dataset_inputs[0].dataset.name.startswith("demo")
    assert {"system/system_memory_usage_megabytes", "set_batch_size"} <= children[0].data.metrics.keys()
    assert [run.info.run_name[0] == "★" for run in children] == [n == parent.data.tags["winner"] for n in "012"]
    assert "partly luck" in parent.data.tags["mlflow.note.content"] and parent.data.metrics["dollars"] > 0
    experiment = client.get_experiment(parent.info.experiment_id)
    (view,) = (json.loads(value) for key, value in experiment.tags.items() if "sharedViewState" in key)
    assert view["name"] == "Leaderboard" and json.loads(view["state"])["runsHiddenMode"] == "SHOW_ALL"


def test_small_numbers_sort_rightly_as_text():
    numbers = [1e-8, 4.7e-6, 5e-5, 0.00012, 0.001, 0.25, 3.0]
    texts = [as_params({"l2": number})["l2"] for number in numbers]
    assert texts == sorted(texts) and list(map(float, texts)) == numbers


def test_deleting_renaming_and_retagging_stand(runs):
    client, parent, (first, second, third) = runs
    client.set_tag(first.info.run_id, "mlflow.note.content", "mine")
    client.delete_run(first.info.run_id)
    client.update_run(second.info.run_id, name="my name")
    client.set_tag(second.info.run_id, "state", "my state")
    for tag in ("squadtune.trial", "squadtune.sweep", "device"):
        client.delete_tag(third.info.run_id, tag)
    client.set_tag(parent.info.run_id, "mlflow.note.content", "my conclusion")
    client.rename_experiment(parent.info.experiment_id, "renamed")
    for number in range(3):
        change_trial(number)
    last_sync(RESULTS, "s")

    now = every_run(client)
    assert len(now) == 4 and client.get_experiment_by_name("s") is None
    assert now[first.info.run_id].info.lifecycle_stage == "deleted"
    tags = now[second.info.run_id].data.tags
    assert (tags["mlflow.runName"], tags["state"], tags["reason"]) == ("my name", "my state", "changed")
    tags = now[third.info.run_id].data.tags
    assert tags["state"] == "stopped" and not {"squadtune.trial", "device"} & tags.keys()
    assert now[parent.info.run_id].data.tags["mlflow.note.content"] == "my conclusion"

    client.restore_run(first.info.run_id)
    client.delete_run(parent.info.run_id)
    last_sync(RESULTS, "s")
    tags = client.get_run(first.info.run_id).data.tags
    assert len(every_run(client)) == 4 and (tags["mlflow.note.content"], tags["state"]) == ("mine", "stopped")

    client.delete_experiment(parent.info.experiment_id)
    last_sync(RESULTS, "s")
    assert [each.name for each in client.search_experiments()] == ["Default"]


def test_edits_during_a_sweep_stand_too(runs):
    client, _, (first, second, third) = runs
    client._tracking_client.store._hard_delete_run(third.info.run_id)  # As `mlflow gc` does.
    with Mirror(Study.open(RESULTS, "s"), client.tracking_uri) as mirror:
        mirror.sync()
        client.delete_run(first.info.run_id)
        client.set_tag(second.info.run_id, "reason", "mine")
        for number in range(3):
            change_trial(number)
        mirror.sync()
    now = every_run(client)
    assert len(now) == 3 and now[first.info.run_id].info.lifecycle_stage == "deleted"
    tags = now[second.info.run_id].data.tags
    assert (tags["reason"], tags["state"]) == ("mine", "stopped")


def test_a_lost_artifacts_folder_is_rebuilt_under_the_same_model(runs, tmp_path):
    client, parent, _ = runs
    (model,) = client.search_logged_models([parent.info.experiment_id])
    for location in (parent.info.artifact_uri, model.artifact_location):
        shutil.rmtree(location.removeprefix("file://"))
    last_sync(RESULTS, "s")
    assert "report.html" in {each.path for each in client.list_artifacts(parent.info.run_id)}
    assert "MLmodel" in {each.path for each in client.list_logged_model_artifacts(model.model_id)}
    assert len(client.search_logged_models([parent.info.experiment_id])) == 1
    check_mirror(tmp_path, "s")


def test_the_experiment_that_the_environment_names_is_used(mirrored, tmp_path, monkeypatch):
    results = shutil.copytree(mirrored, tmp_path / "results")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Users/ada/qa")
    monkeypatch.setenv(TIMEOUT_VARIABLE, "7")
    timeouts = []
    monkeypatch.setattr(artifacts, "log_winner", lambda *_: timeouts.append(artifacts.os.environ[TIMEOUT_VARIABLE]))
    last_sync(results, "s")
    assert len(mlflow_runs(tmp_path, "/Users/ada/qa")[2]) == 3 and timeouts == ["1800"]


@contextmanager
def server_answering(status):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_error(status)

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_refusal_is_not_called_an_outage(mirrored, caplog):
    with server_answering(401) as uri, chdir(mirrored):
        SyncProcess(mirrored / "s", uri).finish(None)
    assert "status 401" in caplog.text and "MLFLOW_TRACKING_TOKEN" in caplog.text and "catch up" not in caplog.text


def test_runs_from_sweep_format_1_are_taken_over_with_their_edits_and_no_point_twice(mirrored, tmp_path, monkeypatch):
    shutil.copytree(mirrored, tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    study = Study.open(RESULTS, "s")
    client = MlflowClient(f"sqlite:///{tmp_path}/results/mlflow.db")
    experiment = client.create_experiment("renamed", tags={f"mlflow.sharedViewState.{study.spec.id}": "{}"})
    ours = {"squadtune.sweep": study.spec.id}
    parent = client.create_run(experiment, tags=ours | {"squadtune.trial": "all"}, run_name="s").info.run_id
    tags = ours | {"mlflow.parentRunId": parent, "state": "running", "reason": ""}
    first = client.create_run(experiment, tags=tags, run_name="#0 my favourite").info.run_id
    for evaluation in study.trials[0].curve[:2]:
        for key in ("epochs", "dev_f1"):
            client.log_metric(first, key, 1 / 3, step=evaluation.step)
    last_sync(RESULTS, "s")
    run = client.get_run(first)
    assert len(every_run(client)) == 4 and run.info.run_name == "#0 my favourite"
    assert run.data.tags["state"] == "complete" and "reason" not in run.data.tags
    assert sorted(metric.step for metric in client.get_metric_history(first, "dev_f1")) == [1, 2, 3]
