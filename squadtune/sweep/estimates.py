"""--plan: what a launch would do, and the steps, time, disk and money that it would take."""

import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np
import torch
from rich.filesize import decimal

from squadtune.devices.selection import open_device, processor_name
from squadtune.errors import UserError
from squadtune.evaluation.curves import throughput
from squadtune.search.branches import pick_point
from squadtune.search.budget import describe_spending, format_dollars, format_duration
from squadtune.search.designs import design_of
from squadtune.search.records import Record, Trial
from squadtune.search.retention import MODELS_KEPT
from squadtune.search.space import Dimension
from squadtune.search.study import Study, sweep_names
from squadtune.search.sweep_files import refuse_foreign_folder
from squadtune.settings import InputKind, Settings, Value
from squadtune.sweep.driver import Driver
from squadtune.sweep.plan import Plan
from squadtune.sweep.resume import existing_study
from squadtune.sweep.trials import make_driver
from squadtune.training.timing import TrialTiming, time_trial
from squadtune.training.trainer import structure_of

_POINTS_TIMED = 4
_SECONDS_AROUND_A_LAUNCH = 12.0  # To start Ray and its workers, and to write the report.
_SECONDS_AROUND_AN_EVALUATION = 0.02  # To put it on record.
_SECONDS_A_PROPOSAL = 0.25


@dataclass(frozen=True)
class _Pace:
    full_trial: float
    rung_evaluation: float
    basis: str
    is_upper_bound: bool = False


def _typical_models(plan: Plan) -> list[Settings]:
    """A grid's variants, or points from all over a search's space, as many as differ in their cost."""
    spec = plan.spec
    if not spec.space:
        return list(spec.models.values())
    rng = np.random.default_rng(0)
    orders = {name: rng.permutation(_POINTS_TIMED) for name in spec.dimensions}
    models = []
    for place in range(_POINTS_TIMED):

        def pick(name: str, values: Dimension, branch: str, place: int = place) -> Value:
            return values.at((orders[name][place] + 0.5) / _POINTS_TIMED)

        models.append(design_of(spec).settings_for(pick_point(spec.space, pick)))
    distinct = {repr((structure_of(model), model.epochs, model.eval_every)): model for model in models}
    return list(distinct.values())


def _earlier_trials(plan: Plan, model: Settings) -> Iterator[tuple[str, Trial]]:
    """Those of any sweep here that did this model's steps on this data, on the workers' kind of device."""
    results = plan.folder.parent
    for name in sweep_names(results):
        with suppress(UserError), closing(Study.open(results, name)) as study:
            if (study.spec.data_fingerprint, study.spec.builder) != (plan.spec.data_fingerprint, plan.spec.builder):
                continue
            for trial in study.searched:
                on_our_device = trial.device.startswith("CPU") == (plan.resources.device == "cpu")
                if throughput(trial.curve) and on_our_device and structure_of(trial.settings) == structure_of(model):
                    yield name, trial


def _pace(plan: Plan, models: Sequence[Settings], timings: Sequence[TrialTiming], device: torch.device) -> _Pace:
    full_trial = statistics.fmean(each.seconds + each.evaluations * _SECONDS_AROUND_AN_EVALUATION for each in timings)
    # A rung also reads the dev set with the weights before averaging.
    rung_evaluation = _SECONDS_AROUND_AN_EVALUATION + statistics.fmean(
        timing.evaluation_seconds * (2 if model.ema else 1) + timing.saving_seconds
        for model, timing in zip(models, timings, strict=True)
    )
    timed_here = f"a few steps and an evaluation timed on this machine's {processor_name(device)}"
    if not plan.resources.on_cluster:
        return _Pace(full_trial, rung_evaluation, timed_here)
    for model, timing in zip(models, timings, strict=True):
        for name, trial in _earlier_trials(plan, model):
            scale = model.rows_per_step / timing.step_seconds / (throughput(trial.curve) or math.inf)
            basis = f"the speed of trial {trial.number} of {name}, which ran on {trial.device}"
            return _Pace(full_trial * scale, rung_evaluation * scale, basis)
    if device.type == plan.resources.device:
        return _Pace(full_trial, rung_evaluation, f"{timed_here}; the workers' may differ")
    basis = f"{timed_here}. The workers' GPUs will be far faster: after a short launch, --plan uses their speed"
    return _Pace(full_trial, rung_evaluation, basis, is_upper_bound=True)


def _disk_line(plan: Plan, timings: Sequence[TrialTiming], workers: int) -> str:
    spec = plan.spec
    weights = statistics.fmean(each.weights_bytes for each in timings)
    checkpoint = statistics.fmean(each.checkpoint_bytes for each in timings)
    lexicons = [corpus.lexicon for corpus in plan.corpora.values()]
    vectors = sum(lexicon.vectors.stat().st_size for lexicon in lexicons if lexicon.vectors)
    frozen = [lexicon.encoder.weights for lexicon in lexicons if lexicon.encoder and lexicon.vector_size]
    inputs = vectors + sum(array.nbytes for arrays in frozen for array in arrays.values())
    dev = next(iter(plan.corpora.values())).dev.examples
    answers = 8 * len(dev) * plan.trials

    compared = plan.confirm + 1 if plan.confirm else len(spec.models) - 1
    kept = min(plan.trials, MODELS_KEPT) + compared + 2 * plan.refit
    published = 2 * weights + inputs  # model/, and MLflow's copy of it.
    at_the_end = inputs + dev.table.nbytes + answers + kept * weights + published
    paused = min(spec.scheduler.max_paused, plan.trials) if spec.scheduler and spec.rungs else 0
    unfinished = workers * (2 * checkpoint + weights) + paused * (checkpoint + weights)
    return f"Disk: about {decimal(round(at_the_end))} at the end, and up to {decimal(round(at_the_end + unfinished))}"


def _estimate_lines(plan: Plan, driver: Driver) -> Iterator[str]:
    resources = plan.resources
    record = driver.record
    budget = driver.budget
    if resources.on_cluster:
        budget.workers = min(resources.room or record.progress.workers or resources.slots, resources.slots)
    device = open_device("cuda" if resources.device == "cuda" and torch.cuda.is_available() else "cpu")
    models = _typical_models(plan)
    timings = [
        time_trial(plan.corpora[InputKind.of(model)], model, plan.builder, device, resources.threads)
        for model in models
    ]
    if budget.full_trial_seconds() < math.inf:
        pace = _Pace(budget.full_trial_seconds(), 0.0, "this sweep's finished trials")
    else:
        pace = _pace(plan, models, timings, device)

    full_trials = sum(scheduler.work_to_go(record).full_trials for scheduler in driver.schedulers) + plan.refit
    steps = statistics.fmean(timing.steps for timing in timings)
    full_trial = f"{steps:,.0f} in a full trial, which takes {format_duration(pace.full_trial)}"
    yield f"Steps: {full_trial}; about {full_trials * steps:,.0f} to go"

    paid_for = budget.paid_for(budget.workers)
    proposing = _SECONDS_A_PROPOSAL * driver.count_unstarted() if plan.spec.space else 0
    needed = budget.to_go(driver.schedulers, pace.full_trial, pace.rung_evaluation) + proposing
    needed += _SECONDS_AROUND_A_LAUNCH
    allowed = max(budget.left_with(paid_for), 0)
    seconds = min(needed, allowed)
    refit = pace.full_trial if plan.refit else 0
    roughly = "at most" if pace.is_upper_bound or allowed < needed else "about"
    workers = "1 worker" if budget.workers == 1 else f"{budget.workers} workers"
    if resources.on_cluster and not (resources.room or record.progress.workers):
        workers += ", if the cluster gives that many"
    cut_short = f"; all the trials would take {format_duration(needed)}" if allowed < needed else ""
    yield f"Time: {roughly} {format_duration(seconds + refit)} to go, with {workers}{cut_short}"
    if price := record.progress.price:
        dollars = (seconds * paid_for + refit) * price / 3600
        yield f"Cost: {roughly} {format_dollars(dollars)} to go, at ${price:g} a worker an hour"
    yield _disk_line(plan, timings, budget.workers)
    yield f"These rest on {pace.basis}."


def describe_plan(plan: Plan) -> Iterator[str]:
    """It writes nothing, and asks a cluster for no worker."""
    refuse_foreign_folder(plan.folder)
    record = Record(plan.spec)
    if study := existing_study(plan):
        plan = plan.continuing(study)
        record = Record(study.spec, study.standing())
        record.progress = study.progress
    record.save_progress(**plan.progress_changes(record))
    yield f"Data: {plan.spec.data}"
    yield f"Device: {plan.resources.device}"
    yield from plan.lines()
    if spent := describe_spending(record.progress):
        yield f"Spent: {spent}"
    driver = make_driver(plan, record)
    if driver.count_left() or plan.refit:
        yield from _estimate_lines(plan, driver)
    else:
        yield "Time: none, since every trial is done"
