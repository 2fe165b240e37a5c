"""After any history of launches, kills, extensions and changed flags, every view shows the same winner."""

import html
import os
import random
import re
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import pytest
from sweep.in_process import last_sync, launch
from sweep.launching import mlflow_runs

from squadtune import Sweep, cli, export_model, loguniform, uniform
from squadtune.data.demo import generate
from squadtune.search.study import Study

SEARCH = Sweep("test", space={"lr": loguniform(1e-3, 0.3), "dropout": uniform(0, 0.5)})
GRID = Sweep("test", variants={"slow": {"lr": 0.003}, "fast": {"lr": 0.1}})
NAME = "test-demo"
RESULTS = Path("results")
HISTORIES = int(os.environ.get("HISTORIES", 3))


def write_test_file():
    examples = generate(unanswerable=False)[1].sample(4)
    rows = zip(examples.column("context"), examples.column("question"), examples.references, strict=True)
    lines = [f"{context}\t{question}\t{answers[0]}" for context, question, answers in rows]
    Path("test.tsv").write_text("\n".join(["context\tquestion\tanswer", *lines]))


def logged_weights(client, parent):
    import mlflow

    # MLflow looks a logged model up in the process's own store, whichever is passed to it.
    with patch.dict(os.environ, MLFLOW_TRACKING_URI=client.tracking_uri):
        folder = mlflow.artifacts.download_artifacts(f"runs:/{parent.info.run_id}/model", dst_path=f"logged-{uuid4()}")
    return next(Path(folder).rglob("weights-0.safetensors")).read_bytes()


def check_views_agree(step, capsys):
    """Returns the winner's number and the conclusion."""
    last_sync(RESULTS, NAME)
    exported = export_model(NAME, f"export-{step}")
    (number,) = exported["trials"]
    weights = Path(f"export-{step}/weights-0.safetensors").read_bytes()
    capsys.readouterr()
    cli.main(["leaderboard", NAME])
    in_terminal = " ".join(capsys.readouterr().out.split())
    client, parent, _ = mlflow_runs(Path.cwd(), NAME)
    conclusion = parent.data.tags["conclusion"]
    assert conclusion in in_terminal and "not kept" not in conclusion
    assert (parent.data.tags["winner"], parent.data.metrics["best_f1"]) == (str(number), round(exported["f1"], 2))
    if (RESULTS / NAME / "model").exists():
        page = html.unescape((RESULTS / NAME / "report.html").read_text())
        assert conclusion in page and f"The model to keep is that of trial {number}\n" in page
        assert (RESULTS / NAME / "model" / "weights-0.safetensors").read_bytes() == weights
        assert logged_weights(client, parent) == weights
    return number, conclusion


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_no_history_makes_the_views_disagree_or_loses_the_winner(seed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_test_file()
    rng = random.Random(seed)
    sweep = GRID if seed % 3 == 2 else SEARCH
    stored = ["--storage=shared"] * (seed % 4 == 3)
    trials = 2
    winner, conclusion = None, ""
    for step in range(7):
        trials += rng.choice([0, 1, 3])
        flags = [
            f"--trials={trials}",
            f"--set=seed={seed}",
            *stored,
            *rng.choice([[], [], ["--confirm=0"], ["--confirm=1"], ["--confirm=1"], ["--confirm=2"]]),
            *rng.choice([[], [], [], ["--time=0.001s"]]),
            *rng.choice([[], ["--test=test.tsv"]]),
        ]
        last_write = rng.choice([10**9, rng.randrange(15), rng.randrange(120)])
        ended = launch(sweep, *flags, killed_when=lambda name, count, last=last_write: count >= last)
        has_study = (RESULTS / NAME / "study.db").exists()
        if not has_study or not any(trial.best for trial in Study.open(RESULTS, NAME).trials):
            continue
        if stored and not ended:
            cli.main(["fetch", "shared"])
        earlier_winner, earlier = winner, conclusion
        winner, conclusion = check_views_agree(step, capsys)
        # Once there is a confirmed winner, no single run takes its place.
        assert "over fresh seeds" not in earlier or "over fresh seeds" in conclusion
        if winner == earlier_winner and "over fresh seeds" in earlier:
            assert re.findall("On the 4 test.*", earlier) in ([], re.findall("On the 4 test.*", conclusion))
    assert winner is not None
