import pytest
from search.studies import point, spec

from squadtune.report.advice import Importance, advice
from squadtune.report.effects import Stage
from squadtune.search.records import Trial
from squadtune.settings import Settings

MIDDLE = {"lr": 1e-3, "dropout": 0.25, "l2": 1e-5}
MOSTLY_LR = {"lr": 0.87, "dropout": 0.08, "l2": 0.05}


def advised(scores=(50, 50), state="complete", shares=None, **params):
    curve = [point(step, score) for step, score in enumerate(scores, 1)]
    winner = Trial(number=0, params=MIDDLE | params, settings=Settings(), state=state, curve=curve, started=0)
    importance = shares and Importance(Stage("", "early in training", [winner] * 16, []), shares)
    return " ".join(advice(spec(), winner, [winner], importance))


def test_a_winner_in_the_middle_that_has_levelled_off_needs_no_advice():
    assert advised() == advised(scores=(50, 60, 55)) == advised(lr=3e-4) == ""


@pytest.mark.parametrize(
    ("params", "edge"), [({"lr": 9e-3}, "top"), ({"lr": 1.2e-4}, "bottom"), ({"dropout": 0.48}, "top")]
)
def test_a_winner_at_an_edge_of_its_scale_is_told_to_widen_it(params, edge):
    said = advised(**params)
    assert f"widen the range of {next(iter(params))}," in said and f"near the {edge}" in said and "--from test" in said


def test_only_a_setting_that_matters_is_to_be_widened():
    said = advised(shares=MOSTLY_LR, lr=5e-3, dropout=0.05)
    assert said.startswith("lr mattered most: it explains 87%") and "widen the range of lr," in said
    assert "dropout" not in said
    assert "The range of lr was wide enough" in advised(shares=MOSTLY_LR, dropout=0.05)


@pytest.mark.parametrize(("state", "remedy"), [("complete", "more epochs"), ("interrupted", "a higher --time")])
def test_a_winner_that_is_still_rising_is_told_to_train_longer(state, remedy):
    said = advised(scores=(50, 52), state=state)
    assert "by 2.00 F1" in said and remedy in said


def test_more_epochs_never_comes_with_a_promise_to_keep_the_trials():
    said = advised(scores=(50, 52), lr=9e-3)
    assert "widen the range of lr and train for more epochs" in said and "--from" not in said
