"""Trials that train nothing: their reports come from recorded or made-up curves, on a clock of their own."""

import heapq
import itertools
from collections.abc import Callable, Iterator

from squadtune.sweep.driver import Driver
from squadtune.sweep.executors.base import Executor, Workload
from squadtune.sweep.messages import Assignment, WorkerReport


class ReplayExecutor(Executor):
    """`reports_of` gives a trial's reports from where it left off. Each takes its `seconds`.

    Give `clock` to the driver's time budget. The replay also ends once `until` holds.
    """

    def __init__(
        self, reports_of: Callable[[Assignment], Iterator[WorkerReport]], until: Callable[[], bool] = lambda: False
    ) -> None:
        self._reports_of = reports_of
        self._until = until
        self._now = 0.0

    def clock(self) -> float:
        return self._now

    def run(self, driver: Driver, workload: Workload | None = None) -> None:
        due: list[tuple[float, int, int, WorkerReport, Iterator[WorkerReport]]] = []
        order = itertools.count()  # Settles ties in time.

        def expect_next(number: int, reports: Iterator[WorkerReport]) -> None:
            report = next(reports)
            heapq.heappush(due, (self._now + report.seconds, next(order), number, report, reports))

        while not self._until():
            while len(due) < driver.budget.workers and (assignment := driver.start_next()):
                expect_next(assignment.trial.number, self._reports_of(assignment))
            if not due:
                return
            self._now, _, number, report, reports = heapq.heappop(due)
            if driver.on_result(number, report):
                expect_next(number, reports)
            driver.tick()
