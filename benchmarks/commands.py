"""Times commands and Python calls on a small and a large input.

Usage: python benchmarks/commands.py data TRAIN    # SQuAD JSON. Small is 1,000 of its questions, and large is all.
       python benchmarks/commands.py sweep         # Sweeps of 20 and of 1,000 of orchestration.py's trivial trials.
A command's time includes starting Python, and it finds an empty cache. A call's leaves out the imports.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd

import squadtune
from squadtune.data.reading import read_examples

TRIVIAL = Path(__file__).resolve().parent / "orchestration.py", "--trivial"
NAME = "trivial-demo"
SMALL_MODEL = {"hidden": 32, "epochs": 1}
SET_SMALL_MODEL = [f"--set={name}={value}" for name, value in SMALL_MODEL.items()]


def python(*arguments):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"SQUADTUNE_CACHE": cache}
        subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)


def command(*arguments):
    return partial(python, "-m", "squadtune", *arguments)


def until_ui_links():
    with subprocess.Popen([sys.executable, "-m", "squadtune", "ui", NAME], stdout=subprocess.PIPE) as ui:
        assert b"http://" in ui.stdout.readline()
        ui.terminate()


def write_files(frame):
    frame.to_csv("questions.csv", index=False)
    frame.to_excel("questions.xlsx", index=False)
    frame.to_parquet("questions.parquet")
    frame.to_json("questions.jsonl", orient="records", lines=True)
    for name, answers in {"right": frame.answer, "wrong": frame.context.str[:30]}.items():
        Path(f"{name}.json").write_text(json.dumps({str(place): answer for place, answer in enumerate(answers)}))


def data_tasks(train, size):
    examples = read_examples(train)
    columns = {
        "title": examples.column("document"),
        "context": examples.column("context"),
        "question": examples.column("question"),
        "answer": [references[0] if references else "" for references in examples.references],
    }
    frame = pd.DataFrame(columns)[:size]
    write_files(frame)
    own_data = "--train=questions.csv", "--vectors=none", *SET_SMALL_MODEL
    command("train", "bidaf-conditioned", *own_data, "--limit=500")()
    folder = "results/models/bidaf-conditioned-1"
    model = squadtune.load(folder)
    passages = list(frame.context.unique())
    sweep = squadtune.Sweep("mine", space={"lr": squadtune.loguniform(1e-4, 1e-2)})
    return {
        **{
            f"data, .{suffix}": command("data", f"questions.{suffix}") for suffix in ("csv", "xlsx", "parquet", "jsonl")
        },
        "data --save-dev": command("data", "questions.csv", "--save-dev=dev.jsonl", "--save-train=train.jsonl"),
        "new": command("new", "mine", *own_data),
        "--plan --folds 5 --refit": partial(python, "mine.py", "--plan", "--folds=5", "--refit"),
        "run(plan=True), a DataFrame": partial(sweep.run, plan=True, train=frame, vectors="none", set=SMALL_MODEL),
        "score": command("score", "questions.csv", "wrong.json"),
        "analyze --against": command("analyze", "wrong.json", "questions.csv", "--against=right.json"),
        "evaluate": command("evaluate", folder, "questions.csv"),
        "model.answers, a DataFrame": partial(model.answers, frame),
        "model.candidates, in every context": partial(model.candidates, frame.question[0], passages),
    }


def sweep_tasks(size):
    launch = partial(python, *TRIVIAL, f"--trials={size}", "--storage=storage")
    launch()
    return {
        "the finished sweep again": launch,
        "--plan": partial(launch, "--plan"),
        "--from": partial(python, *TRIVIAL, "--name=next", f"--from={NAME}", "--trials=1"),
        "list": command("list"),
        "leaderboard": command("leaderboard", NAME),
        "squadtune.leaderboard": partial(squadtune.leaderboard, NAME),
        "report": command("report", NAME),
        "ui, until its link": until_ui_links,
        "fetch": command("fetch", "storage", "--results=fetched"),
        "add": command("add", NAME, "lr=0.004"),
    }


def seconds_of(task):
    began = time.perf_counter()
    with contextlib.redirect_stdout(None):
        task()
    return time.perf_counter() - began


def measure(make_tasks, size):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["SQUADTUNE_CACHE"] = f"{scratch}/cache"
        return {title: seconds_of(task) for title, task in make_tasks(size).items()}


if __name__ == "__main__":
    if sys.argv[1] == "data":
        tasks = partial(data_tasks, Path(sys.argv[2]).resolve())
        sizes = {"small": 1000, "large": None}
    else:
        tasks = sweep_tasks
        sizes = {"small": 20, "large": 1000}
    print(pd.DataFrame({title: measure(tasks, size) for title, size in sizes.items()}).round(1))
