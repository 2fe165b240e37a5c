"""ASHA's pauses and promotions, on made-up curves and a clock of their own."""

import itertools
import math
import random
import threading

import optuna
import pytest
from search.studies import driver_of, point, spec, start, tell

from squadtune import ASHA, UserError
from squadtune.search.records import Record
from squadtune.sweep.executors.replay import ReplayExecutor
from squadtune.sweep.messages import WorkerReport

RUNGS = 1 / 32, 1 / 8, 3 / 8


def one_rung(scores, trials=99, **asha):
    """Each trial's state once it has reported its score. The first trial, with 0, is left running."""
    driver = driver_of(Record(spec(scheduler=ASHA(**asha))), trials, sampler=optuna.samplers.RandomSampler(0))
    numbers = [start(driver).number for _ in range(1 + len(scores))]
    return driver, [
        tell(driver, n, point(1, score, rung=0)).state for n, score in zip(numbers, [0, *scores], strict=True)
    ]


def test_a_trial_in_the_best_third_stays_on_its_worker_and_the_rest_pause():
    assert one_rung([50, 40, 60, 55, 58])[1] == ["running", "paused", "paused", "running", "paused", "running"]


def test_when_every_trial_is_a_new_leader_still_not_much_over_a_third_go_on():
    assert 10 <= one_rung(range(1, 30))[1][1:].count("running") <= 13


def test_a_paused_trial_goes_on_before_any_new_one_once_it_is_in_the_best_third():
    driver, _ = one_rung([50])
    assert tell(driver, start(driver).number, point(1, 10, rung=0)).state == "paused"
    assert [start(driver).number for _ in range(2)] == [1, 3]


def test_a_trial_that_could_never_go_on_is_stopped_at_once_and_says_why():
    driver, states = one_rung([50, 40, 30], trials=6)
    assert states == ["running", "paused", "paused", "stopped"]
    assert "ranked 3 of 4 at epoch 1, with a rung score of 30.00" in driver.record.trials[3].reason


def test_past_the_limit_the_paused_trial_that_is_furthest_from_going_on_is_stopped():
    driver, _ = one_rung([90, 20, 30, 40], max_paused=3)
    assert [trial.state for trial in driver.record.trials] == ["running", "paused", "stopped", "paused", "paused"]


def replay(seed, trials, workers, confirm=0, seconds=math.inf, faults=0.0):
    """A full trial takes one second. Returns the record, the time taken, and the most that were paused at once."""
    rng = random.Random(seed)
    record = Record(spec(rungs=RUNGS))
    record.save_progress(confirm=confirm)
    most_paused = [0]

    def reports_of(assignment):
        trial = assignment.trial
        deadline = executor.clock() + assignment.seconds_left
        for step, (before, now) in list(enumerate(itertools.pairwise([0, *RUNGS, 1])))[len(trial.curve) :]:
            most_paused.append(sum(each.state == "paused" for each in record.trials))
            if executor.clock() + now - before > deadline:
                yield WorkerReport(status="out of time", seconds=deadline - executor.clock())
            if rng.random() < faults:
                yield WorkerReport(status="diverged", seconds=0.01)
            rung = step if now in assignment.rungs else None
            score = point(step + 1, 100 * trial.params["dropout"] + 10 * now, rung)
            yield WorkerReport(status="finished" if now == 1 else "training", point=score, seconds=now - before)

    executor = ReplayExecutor(reports_of)
    sampler = optuna.samplers.RandomSampler(seed)
    driver = driver_of(record, trials, sampler=sampler, seconds=seconds, slots=workers, clock=executor.clock)
    executor.run(driver)
    assert seconds < math.inf or not any(trial.unfinished for trial in record.trials)
    driver.finish()
    return record, executor.clock(), max(most_paused)


@pytest.mark.parametrize("seed", range(12))
def test_any_sweep_ends_with_its_best_trials_fully_trained_and_none_paused(seed):
    rng = random.Random(seed)
    trials = rng.choice([1, 2, 5, 16, 48])
    confirm = rng.choice([0, 2, 4])
    record, _, most_paused = replay(seed, trials, rng.choice([1, 3, 12]), confirm)
    assert len(record.searched) == trials and most_paused <= ASHA().max_paused
    best_first = sorted(record.searched, key=lambda trial: -trial.params["dropout"])
    assert {trial.state for trial in best_first[: max(confirm, 1)]} == {"complete"}
    assert {trial.state for trial in record.trials} <= {"complete", "stopped"}


@pytest.mark.parametrize("seed", range(6))
def test_trials_that_diverge_on_the_way_leave_none_waiting(seed):
    record, _, _ = replay(seed, 20, workers=1 + seed, faults=0.15)
    assert len(record.trials) == 20 and "diverged" in {trial.state for trial in record.trials}


@pytest.mark.parametrize(("workers", "confirm", "seconds"), [(1, 0, 5), (1, 2, 20), (4, 0, 4), (4, 2, 8)])
def test_a_time_limit_is_used_and_kept_and_leaves_none_paused(workers, confirm, seconds):
    record, used, _ = replay(0, 10_000, workers, confirm, seconds)
    assert seconds - 1.5 < used <= seconds + 1e-9 and not any(trial.state == "paused" for trial in record.trials)
    assert sum(trial.state == "complete" for trial in record.searched) > 1
    confirming = [trial.state for trial in record.trials if trial.confirms]
    assert confirming.count("complete") >= 9 if confirm else not confirming


def test_a_slow_proposal_holds_up_no_report():
    class Slow(optuna.samplers.RandomSampler):
        def before_trial(self, study, trial):
            assert may_answer.wait(60)

    may_answer = threading.Event()
    driver = driver_of(Record(spec()), 2, sampler=Slow())
    start(driver)
    assert driver.start_next(wait=False) is None
    assert tell(driver, 0, point(1, 50)).curve and driver.start_next(wait=False) is None
    may_answer.set()
    assert start(driver).number == 1


@pytest.mark.parametrize(
    ("steps", "warmup", "questions", "rungs"),
    [
        (7000, 0, 1000, RUNGS),
        (7000, 0.1, 1000, RUNGS[1:]),
        (7000, 0.5, 1000, ()),
        (600, 0, 1000, RUNGS[1:]),
        (24, 0, 1000, ()),
        (7000, 0, 25, ()),
    ],
)
def test_no_trial_is_judged_while_it_warms_up_or_on_noise(steps, warmup, questions, rungs):
    assert ASHA().rungs_for(steps, warmup, questions) == list(rungs)


@pytest.mark.parametrize("wrong", [{"rungs": (1, 3)}, {"rungs": (0.5, 0.2)}, {"rungs": 0.5}, {"reduction": 1}])
def test_wrong_settings_of_asha_are_refused(wrong):
    with pytest.raises(UserError, match=next(iter(wrong))):
        ASHA(**wrong)


def test_the_time_to_go_is_within_a_factor_of_two_once_the_first_trial_has_ended():
    record, _, _ = replay(0, trials=1, workers=1)
    _, whole, _ = replay(0, trials=48, workers=1)
    assert 0.5 < driver_of(record, 48).seconds_to_go() / (whole - 1) < 2
