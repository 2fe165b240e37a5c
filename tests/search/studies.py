"""Studies whose trials are made up, so that none trains."""

import math

from squadtune import Sweep, loguniform, uniform
from squadtune.evaluation.curves import Evaluation
from squadtune.search.budget import Budget
from squadtune.search.designs import design_of
from squadtune.search.records import SweepSpec
from squadtune.sweep.driver import Driver
from squadtune.sweep.messages import WorkerReport

SPACE = {"lr": loguniform(1e-4, 1e-2), "dropout": uniform(0.05, 0.5), "l2": loguniform(1e-8, 1e-3)}


def spec(fixed=(), data="a", rungs=(0.5,), **sweep):
    sweep = Sweep("test", **sweep if "variants" in sweep else {"space": SPACE} | sweep)
    return SweepSpec(
        id="0" * 32, name="test", created=0, space=sweep.searched(dict(fixed)), grid=bool(sweep.variants),
        models=sweep.models(dict(fixed)), builder=None, demo=False, scheduler=sweep.scheduler, rungs=rungs, data=data,
        data_fingerprint=data, vectors="learned", input_fingerprints={}, versions={},
    )  # fmt: skip


def point(step, f1, rung=None):
    return Evaluation(
        step=step, epoch=step, clock=step, dev={"f1": f1, "exact": f1, "loss": 1}, score=f1, threshold=None,
        train_loss=1, examples_per_second=1, rung=rung, rung_score=None if rung is None else f1,
    )  # fmt: skip


def quality(params):
    return 80 - 10 * (math.log10(params.get("lr", 1e-3)) + 2.5) ** 2


def driver_of(study, trials, first=(), sampler=None, **budget):
    return Driver(study, design_of(study.spec).schedulers(trials, first, sampler), Budget(study, **budget))


def start(driver):
    assignment = driver.start_next()
    return assignment and assignment.trial


def tell(driver, number, evaluation, last=False, seconds=0):
    """Reports an evaluation as a worker would, and returns the trial as it then is."""
    driver.on_result(number, WorkerReport(status="finished" if last else "training", point=evaluation, seconds=seconds))
    return driver.record.trials[number]


def end(driver, number, status, reason):
    driver.on_result(number, WorkerReport(status=status, reason=reason))


def lose_worker(driver, number):
    driver.on_worker_lost(number)
    return driver.record.trials[number]


def run_one(driver, score=quality):
    """The next trial, until it pauses or ends."""
    trial = start(driver)
    if not trial.curve:
        trial = tell(driver, trial.number, point(1, score(trial.params) - 5, rung=0))
    if trial.state == "running":
        tell(driver, trial.number, point(2, score(trial.params)), last=True)


def run_all(study, trials, score=quality, **policy):
    driver = driver_of(study, trials, **policy)
    while driver.count_ready():
        run_one(driver, score)
    return study.trials
