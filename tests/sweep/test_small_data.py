"""A few questions of one's own: the untouched reader, folds and the refit."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import optuna
import pytest
from support import command_json, refusal
from sweep.in_process import last_sync, launch, without_ray_or_mlflow
from sweep.launching import mlflow_runs

from squadtune import Sweep, UserError, choice, cli, export_model, load
from squadtune.search.records import UNTOUCHED
from squadtune.search.study import Study
from squadtune.search.sweep_files import SweepFiles
from squadtune.training.trainer import Trainer

CITIES = "paris", "lima", "oslo", "cairo"
RESULTS = Path("results")


def rows(ask_for_city):
    """The answer is the city, or else the number."""
    return [
        {
            "context": f"box {n} is in {city} .",
            "question": "which ?",
            "answer": city if ask_for_city else str(n),
            "title": n // 2,
        }
        for n, city in enumerate(CITIES * 10)
    ]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """One of our own model folders, which has learned to give the city."""
    fixed = {"encoder": "demo", "epochs": 30, "eval_every": 30, "dropout": 0}
    with without_ray_or_mlflow():
        sweep = Sweep("reader", preset="bert-cased", space={"lr": choice(0.01)}, settings=fixed)
        return str(sweep.run(train=rows(True), dev=rows(True), confirm=0, results=tmp_path_factory.mktemp("r")).model)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_ray_or_mlflow():
        yield


def tuning(reader, **definition):
    fixed = {"encoder": reader, "epochs": 20, "eval_every": 10, "dropout": 0}
    return Sweep("mine", preset="bert-cased", settings=fixed, **definition or {"space": {"lr": choice(0.005, 0.01)}})


@pytest.mark.parametrize("options", [{}, {"folds": 0}, {"confirm": 0}, {"time": "0.001s"}])
def test_an_untouched_reader_that_no_trial_beats_is_the_model(options, reader):
    result = tuning(reader).run(train=rows(True), refit=True, **options)
    assert f"The model is {UNTOUCHED}" in result.conclusion and result.params == {}
    assert not re.search("the paper gives|paper('|&#39;)s F1", result.report.read_text())
    export_model("mine", "kept")
    for folder in (result.model, result.refit, Path("kept")):
        assert (folder / "weights-0.safetensors").read_bytes() == Path(reader, "weights-0.safetensors").read_bytes()


def test_a_grid_is_set_against_the_untouched_reader_too(reader):
    result = tuning(reader, variants={"a": {"lr": 0.01}}, seeds=1).run(train=rows(True))
    assert "Training did not help" in result.conclusion and result.params == {}


def test_folds_score_every_question_once_and_the_refit_trains_on_all_for_the_best_epoch(reader, monkeypatch):
    trained_on = {}
    step = Trainer.step

    def watched(trainer, batches, *arguments):
        trained_on[Study.open(RESULTS, "mine").trials[-1].number] = set(batches.split.examples.contexts)
        step(trainer, batches, *arguments)

    monkeypatch.setattr(Trainer, "step", watched)
    result = tuning(reader).run(train=rows(False), test=rows(False), confirm=1, refit=True)
    assert f"beat {UNTOUCHED} by" in result.conclusion and "Each of 40 questions from 20 documents" in result.conclusion
    assert "test questions, from 20 documents, it scores F1" in result.conclusion
    files = SweepFiles(Study.open(RESULTS, "mine"))
    *runs, refit = (trial for trial in files.study.trials if trial.confirms and trial.confirms != UNTOUCHED)
    scored = [set(files.pool.subset(np.flatnonzero(files.folds == run.split.fold)).contexts) for run in runs]
    everything = {row["context"] for row in rows(False)}
    assert len(runs) == 5 and sorted(context for fold in scored for context in fold) == sorted(everything)
    assert all(trained_on[run.number] == everything - fold for run, fold in zip(runs, scored, strict=True))
    best_epoch = result.leaderboard.best_epoch[0]
    assert trained_on[refit.number] == everything and {run.epochs for run in (*runs, refit)} == {best_epoch}
    assert load(result.refit).evaluate(rows(False))["f1"] > 80
    assert json.loads((result.refit / "squadtune.json").read_text())["dev"] == {}
    storage = f"sqlite:///{files.study.folder}/study.db"
    *in_optuna, refit_in_optuna = optuna.load_study(study_name="confirm", storage=storage).trials
    assert all(run.value is not None for run in in_optuna)
    assert refit_in_optuna.value is None and not refit_in_optuna.intermediate_values

    again = tuning(reader).run(train=rows(False), confirm=1)
    assert again.refit == result.refit and Study.open(RESULTS, "mine").trials == files.study.trials
    last_sync(RESULTS, "mine")
    assert not mlflow_runs(Path.cwd(), "mine")[2][-1].data.metrics
    with pytest.raises(UserError, match="--folds was 5 and is now 3"):
        tuning(reader).run(train=rows(False), folds=3)


@pytest.mark.parametrize("last_write", [40, 90, 130])
def test_a_sweep_on_folds_that_is_killed_ends_as_one_that_was_not(last_write, capsys):
    sweep = Sweep("words", space={"lr": choice(0.01, 0.1)})
    flags = "--folds=3", "--refit"
    launch(sweep, *flags, "--name=whole")
    launch(sweep, *flags, "--name=cut", killed_when=lambda name, count: count >= last_write)
    launch(sweep, *flags, "--name=cut")
    whole, cut = (Study.open(RESULTS, name).trials for name in ("whole", "cut"))
    assert [(t.confirms, t.split, t.score) for t in whole] == [(t.confirms, t.split, t.score) for t in cut]
    assert len({(RESULTS / name / "refit/weights-0.safetensors").read_bytes() for name in ("whole", "cut")}) == 1


def test_a_sweep_keeps_its_scoring_rule():
    data = [{"context": f"磨坊{n}在哈洛镇上。", "question": "哪里？", "answer": "哈洛镇"} for n in range(10)]
    sweep = Sweep("zh", space={"lr": choice(0.01, 0.02)}, settings={"hidden": 4, "epochs": 1})
    quick = {"train": data, "vectors": "none", "confirm": 0}
    sweep.run(scoring="squad", trials=1, **quick)
    assert set(sweep.run(**quick).leaderboard.scoring) == {"squad"}
    assert "as MLQA does" in sweep.run(name="other", **quick).conclusion
    with pytest.raises(UserError, match="--scoring was squad"):
        sweep.run(scoring="mlqa", **quick)


def test_a_starter_holds_its_flags_and_the_command_line_overrides_them(reader, capsys):
    for name, part in (("a.jsonl", rows(True)[:30]), ("b's.jsonl", rows(True)[30:])):
        Path(name).write_text("\n".join(map(json.dumps, part)))
    given = "--train=a.jsonl", "--train=b's.jsonl", f"--set=encoder={reader}", "--set=dropout=0.05"
    cli.main(["new", "mine", "--preset=bert-cased", *given])
    for flags, size in (([], 36), (["--train=a.jsonl"], 26)):
        with pytest.MonkeyPatch.context() as patches:
            patches.setattr("sys.argv", ["mine.py", "--plan", *flags])
            sweep = runpy.run_path("mine.py", run_name="__main__")["sweep"]
        assert f"Questions: {size} to train on" in capsys.readouterr().out
    assert sweep.settings["dropout"] == 0.05 and "dropout" not in sweep.space


def test_candidates_come_best_first_and_point_into_their_passages(reader, capsys):
    passages = ["box 3 .", "box 7 is in lima ."]
    found = command_json(
        capsys, "predict", reader, "--question=which ?", *(f"--context={p}" for p in passages), "--top-k=4"
    )
    assert (found[0]["answer"], found[0]["passage"]) == ("lima", 1) and sum(each["score"] for each in found) <= 1 + 1e-6
    assert [each["score"] for each in found] == sorted((each["score"] for each in found), reverse=True)
    assert all(passages[each["passage"]][each["start"] : each["end"]] == each["answer"] for each in found)
    assert len(load(reader).candidates("which ?", ["3", " "], top_k=9)) == 1
    assert load(reader, set={"max_answer": 1}).answer("which ?", passages[1]).answer in "lima"
    assert "cannot be changed" in refusal(
        capsys, cli.main, "predict", reader, "--question=?", "--context=a", "--set=lr=1"
    )
