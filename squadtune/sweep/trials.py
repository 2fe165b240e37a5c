"""Running all the trials that a plan's budget still allows."""

from dataclasses import replace

from squadtune.search.budget import Budget
from squadtune.search.designs import design_of
from squadtune.search.records import Record, Trial
from squadtune.search.retention import prune_checkpoints
from squadtune.search.schedulers.single import refit_scheduler
from squadtune.search.sweep_files import SweepFiles
from squadtune.storage.store import Store
from squadtune.sweep.driver import Driver
from squadtune.sweep.executors.base import Executor, Workload
from squadtune.sweep.observer import Observer
from squadtune.sweep.plan import Plan
from squadtune.sweep.trial_runner import Job
from squadtune.training.compiling import STEPS_THAT_REPAY_A_WORKER


class _FileKeeper(Observer):
    """Frees the space of trials as they end, and brings their answers home from the storage."""

    def __init__(self, files: SweepFiles, store: Store) -> None:
        self._files = files
        self._store = store

    def on_trial_ended(self, trial: Trial) -> None:
        prune_checkpoints(self._files.study, self._store, trial)
        self._store.copy_missing(f"answers/{trial.number}", self._files.store)


def make_driver(plan: Plan, record: Record, *observers: Observer) -> Driver:
    resources = plan.resources
    budget = Budget(
        record, plan.seconds, resources.slots, dollars=plan.dollars, gpus_per_trial=resources.gpus_per_trial
    )
    return Driver(record, design_of(record.spec).schedulers(plan.trials, plan.first, plan.sampler), budget, observers)


def workload_of(plan: Plan, files: SweepFiles, compile_from: int = STEPS_THAT_REPAY_A_WORKER) -> Workload:
    job = Job(
        plan.builder, plan.objective, plan.resources.device, compile_from, plan.remote or files.store, files.marker
    )
    return Workload(job, plan.corpora, plan.resources, plan.options.stall)


def _execute(
    plan: Plan, files: SweepFiles, driver: Driver, executor: Executor, observer: Observer, compile_from: int
) -> None:
    study = files.study
    store = plan.remote or files.store
    if plan.resources.on_cluster:
        driver.budget.on_workers(0)
    driver.requeue()
    prune_checkpoints(study, store)
    if driver.count_ready():
        study.save_progress(outcome="unfinished")
        observer.on_trials_begin(driver)
        try:
            executor.run(driver, workload_of(plan, files, compile_from))
        finally:
            observer.on_trials_end()
        driver.budget.save()
    executor.close()
    driver.finish()


def run_trials(
    plan: Plan, files: SweepFiles, executor: Executor, observer: Observer, compile_from: int = STEPS_THAT_REPAY_A_WORKER
) -> Driver:
    """Returns the driver, which knows whether the budget ran out before the work did."""
    files.study.save_progress(**plan.progress_changes(files.study))
    driver = make_driver(plan, files.study, _FileKeeper(files, plan.remote or files.store), observer)
    _execute(plan, files, driver, executor, observer, compile_from)
    return driver


def run_refit(plan: Plan, files: SweepFiles, winner: Trial, executor: Executor, observer: Observer) -> Trial | None:
    """It comes on top of --time and --cost, as scoring and saving do."""
    scheduler = refit_scheduler(winner)
    keeper = _FileKeeper(files, plan.remote or files.store)
    budget = Budget(files.study, gpus_per_trial=plan.resources.gpus_per_trial)
    driver = Driver(files.study, [scheduler], budget, [keeper, observer])
    alone = replace(plan, resources=plan.resources.for_one_trial())
    _execute(alone, files, driver, executor, observer, STEPS_THAT_REPAY_A_WORKER)
    return scheduler.run_in(files.study)
