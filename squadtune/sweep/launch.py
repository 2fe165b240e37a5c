"""One launch of a sweep, from its plan to its result. A resumed sweep takes the same path as a new one."""

import logging
from contextlib import ExitStack, suppress

from squadtune.errors import SweepError
from squadtune.report.leaderboard import leaderboard_rows
from squadtune.search.backup import copy_files_home, copy_study, lease_for, leave_storage
from squadtune.search.budget import format_dollars, format_duration
from squadtune.search.conclusion import Conclusion, conclude
from squadtune.search.retention import prune_checkpoints
from squadtune.search.study import Study, sole_driver
from squadtune.search.sweep_files import SweepFiles, refuse_foreign_folder
from squadtune.storage.lease import Lease
from squadtune.sweep.driver import Driver
from squadtune.sweep.executors.base import Executor
from squadtune.sweep.observer import Observer
from squadtune.sweep.plan import Plan
from squadtune.sweep.provenance import record_launch
from squadtune.sweep.publishing import refuse_foreign_refit, save_model, save_report
from squadtune.sweep.refit import refit_winner
from squadtune.sweep.result import Result
from squadtune.sweep.resume import open_study, save_pool
from squadtune.sweep.sync_process import SyncProcess
from squadtune.sweep.trials import run_trials
from squadtune.sweep.winner_test import run_test

logger = logging.getLogger(__name__)

_SECONDS_FOR_MLFLOW_WHEN_STOPPED = 2


def _save_winner(files: SweepFiles) -> Conclusion:
    conclusion = conclude(files)
    if save_model(files, conclusion):
        return conclusion
    if conclusion.winner:
        raise SweepError(f"The trials' weights in {files.study.folder} are missing or damaged, so there is no model.")
    if stop := files.study.progress.stop_request:
        raise SweepError(f"{stop.by} stopped the sweep before any trial had a score. Run it again to go on.")
    first = files.study.searched[0]
    raise SweepError(
        f"No trial gave a model. Trial {first.number} {first.state}: {first.reason}\n{first.traceback}".rstrip()
    )


def _lacks_test_score(plan: Plan, conclusion: Conclusion) -> bool:
    return plan.test is not None and not (conclusion.test and conclusion.test.fingerprint == plan.test.fingerprint)


def _say_why_cut_short(driver: Driver) -> None:
    progress = driver.record.progress
    if stop := progress.stop_request:
        logger.warning(f"{stop.by} stopped the sweep. Run the same command again to go on.")
    elif not driver.is_cut_short():
        return
    elif driver.budget.is_out_of_money:
        logger.warning(f"The money ran out after {format_dollars(progress.dollars)}. Raise --cost to go on.")
    else:
        logger.warning(f"The time ran out after {format_duration(progress.seconds)}. Raise --time to go on.")


def _complete(plan: Plan, files: SweepFiles, executor: Executor, observer: Observer) -> Conclusion:
    """Runs whatever the budget still allows, and saves the winner."""
    study = files.study
    driver = run_trials(plan, files, executor, observer)
    _say_why_cut_short(driver)
    if plan.remote:
        copy_files_home(study, plan.remote)
        files.brought_home = True
        prune_checkpoints(study, files.store)
    conclusion = _save_winner(files)
    winner = conclusion.winner
    assert winner
    if _lacks_test_score(plan, conclusion) and not study.progress.stop_request:
        run_test(plan, files, winner, executor)
        conclusion = conclude(files)
    if plan.refit and not study.progress.stop_request:
        refit_winner(plan, files, winner, executor, observer)
    return conclusion


def _record_outcome(study: Study, outcome: str) -> None:
    """A request to stop has been met by now, and must not end the next launch too."""
    was_stopped = study.progress.stop_request
    study.take_in_requests()
    others = [each for each in study.progress.requests if not each.stops_the_sweep]
    stopped_by = was_stopped.by if was_stopped else ""
    study.save_progress(outcome="stopped" if was_stopped else outcome, stopped_by=stopped_by, requests=others)


def _drive(plan: Plan, files: SweepFiles, lease: Lease | None, executor: Executor, observer: Observer) -> Result:
    """Completes the sweep, and puts on record how that went."""
    study = files.study
    try:
        conclusion = _complete(plan, files, executor, observer)
    except SweepError:
        with suppress(Exception):  # The storage may be what failed.
            _record_outcome(study, "failed")
        raise
    _record_outcome(study, "finished")
    if plan.remote and lease:
        copy_study(study, plan.remote, lease)
        leave_storage(study)
    observer.on_concluded(files, conclusion)
    winner = conclusion.winner
    assert winner
    report = save_report(files, conclusion)
    refit = files.refit if plan.refit and not study.progress.stopped_by else None
    return Result(winner.params, winner.score, conclusion.text, files.model, refit, report, leaderboard_rows(study))


def launch(plan: Plan, executor: Executor, observer: Observer) -> Result:
    refuse_foreign_folder(plan.folder)
    sync = None
    try:
        with ExitStack() as held:
            held.enter_context(sole_driver(plan.folder))
            lease = held.enter_context(lease_for(plan.remote, plan.folder)) if plan.remote else None
            held.callback(executor.close)  # No worker may outlive the right to write.
            files = open_study(plan, lease)
            held.callback(files.study.close)
            plan = plan.continuing(files.study)
            save_pool(plan, files)
            if plan.refit:
                refuse_foreign_refit(files)
            for line in plan.lines():
                logger.info(line)
            record_launch(files.study, plan.options.argv)
            sync = SyncProcess(plan.folder, plan.options.tracking_uri)
            result = _drive(plan, files, lease, executor, observer)
    except BaseException as error:
        if sync:
            sync.finish(None if isinstance(error, SweepError) else _SECONDS_FOR_MLFLOW_WHEN_STOPPED)
        raise
    sync.finish(None)
    return result
