"""Budgets in time and money, with the workers that a cluster really gives."""

import pytest
from optuna.samplers import RandomSampler
from search.studies import driver_of, point, quality, spec

from squadtune.errors import SweepError
from squadtune.search.budget import Budget
from squadtune.search.records import Record
from squadtune.sweep.executors.cluster_workers import ClusterWorkers
from squadtune.sweep.executors.replay import ReplayExecutor
from squadtune.sweep.executors.tune_protocol import Scaling
from squadtune.sweep.messages import WorkerReport

A_DOLLAR_A_SECOND = 3600


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def cluster(price=A_DOLLAR_A_SECOND, **options):
    record = Record(spec())
    record.save_progress(price=price)
    clock = Clock()
    budget = Budget(record, slots=12, clock=clock, **options)
    return record, clock, budget, ClusterWorkers(budget)


def test_the_clock_waits_for_a_worker_and_the_bill_counts_all_that_is_held():
    record, clock, budget, workers = cluster(seconds=100, dollars=1000)
    clock.now += 500
    workers.on_tick(Scaling(booting_nodes=2))
    clock.now += 50
    workers.on_tick(Scaling())
    workers.on_up("a", startup_seconds=3)
    workers.on_up("b", startup_seconds=3)
    clock.now += 10
    workers.on_gone("a", was_lost=False)
    clock.now += 10
    budget.save()
    assert (record.progress.seconds, record.progress.dollars) == (20, 2 * 50 + 2 * 3 + 2 * 10 + 10)
    assert budget.workers == 2 and budget.left == 80
    workers.on_gone("b", was_lost=True)
    clock.now += 1000
    assert budget.left == 80

    later = Budget(record, slots=4, clock=clock, dollars=176)
    assert later.left == (176 - 136) / 4 and later.is_out_of_money


def test_trials_that_share_a_gpu_pay_for_it_once():
    record, clock, budget, workers = cluster(gpus_per_trial=0.3333)
    for name in "abcd":
        workers.on_up(name, 0)
    clock.now += 10
    budget.save()
    assert record.progress.dollars == 20


@pytest.mark.parametrize("limit", [{"seconds": 120}, {"dollars": 480}])
def test_room_is_kept_for_confirming_on_the_four_workers_that_came_of_twelve(limit):
    def reports_of(assignment):
        is_late = assignment.seconds_left < 10
        yield WorkerReport(
            status="out of time" if is_late else "finished",
            point=None if is_late else point(1, quality(assignment.trial.params)),
            seconds=min(assignment.seconds_left, 10),
        )

    record = Record(spec(rungs=()))
    record.save_progress(confirm=2, price=A_DOLLAR_A_SECOND)
    executor = ReplayExecutor(reports_of)
    driver = driver_of(record, 1000, sampler=RandomSampler(0), slots=12, clock=executor.clock, **limit)
    driver.budget.on_workers(4)
    executor.run(driver)
    driver.budget.save()
    confirming = [trial for trial in record.trials if trial.confirms]
    assert len(confirming) >= 9 and {trial.state for trial in confirming} == {"complete"}
    assert 400 <= record.progress.dollars <= 480


def test_a_lack_of_quota_is_named_and_ends_the_wait_after_an_hour(caplog):
    _, clock, _, workers = cluster()
    clock.now += 7200
    workers.on_tick(Scaling())
    assert "starting" not in caplog.text and "ray status" in caplog.text
    refused = Scaling(failure="a10g: An error occurred (MaxSpotInstanceCountExceeded) in us-west-2a")
    workers.on_tick(refused)
    assert "All G and VT Spot Instance Requests" in caplog.text
    clock.now += 3601
    with pytest.raises(SweepError, match=r"No worker came up in 1h00m.*MaxSpotInstanceCountExceeded"):
        workers.on_tick(refused)
