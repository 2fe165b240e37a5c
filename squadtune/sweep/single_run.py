"""`squadtune train`: a sweep of one trial in this process, of which only the model is kept."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from squadtune.data.cache import digest
from squadtune.data.examples import Examples
from squadtune.errors import SweepError
from squadtune.search.records import Trial
from squadtune.search.study import sole_driver
from squadtune.search.sweep_files import SweepFiles
from squadtune.settings import InputKind
from squadtune.storage.model_folder import write_model
from squadtune.sweep.definition import SweepDefinition
from squadtune.sweep.executors.local import LocalExecutor
from squadtune.sweep.observer import Observer
from squadtune.sweep.options import RunOptions
from squadtune.sweep.plan import make_plan
from squadtune.sweep.resume import open_study
from squadtune.sweep.trials import run_trials
from squadtune.training.compiling import STEPS_THAT_REPAY_ONE_RUN


@dataclass(frozen=True)
class TrainedModel:
    folder: Path
    trial: Trial
    data: str
    dev: Examples


def _keep_model(files: SweepFiles, trial: Trial, weights: bytes) -> Path:
    models = files.study.folder.parent
    with FileLock(models / ".lock"):
        names = (models / f"{files.study.spec.name}-{number}" for number in itertools.count(1))
        target = next(path for path in names if not path.exists())
        write_model(target, files.manifest([trial]), files.lexicon(InputKind.of(trial.settings)), [weights])
    return target


def train_one(preset: str, options: RunOptions, observer: Observer) -> TrainedModel:
    """An interrupted run continues when the same one is started again. A finished one is never overwritten."""
    executor = LocalExecutor(catch_errors=False)
    plan = make_plan(SweepDefinition(preset, preset=preset, trials=1), options, executor)
    spec = plan.spec.model_copy(update={"starts_trained": False})
    identity = digest(spec.preset.flat(), spec.data_fingerprint, spec.input_fingerprints, spec.scoring)
    plan = replace(plan, spec=spec, folder=options.results / "models" / f"training-{identity}")
    with sole_driver(plan.folder, remedy="change the seed"):
        files = open_study(plan, lease=None)
        run_trials(plan, files, executor, observer, STEPS_THAT_REPAY_ONE_RUN)
        (trial,) = files.study.trials
        if trial.state == "diverged":
            files.delete()
            raise SweepError(f"Training diverged: {trial.reason}. Try a lower lr.")
        weights = files.weights(trial)
        if weights is None:
            raise SweepError(f"The best weights in {plan.folder} are damaged. Delete that folder and train again.")
        trained = TrainedModel(_keep_model(files, trial, weights), trial, plan.spec.data, files.dev)
        files.delete()
    return trained
