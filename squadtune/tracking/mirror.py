"""Brings MLflow up to date with a study, from whatever state it is in. What a user has changed there stands."""

import time
from collections.abc import Callable, Iterator

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Run, ViewType

from squadtune.search.conclusion import conclude
from squadtune.search.records import SweepSpec, Trial
from squadtune.search.study import Study
from squadtune.search.sweep_files import SweepFiles
from squadtune.tracking.artifacts import attach
from squadtune.tracking.experiments import find_experiment, link_to, open_experiment
from squadtune.tracking.run_writer import Ledger, LoggedRun, create_run, ledger_of, search_filters, write_run
from squadtune.tracking.runs import RunView, sweep_run, trial_run
from squadtune.tracking.store import LOCAL_URI, artifact_root, prepare_local_store

_PARENT = "all"
_SECONDS_BEFORE_SHOWING_A_TRIAL = 2.0


def leaderboard_path(spec: SweepSpec) -> str | None:
    """Where the local UI shows the sweep's leaderboard, once that is there. Empty if a user has deleted it."""
    experiment = find_experiment(MlflowClient(LOCAL_URI), spec)
    if experiment is None:
        return None
    return "" if experiment.lifecycle_stage == "deleted" else f"/{link_to(experiment, spec)}"


def _data_set(spec: SweepSpec) -> DatasetInput:
    data_set = Dataset(spec.data[:500], spec.data_fingerprint[:32], source_type="code", source='{"tags": {}}')
    return DatasetInput(data_set, [InputTag("mlflow.data.context", "training and dev")])


class Mirror:
    """Make a new one after any error: it learns afresh what MLflow holds, so no run is created twice."""

    def __init__(
        self, study: Study, uri: str | None, patience: float = -1, tell: Callable[[str], None] = lambda news: None
    ) -> None:
        self._study = study
        self._uri = uri
        self._tell = tell
        # Two mirrors of one sweep, as after a quick restart, would each create the missing runs.
        self._lock = FileLock(study.folder / ("mirror-remote.lock" if uri else "mirror.lock"), timeout=patience)
        self._logged: dict[str, LoggedRun] = {}
        self._synced: dict[int | None, Trial] = {}
        self._winner: int | None = None

    def __enter__(self) -> "Mirror":
        self._lock.acquire()
        try:
            self._connect()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def _connect(self) -> None:
        spec = self._study.spec
        if self._uri is None:
            prepare_local_store()
        self._client = MlflowClient(self._uri or LOCAL_URI)
        location = None if self._uri else f"{artifact_root()}/{spec.id}"
        self._experiment_id = open_experiment(self._client, spec, location).experiment_id
        # Of two runs for one trial, that which is not deleted is taken.
        for run in sorted(self._existing_runs(), key=lambda run: run.info.lifecycle_stage != "deleted"):
            if ledger := ledger_of(run):
                self._logged[ledger.key] = LoggedRun(run.info.run_id, ledger)
        parent = self._logged.get(_PARENT)
        numbers = [int(key) for key in self._logged if key.isdecimal()]
        # Runs are created in order, so any that is missing below this was deleted for good.
        self._once_created = max(parent.ledger.children if parent else 0, max(numbers, default=-1) + 1)

    def _existing_runs(self) -> Iterator[Run]:
        for ours in search_filters(self._study.spec.id):
            token = None
            while True:
                page = self._client.search_runs([self._experiment_id], ours, ViewType.ALL, page_token=token)
                yield from page
                if not (token := page.token):
                    break

    def sync(self) -> None:
        if self._client.get_experiment(self._experiment_id).lifecycle_stage == "deleted":
            return
        study = self._study
        study.refresh()
        state = study.state()
        trials = study.standing()
        files = SweepFiles(study)
        conclusion = None if state == "running" or not any(trial.best for trial in trials) else conclude(files)
        winner = conclusion.winner.number if conclusion and conclusion.winner else None
        for number in {winner, self._winner} if winner != self._winner else ():
            self._synced.pop(number, None)
        self._winner = winner

        parent_view = sweep_run(study.spec, study.progress, trials, state, conclusion)
        if not self._logged:
            self._create(_PARENT, parent_view)
        for trial in trials:
            # A trial of a second or two is written once, at its end. Runs are created in order, so later ones wait too.
            if trial.state == "running" and time.time() - trial.started < _SECONDS_BEFORE_SHOWING_A_TRIAL:
                break
            if self._synced.get(trial.number) is not trial:
                self._sync_trial(trial)
        parent = self._logged.get(_PARENT)
        if parent is None:
            return
        parent.points = 0  # Its points are replaced, not added to.
        if write_run(self._client, parent, parent_view, children=self._once_created) and conclusion:
            attach(self._client, parent.run_id, files, conclusion, self._tell if self._uri else lambda news: None)

    def _sync_trial(self, trial: Trial) -> None:
        key = str(trial.number)
        view = trial_run(self._study.spec, self._study.progress, trial, is_winner=trial.number == self._winner)
        if key not in self._logged and trial.number >= self._once_created:
            self._create(key, view)
        if key not in self._logged or write_run(self._client, self._logged[key], view):
            self._synced[trial.number] = trial

    def _create(self, key: str, view: RunView) -> None:
        spec = self._study.spec
        ledger = Ledger(sweep=spec.id, key=key)
        logged = create_run(self._client, self._experiment_id, ledger, view, self._logged.get(_PARENT))
        self._logged[key] = logged
        if key != _PARENT:
            self._once_created = int(key) + 1
        self._client.log_inputs(logged.run_id, [_data_set(spec)])
