"""How much more compute rival searches need to match ours, on curves replayed from SQuAD, LCBench and TaskSet.

Usage: python benchmarks/search.py CURVES_FOLDER [--quick] [--json] [--half tune]
It needs the `test` extra. search_tasks.py says what the folder holds, and docs/performance.md what the figures mean.
"""

import argparse
import itertools
import json
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each core runs a cell of the table.

import numpy as np
import optuna
from search_rivals import RIVALS, rival_results
from search_tasks import FAMILIES, PROGRESS, load_task, runs_of

from squadtune import ASHA, uniform
from squadtune.evaluation.curves import Evaluation
from squadtune.search.budget import Budget
from squadtune.search.designs import design_of
from squadtune.search.records import Record, SweepSpec
from squadtune.settings import Settings
from squadtune.sweep.driver import Driver
from squadtune.sweep.executors.replay import ReplayExecutor
from squadtune.sweep.messages import WorkerReport

WORKERS = 1, 4
OUR_BUDGET = 4  # In full trainings, summed over workers.
BUDGETS = 1, 2, 3, 4, 6, 8, 12, 16, 24
WHOLE_SWEEP_TRIALS = 48
REGRET_FLOOR = 0.02  # Keeps a lucky zero from deciding a geometric mean.


def spec_for(task, seed):
    centre = {f"x{place}": 0.5 for place in range(task.dimensions)}
    return SweepSpec(
        id="0" * 32, name="replay", created=0, space=dict.fromkeys(centre, uniform(0, 1)), grid=False,
        models={"replay": Settings(seed=seed, own=centre)}, builder="replay",
        rungs=ASHA().rungs_for(steps=7000, warmup=0, questions=10_000),
        demo=False, data="", data_fingerprint="", vectors="", input_fingerprints={}, versions={},
    )  # fmt: skip


def report_at(place, score, rungs):
    progress = PROGRESS[place]
    rung = rungs.index(progress) if progress in rungs else None
    point = Evaluation(
        step=place + 1, epoch=progress, clock=0, dev={"f1": score, "loss": 0}, score=score, threshold=None,
        train_loss=0, examples_per_second=None, rung=rung, rung_score=None if rung is None else score,
    )  # fmt: skip
    seconds = progress - PROGRESS[place - 1] if place else progress
    return WorkerReport(status="finished" if progress == 1 else "training", point=point, seconds=seconds)


def our_results(task, workers, seed, trials=10**6, budget=np.inf):
    """As `rival_results` gives them, from the product's own driver and scheduler."""
    rng = np.random.default_rng(seed)
    curves = {}
    results = []

    def reports_of(assignment):
        trial = assignment.trial
        if trial.number not in curves:
            curves[trial.number] = task.train(list(trial.params.values()), rng)
        for place in range(len(trial.curve), len(PROGRESS)):
            report = report_at(place, curves[trial.number][1][place], assignment.rungs)
            results.append((executor.clock() + report.seconds, trial.number, place, curves[trial.number]))
            yield report

    record = Record(spec_for(task, seed))
    executor = ReplayExecutor(reports_of, until=lambda: executor.clock() * workers > budget)
    schedulers = design_of(record.spec).schedulers(trials)
    executor.run(Driver(record, schedulers, Budget(record, slots=workers, clock=executor.clock)))
    return sorted(results, key=lambda result: result[0])


def regrets_at(budgets, results, task, workers):
    """Of the trial that looks best, by the true score of the training that it has had. Reads no more than it must."""
    budgets = list(budgets)
    best_seen = -np.inf
    held = task.median
    for now, number, place, (true, seen) in results:
        while budgets and now * workers > budgets[0] + 1e-9:
            budgets.pop(0)
            yield max(task.regret(held), 0)
        if seen[place] > best_seen:
            best_seen = seen[place]
            leader = number
        if number == leader:
            held = true[: place + 1].max()


def mean_log(regrets):
    return float(np.mean(np.log(np.add(regrets, REGRET_FLOOR))))


def budget_to_match(target, rival_runs):
    """Interpolated on log scales, and at most the last of BUDGETS."""
    before = None
    for budget in BUDGETS:
        reached = mean_log([next(run) for run in rival_runs])
        if reached <= target and before is None:
            return budget
        if reached <= target:
            return float(np.exp(np.interp(target, [reached, before[1]], np.log([budget, before[0]]))))
        before = budget, reached
    return BUDGETS[-1]


def compute_spent(results):
    return float(sum(PROGRESS[place] for place in {number: place for _, number, place, _ in results}.values()))


def measure_cell(arguments, family, workers):
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    pairs = runs_of(family, arguments.half)
    runs = [(load_task(arguments.curves, family, number), workers, seed) for number, seed in pairs]
    ours = [next(regrets_at([OUR_BUDGET], our_results(*run, budget=OUR_BUDGET), *run[:2])) for run in runs]
    cell = {"family": family, "workers": workers, "regret": float(np.exp(mean_log(ours)) - REGRET_FLOOR)}
    for name, rival in RIVALS.items():
        theirs = [regrets_at(BUDGETS, rival_results(rival, *run), *run[:2]) for run in runs]
        cell[name] = budget_to_match(mean_log(ours), theirs) / OUR_BUDGET
    whole = runs[: 1 if arguments.quick else 3]
    cell["spent"] = np.mean([compute_spent(our_results(*run, WHOLE_SWEEP_TRIALS)) for run in whole])
    before = partial(rival_results, RIVALS["tpe-asha"])
    cell["spent by tpe-asha"] = np.mean([compute_spent(before(*run, WHOLE_SWEEP_TRIALS)) for run in whole])
    print(f"Done: {family} with {workers} at a time", file=sys.stderr, flush=True)
    return cell


def speed_ups(cells):
    return {name: float(np.exp(np.mean([np.log(cell[name]) for cell in cells]))) for name in RIVALS}


def main(arguments):
    with ProcessPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
        families, workers = zip(*itertools.product(FAMILIES[::-1], WORKERS[::-1]), strict=True)
        cells = list(pool.map(partial(measure_cell, arguments), families, workers))[::-1]
    overall = speed_ups(cells)
    by_family = {family: speed_ups([cell for cell in cells if cell["family"] == family]) for family in FAMILIES}
    if arguments.json:
        print(json.dumps(overall | {"families": by_family, "cells": cells}))
        return
    print(f"{'speed-up over':16}", *(f"{name:>10}" for name in RIVALS))
    for label, found in (by_family | {"all": overall}).items():
        print(f"{label:16}", *(f"{value:10.2f}" for value in found.values()))
    spent, before = (np.mean([cell[key] for cell in cells]) for key in ("spent", "spent by tpe-asha"))
    print(f"A sweep of {WHOLE_SWEEP_TRIALS} trials takes {spent:.1f} full trainings, and with tpe-asha {before:.1f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("curves", type=Path)
    parser.add_argument(
        "--quick", action="store_true", help="measure what a whole sweep spends on one run a cell, not three"
    )
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--half", choices=("report", "tune"), default="report")
    main(parser.parse_args())
