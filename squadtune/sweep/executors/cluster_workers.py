"""The workers that a cluster has really given a sweep, and what to say and do while it gives none."""

import logging
import re

from squadtune.errors import SweepError
from squadtune.search.budget import Budget, format_duration
from squadtune.sweep.executors.tune_protocol import Scaling

logger = logging.getLogger(__name__)

_SECONDS_BEFORE_SAYING_WE_WAIT = 30
_SECONDS_BETWEEN_REMINDERS = 600
_SECONDS_OF_FAILED_LAUNCHES = 3600
_ADVICE = {
    "MaxSpotInstanceCountExceeded": "Raise the region's quota “All G and VT Spot Instance Requests” (L-3819A6DF).",
    "VcpuLimitExceeded": "Raise the region's quota “Running On-Demand G and VT instances” (L-DB2E81BA).",
    "InsufficientInstanceCapacity": "AWS has none to spare. Try another instance type or region, or on-demand workers.",
}


def _explained(failure: str) -> str:
    advice = [text for code, text in _ADVICE.items() if code in failure]
    return " ".join([f"The autoscaler cannot start a node. {failure.rstrip('.')}.", *advice])


class ClusterWorkers:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._up: set[str] = set()
        self._scaling: Scaling | None = None
        self._said_failures: set[str] = set()
        self._last_had_a_worker = self._last_hope = budget.clock()
        self._remind_after = _SECONDS_BEFORE_SAYING_WE_WAIT
        self._tell_budget()

    def _tell_budget(self, *, one_was_lost: bool = False) -> None:
        booting = self._scaling.booting_nodes if self._scaling else 0
        # On a shared cluster, any more are starting for someone else.
        ours = min(booting, self._budget.paid_for(max(self._budget.slots - len(self._up), 0)))
        self._budget.on_workers(len(self._up), ours, one_was_lost=one_was_lost)

    def on_up(self, worker: str, startup_seconds: float) -> None:
        before = self._budget.paid_for(len(self._up))
        self._up.add(worker)
        self._budget.charge(startup_seconds * (self._budget.paid_for(len(self._up)) - before))
        self._tell_budget()

    def on_gone(self, worker: str, *, was_lost: bool) -> None:
        if worker in self._up:
            self._up.remove(worker)
            self._tell_budget(one_was_lost=was_lost)

    def on_tick(self, scaling: Scaling | None) -> None:
        self._scaling = scaling
        self._tell_budget()
        failure = scaling.failure if scaling else ""
        kind_of_failure = re.sub(r"\S*\d\S*", "", failure)  # Each attempt names another zone or request.
        if failure and kind_of_failure not in self._said_failures:
            self._said_failures.add(kind_of_failure)
            logger.warning(_explained(failure))
        now = self._budget.clock()
        if self._up:
            self._last_had_a_worker = now
            self._remind_after = _SECONDS_BEFORE_SAYING_WE_WAIT
        if self._up or not failure:  # Waiting in line on a busy cluster is no fault.
            self._last_hope = now
        if now - self._last_hope > _SECONDS_OF_FAILED_LAUNCHES:
            waited = format_duration(now - self._last_hope)
            raise SweepError(f"No worker came up in {waited}. {_explained(failure)} Then run this again.")
        self._remind(now - self._last_had_a_worker, failure)

    def _remind(self, waited: float, failure: str) -> None:
        if waited < self._remind_after:
            return
        self._remind_after += _SECONDS_BETWEEN_REMINDERS
        if self._scaling and self._scaling.booting_nodes:
            cause = "A node is starting, which takes some minutes."
        else:
            cause = _explained(failure) if failure else "`ray status` shows what the cluster has free."
        logger.warning(f"No worker after {format_duration(waited)}, which does not count towards --time. {cause}")
