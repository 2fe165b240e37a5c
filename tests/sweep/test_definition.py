import runpy

import pytest
from support import ROOT, refusal

from squadtune import Sweep, choice, loguniform, uniform

LR = {"lr": loguniform(1e-4, 1e-2)}


@pytest.fixture(autouse=True)
def in_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", sorted((ROOT / "sweeps").glob("*.py")), ids=lambda path: path.stem)
def test_every_sweep_plans_a_labelled_demo_with_no_flags(path, capsys):
    runpy.run_path(str(path))["sweep"].main(["--plan"])
    printed = capsys.readouterr()
    assert f"results/{path.stem}-demo" in printed.out and "generated data" in printed.out
    assert "--data squad" in printed.err


@pytest.mark.parametrize(
    ("sweep", "arguments", "message"),
    [
        ({"space": {"lr": loguniform(1e-2, 1e-4)}}, "", "smaller number first"),
        ({"space": {"l2": loguniform(0, 1)}}, "", "above zero"),
        ({"space": {"dropout": uniform(0, 1.5)}}, "", "dropout=1.5"),
        ({"space": {"hidden": uniform(10, 20)}}, "", "choice"),
        ({"space": {"learning_rate": uniform(0.1, 0.2)}}, "", "Unknown setting"),
        ({"space": {"lr": [0.1, 0.2]}}, "", "choice"),
        ({"space": {"cell": choice("gru", "lsmt")}}, "", "'lstm' or 'gru'"),
        ({"space": {"preset": choice("bidaf", "dnc")}}, "", "Unknown preset"),
        ({"space": {"final_dropout": uniform(0, 0.2)}}, "", "no effect"),
        ({"space": LR, "settings": {"lr": 0.1}}, "", "both"),
        ({"space": LR, "own": {"hidden": 1}}, "", "new name"),
        ({}, "", "either a space"),
        ({"variants": {"a": {"cell": "gru"}, "b": {}}}, "--set cell=lstm", "tells the variants apart"),
        ({"space": LR}, "--name ../up", "cannot name"),
        ({"space": LR}, "--time 30", "30m"),
        ({"space": LR}, "--trials 0", "at least 1"),
        ({"space": LR}, "--gpus-per-trial 0.5", "needs a GPU"),
    ],
)
def test_mistakes_are_refused_before_anything_starts(capsys, sweep, arguments, message):
    assert message in refusal(capsys, Sweep("test", **sweep).main, *arguments.split())


def test_set_takes_a_setting_out_of_the_search(capsys):
    Sweep("test", space=LR | {"cell": choice("gru", "lstm")}).main(["--plan", "--set", "lr=0.002", "--time", "1h30m"])
    plan = capsys.readouterr().out
    assert "lr in" not in plan and "Trials: 2 or 1h30m" in plan
