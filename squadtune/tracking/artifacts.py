"""A sweep's report, figures and winning model, on its parent run."""

from importlib.metadata import requires
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.models import Model

from squadtune.data.cache import file_digest
from squadtune.search.study import Study


def _log_model(client: MlflowClient, run_id: str, folder: Path) -> None:
    mlflow.set_tracking_uri(client.tracking_uri)
    mlflow.set_experiment(experiment_id=client.get_run(run_id).info.experiment_id)
    # squadtune itself is left out: under that name, PyPI would give a stranger's package or none.
    needs = [need for need in requires("squadtune") or () if "extra ==" not in need]
    loading = {"loader_module": "squadtune.export.pyfunc", "data_path": str(folder), "pip_requirements": needs}
    Model.log(None, mlflow.pyfunc, name="model", run_id=run_id, **loading)


def _log_report(client: MlflowClient, run_id: str, folder: Path) -> None:
    client.log_artifact(run_id, str(folder / "report.html"))
    client.log_artifacts(run_id, str(folder / "figures"), "figures")


def attach(client: MlflowClient, run_id: str, study: Study) -> None:
    """Uploads only what has changed. A model of a researcher's own is left out, as it loads only with their code."""
    tags, folder = client.get_run(run_id).data.tags, study.folder
    parts = {"report": (folder / "report.html", _log_report, folder)}
    if not study.header.builder:
        parts["model"] = folder / "model" / "squadtune.json", _log_model, folder / "model"
    for name, (telltale, log, source) in parts.items():
        if telltale.exists() and (version := file_digest(telltale)[:12]) != tags.get(f"squadtune.{name}"):
            log(client, run_id, source)
            client.set_tag(run_id, f"squadtune.{name}", version)
