"""From a confirmed sweep on a user's CSV to its report, its MLflow pages, and a model that stands alone."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from support import SMALLEST_ENCODER, blocks, command_json, refusal
from sweep.launching import Launch, check_mirror, free_port, is_listening, mlflow_runs, trials_of, wait_for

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
    assert runs[0].data.tags["mlflow.source.name"] == "search.py"
    assert parent.data.tags["command"].startswith("python search.py --train train.csv")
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


def test_the_manuals_lines_load_the_mlflow_model_which_answers_as_the_folder_does(swept):
    (lines,) = (code for _, code in blocks("python") if "mlflow.pyfunc.load_model" in code)
    asking = """
import pandas, squadtune, sys
asked = pandas.read_csv("dev.csv")[["question", "context"]][:20]
assert not {"ray", "optuna", "plotly"} & sys.modules.keys() and "/code/squadtune/" in squadtune.__file__
ours = squadtune.load(sys.argv[1])
assert list(model.predict(asked)["answer"]) == [ours.answer(*row).answer for row in asked.values]
"""
    command = [sys.executable, "-c", lines.replace("dropout_lr-demo", NAME) + asking, f"results/{NAME}/model"]
    subprocess.run(command, cwd=swept[0], check=True)
    assert not list((swept[0] / "results").rglob("*.pkl"))


def test_the_mlflow_model_describes_itself_and_is_served(swept):
    client, parent, _ = mlflow_runs(swept[0], NAME)
    (model,) = client.search_logged_models([parent.info.experiment_id])
    winner = trials_of(swept[0], NAME)[int(parent.data.tags["winner"])]
    assert float(model.params["lr"]) == winner.params["lr"]
    assert {metric.key: metric.value for metric in model.metrics}["model_f1"] == round(winner.score, 2)
    (needs,) = (swept[0] / "results").rglob("requirements.txt")
    assert "torch==" in needs.read_text() and "ray" not in needs.read_text()

    port = free_port()
    serving = "mlflow", "models", "serve", "-m", model.model_uri, "--port", port, "--env-manager", "local"
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with Launch(swept[0], *serving, script="-m", MLFLOW_TRACKING_URI=client.tracking_uri, PATH=path) as server:
        wait_for(lambda: is_listening(port) or server.process.poll() is not None)
        example = needs.with_name("serving_input_example.json").read_bytes()
        asked = Request(f"http://127.0.0.1:{port}/invocations", example, {"Content-Type": "application/json"})
        (answer,) = json.load(build_opener(ProxyHandler({})).open(asked))["predictions"]
    assert answer.keys() == {"answer", "start", "end", "score"}


def test_a_formula_stays_text_in_the_csv(swept, capsys):
    cli.main(["leaderboard", NAME, "--csv", "--results", str(swept[0] / "results")])
    rows, frame = (
        list(csv.DictReader(io.StringIO(capsys.readouterr().out))),
        squadtune.leaderboard(NAME, swept[0] / "results"),
    )
    assert {row["note"] for row in rows} == {SCRIPT, f"'{FORMULA}"} and set(frame["note"]) == {SCRIPT, FORMULA}
    assert [float(row["f1"]) for row in rows] == list(frame["f1"])


def open_report(swept, browser, **options):
    page = browser.new_page(**options)
    faults = []
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request.url)
    )
    page.on("pageerror", lambda error: faults.append(error))
    page.goto((swept[0] / "results" / NAME / "report.html").as_uri())
    page.wait_for_selector(".case")
    return page, faults


def test_the_report_opens_offline_and_markup_stays_text(swept, browser):
    page, faults = open_report(swept, browser)
    assert "fresh seeds" in page.locator(".conclusion").inner_text()
    drawn = page.locator("figure:has(.main-svg)").evaluate_all("figures => figures.map(figure => figure.id)")
    assert {"comparison", "curves", "parallel", "importance", "effects", "progress", "timeline"} <= set(drawn)
    assert (
        SCRIPT in page.locator("#leaderboard").inner_text() and "<script>" in page.locator("#parallel").text_content()
    )
    assert "AvNA is how often" in page.inner_text("body")
    assert page.locator("pre").last.inner_text() == f"squadtune export {NAME} my-model"
    page.fill("#search", "<script>")
    assert page.locator("#count").inner_text() == "10 of 90 questions match."
    assert page.title() == NAME and not faults


def test_a_reader_sorts_the_leaderboard_and_picks_out_a_trial(swept, browser):
    page, faults = open_report(swept, browser, viewport={"width": 1280, "height": 800})
    trials = trials_of(swept[0], NAME)[:9]
    page.get_by_role("button", name="lr", exact=True).click()
    order = [int(row.get_attribute("data-trial")) for row in page.locator("#leaderboard tbody tr").all()]
    assert [trials[number].params["lr"] for number in order] == sorted((t.params["lr"] for t in trials), reverse=True)

    page.click('[data-trial="4"]')
    assert "Trial 4" in page.inner_text("#chosen") and "Trained to its end" in page.inner_text("#chosen")
    picked = page.evaluate("document.querySelector('#curves .js-plotly-plot').data.find(trace => trace.meta).y")
    assert picked[:-1] == pytest.approx([point.score for point in trials[4].curve], abs=1e-3)

    bar = page.locator("#timeline .bars .point").first
    bar.scroll_into_view_if_needed()
    bar.hover(force=True)
    page.wait_for_selector("#timeline .hovertext")
    assert "Trial 0" in page.locator("#timeline .hovertext").text_content()
    bar.click(force=True)
    page.wait_for_selector('.chosen[data-trial="0"]')
    assert not faults


def test_the_report_fits_a_phone_in_the_dark(swept, browser):
    page, _ = open_report(swept, browser, viewport={"width": 390, "height": 800}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert min(tick.bounding_box()["height"] for tick in page.locator("#curves .xtick text").all()) >= 11
    colours = "[getComputedStyle(document.body).backgroundColor, document.querySelector('.main-svg').style.background]"
    assert set(page.evaluate(colours)) == {"rgb(15, 20, 26)"}


def test_from_mlflows_home_page_a_link_leads_to_the_trials_sorted_by_f1(swept, browser):
    with Launch(swept[0], "squadtune", "ui", NAME, "--port", free_port(), script="-m") as ui:
        page = browser.new_page(viewport={"width": 1280, "height": 1100})
        page.goto(wait_for(ui.out.read_text).split()[1].partition("#")[0])
        page.get_by_text(NAME, exact=True).first.click(timeout=90_000)
        page.goto(page.url.partition("#")[0] + page.get_by_text("Open the leaderboard").get_attribute("href"))
        cells = page.locator(".ag-center-cols-container .ag-row [col-id*='f1']")
        cells.nth(8).wait_for(timeout=90_000)
        shown = [float(text) for text in cells.all_inner_texts()]
        assert shown == pytest.approx(list(squadtune.leaderboard(NAME, swept[0] / "results")["f1"]), abs=0.01)
        table = page.locator(".ag-root").bounding_box()
        for name in ("f1", "lr", "dropout"):
            heading = page.locator(".ag-header").get_by_text(name, exact=True).bounding_box()
            assert heading["x"] + heading["width"] < table["x"] + table["width"]
        assert page.get_by_role("button", name="Leaderboard").is_visible()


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
