"""One trial at a time, in this process."""

from squadtune.sweep.driver import Driver
from squadtune.sweep.executors.base import Executor, Workload
from squadtune.sweep.trial_runner import TrialRunner


class LocalExecutor(Executor):
    """Without `catch_errors`, a trial's exception ends the launch, and the next one resumes that trial."""

    def __init__(self, *, catch_errors: bool = True) -> None:
        self._catch_errors = catch_errors

    def run(self, driver: Driver, workload: Workload) -> None:
        runner = TrialRunner(workload.job, workload.corpora.__getitem__)
        while assignment := driver.start_next():
            for report in runner.run(assignment, catch_errors=self._catch_errors):
                goes_on = driver.on_result(assignment.trial.number, report)
                driver.tick()
                runner.allow(driver.seconds_left)
                if not goes_on:
                    break
