"""The winner as an MLflow model, which loads and serves where squadtune is not installed."""

import re
import shutil
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import requires, version
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, Metric, Run
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from rich.filesize import decimal

from squadtune.evaluation.metrics import HEADLINES
from squadtune.search.conclusion import Conclusion
from squadtune.search.sweep_files import SweepFiles
from squadtune.storage.model_folder import copy_model
from squadtune.tracking.run_writer import milliseconds
from squadtune.tracking.runs import as_params, rounded

_NAME = "model"
_VERSION_TAG = "mlflow.squadtune.version"
_PACKAGE = Path(__file__).parent.parent
_ONLY_FOR_SWEEPS = {
    "cloudpickle", "jinja2", "markupsafe", "matplotlib", "optuna", "plotly", "pyyaml", "ray", "rich", "scikit-learn",
    "sqlalchemy",
}  # fmt: skip
_BYTES_WORTH_A_MENTION = 50_000_000
_EXAMPLE = {"question": ["Where did Ada retire?"], "context": ["Ada later settled in Oakford."]}
_SIGNATURE = ModelSignature(
    inputs=Schema([ColSpec("string", "question"), ColSpec("string", "context")]),
    outputs=Schema(
        [
            ColSpec("string", "answer"),
            ColSpec("long", "start", required=False),
            ColSpec("long", "end", required=False),
            ColSpec("double", "score"),
        ]
    ),
)


def _requirements() -> list[str]:
    """At the versions here. squadtune is in the model's code/, since PyPI would give a stranger's package or none."""
    names = (re.split(r"[^\w-]", need)[0] for need in requires("squadtune") or () if "extra ==" not in need)
    return [f"{name}=={version(name).partition('+')[0]}" for name in names if name not in _ONLY_FOR_SWEEPS]


def _upload(client: MlflowClient, model: LoggedModel, files: SweepFiles, tell: Callable[[str], None]) -> None:
    import pandas

    with tempfile.TemporaryDirectory() as scratch_name:
        scratch = Path(scratch_name)
        copy_model(files.model, scratch / "model")
        shutil.copytree(_PACKAGE, scratch / "squadtune", ignore=shutil.ignore_patterns("__pycache__"))
        mlflow.pyfunc.save_model(
            scratch / "saved",
            loader_module="squadtune.export.pyfunc",
            data_path=str(scratch / "model"),
            code_paths=[str(scratch / "squadtune")],
            mlflow_model=Model(model.artifact_location, model.source_run_id, model_id=model.model_id),
            signature=_SIGNATURE,
            input_example=pandas.DataFrame(_EXAMPLE),
            pip_requirements=_requirements(),
        )
        size = sum(path.stat().st_size for path in (scratch / "saved").rglob("*"))
        if size > _BYTES_WORTH_A_MENTION:
            tell(f"Uploading the model, {decimal(size)}, to MLflow.")
        client.log_model_artifacts(model.model_id, str(scratch / "saved"))


def _models_of(client: MlflowClient, run: Run, model_version: str) -> list[LoggedModel]:
    found = client.search_logged_models([run.info.experiment_id], f"tags.`{_VERSION_TAG}` = '{model_version}'")
    return [model for model in found if model.source_run_id == run.info.run_id]


def log_winner(
    client: MlflowClient,
    run: Run,
    files: SweepFiles,
    conclusion: Conclusion,
    model_version: str,
    tell: Callable[[str], None],
) -> None:
    """An earlier winner's model stays, since a user may have registered it. MLflow takes the latest of a name."""
    winner = conclusion.winner
    assert winner and winner.best
    run_id = run.info.run_id
    cut_short = (model for model in _models_of(client, run, model_version) if model.status != "READY")
    model = next(cut_short, None) or client.create_logged_model(
        run.info.experiment_id,
        _NAME,
        run_id,
        tags={_VERSION_TAG: model_version, "trial": str(winner.number)},
        params=as_params(winner.settings.in_effect()),
    )
    _upload(client, model, files, tell)
    now = milliseconds(time.time())
    scores = [
        Metric(f"model_{name}", rounded(name, winner.best.dev[name]), now, 0, model.model_id) for name in HEADLINES
    ]
    client.log_batch(run_id, scores)
    client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
    client.finalize_logged_model(model.model_id, "READY")


def mend_models(client: MlflowClient, run: Run, files: SweepFiles, model_version: str) -> None:
    """Puts the files of the present winner back, under the id that users know it by."""
    for model in _models_of(client, run, model_version):
        _upload(client, model, files, tell=lambda news: None)
