"""Small data, and short ways to train on it."""

import json
import re
from functools import cache
from pathlib import Path

import pytest
import torch

from squadtune import cli
from squadtune.data.corpus import prepare
from squadtune.data.sources import Source
from squadtune.presets import resolve
from squadtune.storage.store import Store
from squadtune.storage.trial_folder import TrialFolder
from squadtune.training.run import TrainingRun
from squadtune.training.worker_cache import WorkerCache

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(ROOT.glob("docs/*.md")),
    *ROOT.glob("results/published/*.md"),
]
CPU = torch.device("cpu")
SMALLEST_ENCODER = "google/bert_uncased_L-2_H-128_A-2"


def blocks(*languages):
    """The manual's examples, each with its language."""
    fenced = rf"```({'|'.join(languages)})\n(.*?)```"
    return [found for page in PAGES for found in re.findall(fenced, page.read_text(), re.DOTALL)]


def shared(name):
    """A file of the real data, which is kept beside the checkout and not in it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return path


def squad_json(questions):
    """`questions` are (context, question, answer or None)."""
    paragraphs = [
        {"context": context, "qas": [{"id": f"q{n}", "question": question, "answers": answers}]}
        for n, (context, question, answer) in enumerate(questions)
        for answers in [[{"text": answer, "answer_start": context.find(answer)}] if answer else []]
    ]
    return json.dumps({"data": [{"title": "Test", "paragraphs": paragraphs}]})


def tiny(**changes):
    return resolve({"hidden": 8, "vector_size": 8, "batch_size": 16, "epochs": 2} | changes, demo=True)


@cache
def demo_corpus(name, limit, kind):
    return prepare(Source(name, limit=limit), kind)


def worker_cache(name="demo", limit=48, builder=None, device=CPU, **options):
    return WorkerCache(lambda kind: demo_corpus(name, limit, kind), device, builder, **options)


def trial_folder(path):
    return TrialFolder(Store.at(path), 0)


def trained(worker, settings, path, **options):
    run = TrainingRun(worker, settings, trial_folder(path), **options)
    for _ in run.work():
        pass
    return run


def outcome(curve):
    """A curve less its timings."""
    return [point.model_dump(exclude={"clock", "examples_per_second", "machine"}) for point in curve]


def command_json(capsys, *arguments):
    cli.main([*map(str, arguments), "--json"])
    return json.loads(capsys.readouterr().out)


def refusal(capsys, main, *arguments):
    with pytest.raises(SystemExit) as ending:
        main([*map(str, arguments)])
    assert ending.value.code == 2
    return capsys.readouterr().err
