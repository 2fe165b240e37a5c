"""--refit: the winner's settings, trained on train and dev together, as a second model beside model/."""

from squadtune.errors import SweepError
from squadtune.search.records import UNTOUCHED, Trial
from squadtune.search.sweep_files import SweepFiles
from squadtune.sweep.executors.base import Executor
from squadtune.sweep.observer import Observer
from squadtune.sweep.plan import Plan
from squadtune.sweep.publishing import save_refit
from squadtune.sweep.trials import run_refit


def refit_winner(plan: Plan, files: SweepFiles, winner: Trial, executor: Executor, observer: Observer) -> None:
    run = winner if winner.confirms == UNTOUCHED else run_refit(plan, files, winner, executor, observer)
    if run is None or files.study.progress.stop_request:
        return
    if plan.remote:
        plan.remote.copy_missing(f"trials/{run.number}", files.store)
    if not save_refit(files, winner):
        cause = "has lost its weights" if run.state == "complete" else f"{run.state}: {run.reason}"
        raise SweepError(f"The refit {cause}. The winner is in {files.model}.")
