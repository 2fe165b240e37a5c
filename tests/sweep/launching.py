"""Starting real sweeps as a user would, and looking at what they leave."""

import os
import socket
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import contextmanager, suppress

import psutil
from support import ROOT, outcome

from squadtune.search.study import Study

DROPOUT_LR, NAME = ROOT / "sweeps" / "dropout_lr.py", "dropout_lr-demo"
TINY = "--data", "demo", "--limit", "96", "--set", "hidden=8", "--set", "batch_size=16"


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


class Launch:
    """A sweep's process. A mark in its environment finds everything it starts, even once orphaned."""

    def __init__(self, folder, *arguments, script=DROPOUT_LR, prefix=(), **environment):
        self.mark = uuid.uuid4().hex
        self.out, self.err = (folder / f"{self.mark}.{stream}" for stream in ("out", "err"))
        # Ray's process titles would otherwise overwrite the environment that /proc shows.
        environment = os.environ | environment | {"LAUNCH_MARK": self.mark, "SPT_NOENV": "1"}
        with self.out.open("w") as out, self.err.open("w") as err:
            command = [*map(str, (*prefix, sys.executable, script, *arguments))]
            self.process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=out, stderr=err, start_new_session=True
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()

    def processes(self):
        everyone = psutil.process_iter(["environ", "name"])
        return [process for process in everyone if (process.info["environ"] or {}).get("LAUNCH_MARK") == self.mark]

    def workers(self):
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                found += [process] if " ".join(process.cmdline()).startswith(("ray::Worker", "ray::_Inner")) else []
        return found

    def finish(self, status=0):
        """Waits for it and for all that it started to end by themselves. Returns what it printed."""
        with self:
            assert self.process.wait(300) == status, self.err.read_text()
            wait_for(lambda: not self.processes(), 45)
        return self.out.read_text(), self.err.read_text()


def trials_of(folder, name=NAME):
    return Study.open(folder / "results", name).standing() if (folder / "results" / name / "study.db").exists() else []


def essence(trials):
    return [(trial.params, trial.state, outcome(trial.curve)) for trial in trials]


def mlflow_runs(folder, name=NAME, uri=None):
    """The client, the parent run, and the children by trial."""
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{folder}/results/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    return client, parent, sorted(children, key=lambda run: int(run.data.tags["squadtune.trial"]))


def check_mirror(folder, name=NAME, uri=None):
    """MLflow has exactly one run a trial, which agrees with the study, with no step twice and nothing running."""
    client, parent, children = mlflow_runs(folder, name, uri)
    assert "RUNNING" not in {run.info.status for run in (parent, *children)}
    for trial, run in zip(trials_of(folder, name), children, strict=True):
        assert run.data.tags["state"] == trial.state
        logged = {key: client.get_metric_history(run.info.run_id, key) for key in run.data.metrics}
        assert all(max(Counter(metric.step for metric in history).values()) == 1 for history in logged.values())
        assert sorted((m.step, round(m.value, 2)) for m in logged.get("dev_f1", [])) == [
            (p.step, round(p.dev["f1"], 2)) for p in trial.curve
        ]
        if trial.best:
            assert round(run.data.metrics["confirm_f1" if trial.confirms else "f1"], 2) == round(
                trial.best.dev["f1"], 2
            )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def mlflow_server(folder, port):
    from squadtune.tracking.store import ENVIRONMENT

    options = "--port", port, "--workers", "1", "--backend-store-uri", f"sqlite:///{folder}/server.db"
    with Launch(folder, "mlflow", "server", *options, script="-m", **ENVIRONMENT) as server:
        wait_for(lambda: is_listening(port))
        yield server
