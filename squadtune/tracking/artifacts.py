"""A sweep's report, figures and winning model, on its parent run."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mlflow import MlflowClient

from squadtune.data.cache import file_digest
from squadtune.search.conclusion import Conclusion
from squadtune.search.sweep_files import SweepFiles
from squadtune.storage.model_folder import MANIFEST
from squadtune.tracking.logged_model import log_winner, mend_models
from squadtune.tracking.store import TIMEOUT_VARIABLE

_REPORT_TAG = "mlflow.squadtune.report"
_MODEL_TAG = "mlflow.squadtune.model"
_SECONDS_FOR_AN_UPLOADS_ANSWER = 1800  # A server may first pass a large file on to its own storage.


@contextmanager
def _time_to_upload() -> Iterator[None]:
    """MLflow has one timeout for every request, and reads it anew each time."""
    usual = os.environ.get(TIMEOUT_VARIABLE)
    os.environ[TIMEOUT_VARIABLE] = str(max(int(usual or 0), _SECONDS_FOR_AN_UPLOADS_ANSWER))
    try:
        yield
    finally:
        del os.environ[TIMEOUT_VARIABLE]
        if usual is not None:
            os.environ[TIMEOUT_VARIABLE] = usual


def _log_report(client: MlflowClient, run_id: str, files: SweepFiles) -> None:
    for figure in files.own_figures():
        client.log_artifact(run_id, str(figure), "figures")
    client.log_artifact(run_id, str(files.report))


def attach(
    client: MlflowClient, run_id: str, files: SweepFiles, conclusion: Conclusion, tell: Callable[[str], None]
) -> None:
    """Uploads what has changed and shows this conclusion, and none of the user's own files."""
    winner = conclusion.winner
    assert winner
    run = client.get_run(run_id)
    if run.info.lifecycle_stage == "deleted":
        return
    tags = run.data.tags
    # A user may delete a file. If none is left, the artifacts' folder has been lost.
    are_lost = _REPORT_TAG in tags and not client.list_artifacts(run_id)
    # A model of a researcher's own is left out, as it loads only with their code.
    if not files.study.spec.builder and files.saved_manifest() == files.manifest([winner]):
        version = file_digest(files.model / MANIFEST)[:12]
        with _time_to_upload():
            if version != tags.get(_MODEL_TAG):
                log_winner(client, run, files, conclusion, version, tell)
                client.set_tag(run_id, _MODEL_TAG, version)
            elif are_lost:
                mend_models(client, run, files, version)
    if files.report_says(conclusion.text):
        version = file_digest(files.report)[:12]
        if are_lost or version != tags.get(_REPORT_TAG):
            with _time_to_upload():
                _log_report(client, run_id, files)
            client.set_tag(run_id, _REPORT_TAG, version)
