"""The driver's side of --test, which runs on a worker since a cluster's head has no GPU."""

import logging
from dataclasses import replace

from squadtune.errors import SweepError
from squadtune.evaluation.objective import F1
from squadtune.search.budget import Budget
from squadtune.search.records import Record, State, TestScore, Trial
from squadtune.search.sweep_files import SweepFiles
from squadtune.settings import InputKind
from squadtune.storage.trial_folder import TrialFolder
from squadtune.sweep.driver import Driver
from squadtune.sweep.executors.base import Executor
from squadtune.sweep.executors.local import LocalExecutor
from squadtune.sweep.messages import Assignment, WorkerReport
from squadtune.sweep.plan import Plan
from squadtune.sweep.trials import workload_of

logger = logging.getLogger(__name__)


class _TestDriver(Driver):
    """It has one piece of work, which changes no trial."""

    def __init__(self, record: Record, budget: Budget, winner: Trial) -> None:
        super().__init__(record, [], budget)
        self.score: TestScore | None = None
        self._winner = winner
        self._is_on_a_worker = False

    @property
    def running(self) -> int:
        return int(self._is_on_a_worker)

    def count_ready(self) -> int:
        return int(not (self._is_on_a_worker or self.score or self.record.progress.stop_request))

    def start_next(self, *, wait: bool = True) -> Assignment | None:
        if not self.count_ready():
            return None
        self._is_on_a_worker = True
        return Assignment(self._winner, [], self.seconds_left, is_test=True)

    def on_result(self, number: int, report: WorkerReport) -> bool:
        self._raise_or_warn(report)
        if report.status in ("failed", "diverged"):
            self._end_unreported(number, "failed", f"{report.reason}\n{report.traceback}".rstrip())
        if report.test:
            logger.info(f"Scored on {report.device}.")
        self.score = report.test
        self._is_on_a_worker = report.test is None
        return self._is_on_a_worker

    def _end_unreported(self, number: int, state: State, reason: str) -> None:
        self._is_on_a_worker = False
        if state == "failed":
            raise SweepError(f"The model is saved, but scoring it on --test failed: {reason}")


def run_test(plan: Plan, files: SweepFiles, winner: Trial, executor: Executor) -> None:
    """Puts the score on record, unless a user stops the sweep first."""
    test = plan.test
    assert test and winner.best
    logger.info(f"Scoring the winner, and nothing else, on the {len(test):,} test questions.")
    folder = TrialFolder(plan.remote or files.store, winner.number)
    if folder.load("weights", winner.best.step) is None and (weights := files.weights(winner)):
        folder.save("weights", winner.best.step, weights)  # model/ held the only copy.
    kind = InputKind.of(winner.settings)
    corpus = plan.corpora[kind]
    encoded = corpus.lexicon.encode(test, cache=False)
    only_test = replace(corpus, train=encoded, dev=encoded, pool=None, folds=None)
    plan = replace(plan, corpora={kind: only_test}, resources=plan.resources.for_one_trial())

    budget = Budget(files.study, gpus_per_trial=plan.resources.gpus_per_trial)
    driver = _TestDriver(files.study, budget, winner)
    if not plan.resources.on_cluster:  # This machine is the worker, and starting Ray again would only take time.
        executor = LocalExecutor()
    executor.run(driver, workload_of(plan, files))
    executor.close()
    budget.save()
    if driver.score:
        files.study.save_progress(test=driver.score)
        if note := F1.abstaining_note(F1.of(driver.score.scores), test.references):
            logger.warning(f"On the test questions, {note}")
