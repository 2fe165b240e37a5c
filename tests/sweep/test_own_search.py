"""Real trials under a search that the user has shaped."""

import json
import re
from pathlib import Path

import pytest
from support import outcome, refusal
from sweep.in_process import last_sync, launch, without_ray_or_mlflow
from sweep.launching import check_mirror, mlflow_runs

from squadtune import ASHA, Sweep, UserError, choice, integer, load, loguniform
from squadtune.search.study import Study
from squadtune.storage.trial_folder import TrialFolder

LR = {"lr": loguniform(3e-3, 0.1)}
RATES = {"adam": LR, "adadelta": {"lr": loguniform(0.1, 2), "clip": 1.0}}
SMALL = {"data": "demo", "limit": 32, "parallel": 1, "quiet": True}
FIXED = {"modelling_layers": 0, "batch_size": 8, "epochs": 4, "ema": 0.9}
RUNGS = ASHA(rungs=(1 / 4, 1 / 2))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_ray_or_mlflow():
        yield


def trials_of(name):
    return Study.open(Path("results"), f"{name}-demo").trials


def test_a_trial_that_paused_ends_as_if_it_never_had_and_few_keep_a_checkpoint(monkeypatch):
    resumed, kept = [], []
    checkpoints = TrialFolder.checkpoints

    def watched(folder):
        kept.append(len(list(Path("results").glob("*/trials/*/checkpoint-*"))))
        resumed.extend(folder.number for _ in checkpoints(folder))
        return checkpoints(folder)

    monkeypatch.setattr(TrialFolder, "checkpoints", watched)
    fixed = FIXED | {"hidden": 4, "eval_every": 1}
    Sweep("paused", space=LR, settings=fixed, scheduler=ASHA(RUNGS.rungs, max_paused=2)).run(trials=12, **SMALL)
    assert max(kept) == 2 and not list(Path("results").glob("*/trials/*/checkpoint-*"))
    trial = next(trials_of("paused")[n] for n in resumed if trials_of("paused")[n].state == "complete")
    Sweep("whole", space=LR, settings=fixed, scheduler=RUNGS, first=[trial.params]).run(trials=1, **SMALL)
    assert outcome(trials_of("whole")[0].curve) == outcome(trial.curve)


def test_a_rung_compares_one_epoch_when_epochs_are_searched(capsys):
    sweep = Sweep("epochs", space={"epochs": integer(1, 8)}, settings={"hidden": 4, "batch_size": 8}, scheduler=RUNGS)
    sweep.run(trials=8, **SMALL)
    judged = {
        (point.rung, point.epoch) for trial in trials_of("epochs") for point in trial.curve if point.rung is not None
    }
    assert judged == {(0, 2), (1, 4)}
    sweep.run(plan=True, **SMALL)
    assert "after 2, 4 of at most 8 epochs" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "limit", "rungs"),
    [
        ({"epochs": 32}, 2400, "after 1, 4, 12 of"),
        ({"epochs": 32, "warmup": 0.1}, 2400, "after 4, 12 of"),
        ({}, 25, "none"),
    ],
)
def test_the_plan_has_rungs_that_suit_the_trial(settings, limit, rungs, capsys):
    Sweep("plan", space=LR, settings=settings).run(data="demo", limit=limit, plan=True)
    assert f"Rungs: {rungs}" in capsys.readouterr().out


def test_every_view_follows_an_objective_that_is_a_function():
    def smallest(scores):
        return -scores["parameters"] / 1000 if scores["latency_ms"] < 5000 else -999

    space = {"hidden": integer(2, 8, step=2), "optimizer": choice(RATES)}
    first = [{"hidden": 8}, {"hidden": 2, "optimizer": "adadelta"}]
    sweep = Sweep("small", space=space, settings=FIXED, first=first, objective=smallest, scheduler=RUNGS)
    result = sweep.run(trials=9, confirm=1, **SMALL)
    network = load(result.model).network
    assert result.params["hidden"] == 2 and result.score == -sum(each.numel() for each in network.parameters()) / 1000
    board = result.leaderboard
    assert list(board.objective) == sorted(board.objective, reverse=True) and (board.latency_ms > 0).all()
    assert f"objective {result.score:.2f}" in result.conclusion and "cover the seeds" in result.conclusion
    assert "mean objective" in result.report.read_text()
    last_sync(Path("results"), "small-demo")
    check_mirror(Path.cwd(), "small-demo")
    client, parent, _ = mlflow_runs(Path.cwd(), "small-demo")
    assert parent.data.metrics["best_objective"] == result.score and "lr" not in parent.data.params
    (view,) = (text for key, text in client.get_experiment(parent.info.experiment_id).tags.items() if "View" in key)
    assert '"orderByKey": "metrics.`objective`"' in json.loads(view)["state"]
    with pytest.raises(UserError, match="code of the objective has changed"):
        Sweep("small", space=space, settings=FIXED, objective=lambda scores: 1, scheduler=RUNGS).run(**SMALL)


def test_a_named_objective_picks_the_evaluation_and_the_winner():
    result = Sweep("exact", space=LR, settings=FIXED, objective="exact").run(trials=3, confirm=1, **SMALL)
    assert all(trial.score == max(point.dev["exact"] for point in trial.curve) for trial in trials_of("exact"))
    assert re.search(r"EM [\d.]+ ± [\d.]+ over fresh seeds", result.conclusion)


def test_an_objective_that_is_not_finite_rules_a_trial_out():
    def small_enough(scores):
        return scores["f1"] if scores["parameters"] < 60_000 else float("-inf")

    result = Sweep("inf", space={"hidden": choice(64, 2)}, settings=FIXED, objective=small_enough).run(**SMALL)
    assert result.params == {"hidden": 2} and trials_of("inf")[0].reason == "the objective is -inf"


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({"objective": "F1"}, "Unknown objective"),
        ({"objective": "NoAns_f1"}, "Unknown objective"),
        ({"objective": "loss"}, "Higher is better"),
        ({"objective": lambda scores: scores["latency"]}, "latency_ms"),
        ({"first": [{"lr": 0.5}]}, "not in loguniform"),
        ({"first": [{"dropout": 0.4}]}, "does not search it"),
        ({"first": {"lr": 0.01}}, "list of dicts"),
        ({"sampler": "tpe"}, "one of Optuna's"),
        ({"scheduler": "asha"}, "ASHA"),
        ({"space": {"hidden": integer(64, 100, step=32)}}, "96 or 128"),
        ({"space": {"hidden": integer(0.5, 3)}}, "whole numbers"),
        ({"space": {"cell": integer(1, 3)}}, "not a number"),
        ({"space": {"window": integer(100, 400)}}, "16 at most"),
        ({"space": LR | {"optimizer": choice(RATES)}}, "lr is in the space twice"),
        ({"space": {"head": choice({"mlp": {}, "linear": {"conditioning": choice("none", "summary")}})}}, "no effect"),
    ],
)
def test_mistakes_in_a_search_get_a_message(definition, message, capsys):
    assert message in refusal(capsys, Sweep("wrong", **{"space": LR} | definition).main, "--plan")


@pytest.mark.parametrize(
    ("space", "is_warned"),
    [
        (LR | {"optimizer": choice("adam", "adadelta")}, True),
        (LR | {"preset": choice("bidaf", "baseline")}, True),
        ({"optimizer": choice("adam", "adadelta")}, True),
        ({"optimizer": choice(RATES)}, False),
        ({"preset": choice("bidaf", "baseline")}, False),
    ],
)
def test_one_rate_for_adam_and_adadelta_gets_a_message(space, is_warned, capsys):
    Sweep("rates", space=space).main(["--plan", "--limit=8"])
    assert ("share one lr" in capsys.readouterr().err) == is_warned


def test_fixing_a_choice_keeps_its_branch(capsys):
    assert launch(Sweep("one", space={"optimizer": choice(RATES)}), "--plan", "--set=optimizer=adadelta")
    assert "Searching: lr in loguniform(0.1, 2), clip in choice(1.0), for" in capsys.readouterr().out
