"""From a confirmed sweep on a user's CSV to its report, its MLflow pages, and a model that stands alone."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import SMALLEST_ENCODER, command_json, refusal
from sweep.launching import Launch, check_mirror, free_port, mlflow_runs, trials_of, wait_for

import squadtune
from squadtune import cli
from squadtune.data import demo

pytestmark = pytest.mark.xdist_group("one confirmed sweep")
SCRIPT, FORMULA, NAME = "<script>document.title='$_$'</script>", "=cmd|' /C calc'!A0", "a=cmd"
SEARCH = f"""
from squadtune import Sweep, choice, loguniform, uniform
space = {{"lr": loguniform(3e-3, 3e-2), "dropout": uniform(0, 0.3), "note": choice({SCRIPT!r}, {FORMULA!r})}}
settings = {{"hidden": 12, "vector_size": 12, "batch_size": 16, "epochs": 6, "eval_every": 2}}
Sweep({NAME!r}, space=space, settings=settings, own={{"note": {FORMULA!r}}}, trials=9).main()
"""
GRID = f"""
from squadtune import Sweep
settings = {{"encoder": {SMALLEST_ENCODER!r}, "epochs": 2, "batch_size": 8}}
variants = {{{SCRIPT!r}: {{"lr": 1e-7}}, "fast": {{"lr": 1e-3}}}}
shown = {{"paper_gains": {{"fast": 1.5}}, "target_f1": 99}}
Sweep("grid", preset="bert-uncased", settings=settings, variants=variants, **shown).main()
"""


def write_csv(path, examples):
    with path.open("w", newline="") as file:
        rows = zip(examples.column("context"), examples.column("question"), examples.references, strict=True)
        lines = [
            (context, f"{question} {SCRIPT}"[: 200 if n % 9 == 0 else len(question)], *(answers or [""]))
            for n, (context, question, answers) in enumerate(rows)
        ]
        csv.writer(file).writerows([("context", "question", "answer"), *lines])


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder, (train, dev) = tmp_path_factory.mktemp("swept"), demo.generate(unanswerable=True)
    for name, examples in (
        ("train", train.sample(200)),
        ("dev", dev.subset(np.arange(90))),
        ("test", dev.subset(np.arange(90, 120))),
    ):
        write_csv(folder / f"{name}.csv", examples)
    (folder / "search.py").write_text(SEARCH)
    files = "--train", "train.csv", "--dev", "dev.csv", "--test", "test.csv", "--vectors", "none", "--parallel", "1"
    return folder, Launch(folder, *files, script="search.py").finish()[0]


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


def in_a_fresh_process(folder, *arguments):
    environment = os.environ | {
        "SQUADTUNE_CACHE": str(folder / "no cache"),
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(folder),
    }
    return subprocess.check_output(
        [sys.executable, "-m", "squadtune", *map(str, arguments)], cwd=folder, env=environment
    )


def test_the_best_and_the_preset_are_confirmed_and_only_the_winner_is_tested(swept):
    folder, printed = swept
    trials = trials_of(folder, NAME)
    assert [bool(trial.confirms) for trial in trials] == [False] * 9 + [True] * 9
    assert printed.count("3 of 3") == 3 and "over fresh seeds" in printed and "On the 30 test questions" in printed
    check_mirror(folder, NAME)
    client, parent, runs = mlflow_runs(folder, NAME)
    assert [run.data.tags["role"] for run in runs] == ["search"] * 9 + ["confirm"] * 9
    assert {"report.html", "figures"} <= {each.path for each in client.list_artifacts(parent.info.run_id)}


def test_an_export_gives_back_the_leaderboards_score_in_a_fresh_process(swept, tmp_path, capsys):
    results = shutil.copytree(swept[0] / "results", tmp_path / "results")
    exported = command_json(capsys, "export", NAME, tmp_path / "kept", "--results", results)
    together = command_json(capsys, "export", NAME, tmp_path / "three", "--top", 3, "--results", results)
    assert "already exists" in refusal(capsys, cli.main, "export", NAME, tmp_path / "kept", "--results", results)
    shutil.rmtree(results)
    (tmp_path / "answers.json").write_bytes(in_a_fresh_process(tmp_path, "predict", "kept", swept[0] / "dev.csv"))
    on_record = trials_of(swept[0], NAME)[exported["trials"][0]].best.dev["f1"]
    assert command_json(capsys, "score", swept[0] / "dev.csv", tmp_path / "answers.json")["f1"] == on_record
    assert f"{on_record:.2f}" in (tmp_path / "kept" / "README.md").read_text()
    assert len(together["trials"]) == 3
    assert command_json(capsys, "evaluate", tmp_path / "three", swept[0] / "dev.csv")["f1"] == together["f1"]


def test_the_mlflow_model_answers_as_the_folder_does(swept, monkeypatch):
    import mlflow
    import pandas

    client, parent, _ = mlflow_runs(swept[0], NAME)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    asked = pandas.read_csv(swept[0] / "dev.csv")[["question", "context"]][:20]
    model = mlflow.pyfunc.load_model(f"runs:/{parent.info.run_id}/model")
    ours = squadtune.load(swept[0] / "results" / NAME / "model")
    assert list(model.predict(asked)["answer"]) == [ours.answer(*row).answer for row in asked.values]
    assert not list((swept[0] / "results").rglob("*.pkl"))


def test_a_formula_stays_text_in_the_csv(swept, capsys):
    cli.main(["leaderboard", NAME, "--csv", "--results", str(swept[0] / "results")])
    rows, frame = (
        list(csv.DictReader(io.StringIO(capsys.readouterr().out))),
        squadtune.leaderboard(NAME, swept[0] / "results"),
    )
    assert {row["note"] for row in rows} == {SCRIPT, f"'{FORMULA}"} and set(frame["note"]) == {SCRIPT, FORMULA}
    assert [float(row["f1"]) for row in rows] == list(frame["f1"])


def test_the_report_opens_offline_and_markup_stays_text(swept, browser):
    page, requested = browser.new_page(), []
    page.on("request", lambda request: requested.append(request.url.partition(":")[0]))
    page.goto((swept[0] / "results" / NAME / "report.html").as_uri())
    assert page.title() == NAME and set(requested) <= {"file", "data"}
    assert "fresh seeds" in page.locator(".conclusion").inner_text()
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 6
    assert SCRIPT in page.locator("table").nth(1).inner_text()
    everything = page.locator(".case:visible").count()
    page.fill("#search", "<script>")
    assert 0 < page.locator(".case:visible").count() < everything


def test_the_ui_link_lands_on_the_trials_sorted_by_f1(swept, browser):
    with Launch(swept[0], "squadtune", "ui", NAME, "--port", free_port(), script="-m") as ui:
        page = browser.new_page(viewport={"width": 1900, "height": 1000})
        page.goto(wait_for(ui.out.read_text).split()[1])
        cells = page.locator(".ag-center-cols-container .ag-row [col-id*='f1']")
        cells.nth(8).wait_for(timeout=90_000)
        shown = [float(text) for text in cells.all_inner_texts()]
        assert shown == pytest.approx(list(squadtune.leaderboard(NAME, swept[0] / "results")["f1"]), abs=0.01)
        assert {"f1", "epochs", "lr", "dropout", "state"} <= set(page.locator(".ag-header").inner_text().split())


def test_a_grid_gets_intervals_and_its_encoder_exports_to_transformers(swept, tmp_path, capsys):
    import torch
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    (tmp_path / "grid.py").write_text(GRID)
    printed, _ = Launch(
        tmp_path, "--data", "demo", "--limit", "64", "--trials", "4", "--parallel", "1", script="grid.py"
    ).finish()
    assert "“fast” has the best mean F1" in printed and printed.count("2 of 2") == 2 and "±" in printed
    assert "epochs to F1 99" in printed and printed.count("not reached") == 2
    assert SCRIPT not in (tmp_path / "results" / "grid-demo" / "report.html").read_text()
    command_json(capsys, "export", "grid-demo", tmp_path / "kept", "--results", tmp_path / "results")

    asked = "Where did Ada retire?", "Ada later settled in Oakford. Few letters survive."
    inputs = AutoTokenizer.from_pretrained(tmp_path / "kept")(*asked, return_tensors="pt")
    theirs = AutoModelForQuestionAnswering.from_pretrained(tmp_path / "kept")(**inputs)
    readable = torch.tensor([at == 0 or side == 1 for at, side in enumerate(inputs.sequence_ids())])
    start, end = (logits[0, readable].softmax(0)[1:] for logits in (theirs.start_logits, theirs.end_logits))
    answer = json.loads(
        in_a_fresh_process(tmp_path, "predict", "kept", "--question", asked[0], "--context", asked[1], "--json")
    )
    assert answer["score"] == pytest.approx(start.outer(end).triu().max().item(), rel=1e-4)
