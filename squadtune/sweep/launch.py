"""One launch of a sweep, from its plan to its result. A resumed sweep takes the same path as a new one."""

import argparse
import math
import shlex
import signal
from pathlib import Path

from squadtune.errors import SweepError, redact
from squadtune.files import remove_drafts
from squadtune.report.leaderboard import leaderboard_view
from squadtune.search.history import inherited, refuse_changes
from squadtune.search.records import Trial, ranked
from squadtune.search.search import Search
from squadtune.search.study import FILE, Study, sole_driver
from squadtune.sweep.budget import Budget
from squadtune.sweep.definition import Sweep
from squadtune.sweep.display import Display, seconds_to_go
from squadtune.sweep.keeping import Keeper
from squadtune.sweep.plan import Plan, make_plan
from squadtune.sweep.private_ray import private_ray
from squadtune.terminal import duration, results, say
from squadtune.tracking.follower import Follower

_SECONDS_FOR_MLFLOW, _SECONDS_FOR_MLFLOW_WHEN_STOPPED = 60, 2


def _existing_study(plan: Plan) -> Study | None:
    if not (plan.folder / FILE).exists():
        return None
    study = Study.open(plan.folder.parent, plan.folder.name)
    refuse_changes(study.header, plan.header)
    return study


def _new_study(plan: Plan, keeper: Keeper, source_name: str | None) -> Study:
    if source_name is None:
        return Study.create(plan.folder, plan.header)
    source = Study.open(plan.folder.parent, source_name)
    history = inherited(source.header, source.trials, plan.header)
    for number, trial in history.items():
        keeper.adopt(Keeper(source.folder), source.trials[number], trial)
    say(f"{len(history)} of the {len(source.trials)} trials of {source_name} apply here, and are kept.")
    return Study.create(plan.folder, plan.header, list(history.values()))


def _print_plan(plan: Plan) -> None:
    print(f"Data: {plan.header.data}", f"Device: {plan.resources.device}", *plan.lines(), sep="\n")
    study = _existing_study(plan)
    left = seconds_to_go(Search(study, plan.trials), plan.resources.slots) if study else math.inf
    allowed = max(plan.seconds - (study.progress.seconds if study else 0), 0)
    if min(left, allowed) == math.inf:
        print("Time: not known until a trial has finished")
    else:
        print(f"Time: {'about' if left < allowed else 'at most'} {duration(min(left, allowed))} to go")


def _run_trials(sweep: Sweep, plan: Plan, search: Search, keeper: Keeper, stall: float) -> None:
    budget = Budget(search.study, plan.seconds)
    search.study.save_progress(outcome="unfinished")
    with private_ray(plan.resources) as scratch, Display(search, budget, plan.resources.slots) as display:
        _interrupt_on_sigterm()  # Ray has just put in a handler of its own.
        import ray

        from squadtune.sweep.driver import Driver, run_on_tune
        from squadtune.sweep.worker import Job

        corpora = {kind: ray.put(corpus) for kind, corpus in plan.corpora.items()}
        rungs, resources = search.study.header.rungs, plan.resources
        job = Job(corpora, sweep.model, rungs, resources.device, resources.threads, str(Path.home()))
        run_on_tune(Driver(search, keeper, budget, display, stall), job, resources, scratch)
    search.study.save_progress(seconds=budget.seconds_used)


def _finish(sweep: Sweep, plan: Plan, study: Study, keeper: Keeper, stall: float) -> Trial:
    """Runs whatever the budget still allows, and saves the winner."""
    search = Search(study, plan.trials)
    search.reopen()
    keeper.tidy(study.trials)
    if search.waiting and (study.progress.seconds < plan.seconds or not any(trial.best for trial in study.trials)):
        if done := sum(not trial.unfinished for trial in study.trials):
            say(f"Continuing: {done} trials are done, and {search.waiting} are to go.")
        _run_trials(sweep, plan, search, keeper, stall)
    if winner := keeper.save_winner(plan.folder / "model", study.header, study.trials, plan.corpora):
        return winner
    first = study.trials[0]
    cause = "The saved weights are missing or damaged." if any(t.best for t in study.trials) else first.reason
    raise SweepError(f"No trial gave a model. Trial 0 {first.state}: {cause}\n{first.traceback}".rstrip())


def _print_result(plan: Plan, study: Study, winner: Trial) -> None:
    results.print(leaderboard_view(study.header, study.trials))
    leader = ranked(study.trials)[0]
    assert leader.best
    print(f"\nBest: trial {leader.number}, F1 {leader.best.dev['f1']:.2f}, EM {leader.best.dev['exact']:.2f}")
    settings = (
        f"{name}={f'{value:.4g}' if isinstance(value, float) else value}" for name, value in leader.params.items()
    )
    print("Settings:", *settings)
    instead = "" if winner is leader else f" (of trial {winner.number}: better trials' weights are not here)"
    print(f"Model: {plan.folder / 'model'}{instead}", flush=True)
    if Search(study, plan.trials).waiting:
        say(f"The time ran out after {duration(study.progress.seconds)}. Raise --time to go on.")


def _interrupt_on_sigterm() -> None:
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)


def launch(sweep: Sweep, arguments: argparse.Namespace) -> None:
    _interrupt_on_sigterm()
    plan = make_plan(sweep, arguments)
    if arguments.plan:
        return _print_plan(plan)
    keeper, uri, follower = Keeper(plan.folder), arguments.tracking_uri, None
    try:
        with sole_driver(plan.folder):
            remove_drafts(plan.folder)
            study = _existing_study(plan) or _new_study(plan, keeper, arguments.source_sweep)
            say("\n".join(plan.lines()))
            follower = Follower(plan.folder, uri)
            try:
                winner = _finish(sweep, plan, study, keeper, arguments.stall)
            except SweepError:
                study.save_progress(outcome="failed")
                raise
            study.save_progress(outcome="finished")
    except BaseException as error:
        if follower:
            follower.finish(_SECONDS_FOR_MLFLOW if isinstance(error, SweepError) else _SECONDS_FOR_MLFLOW_WHEN_STOPPED)
        raise
    _print_result(plan, study, winner)
    elsewhere = [] if arguments.results == Path("results") else ["--results", str(arguments.results)]
    print("MLflow:", redact(uri) if uri else shlex.join(["squadtune", "ui", plan.folder.name, *elsewhere]), flush=True)
    if not follower.finish(_SECONDS_FOR_MLFLOW):
        say("MLflow has not caught up. It will when you run this command again.")
