import runpy

import pytest
from support import command_json, refusal

from squadtune import cli
from squadtune.presets import PRESETS, resolve


@pytest.mark.parametrize("preset", PRESETS)
def test_a_starter_plans_and_its_ranges_hold_the_presets_own_values(preset, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sweep = runpy.run_path(command_json(capsys, "new", "sweeps/my sweep.py", "--preset", preset)["sweep"])["sweep"]
    own = resolve({"preset": preset})
    assert own.lr in sweep.space["lr"] and own.dropout in sweep.space["dropout"]
    sweep.main(["--plan", "--limit", "20"])
    assert "results/my sweep-demo" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["kept"], "already exists"),
        (["ray.py"], "would hide"),
        (["random"], "would hide"),
        (['a", b="'], "cannot name"),
        (["--preset", "bert-case"], "Did you mean"),
    ],
)
def test_a_starter_harms_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.py").write_text("mine")
    assert message in refusal(capsys, cli.main, "new", *arguments)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
