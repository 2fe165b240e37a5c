"""What a sweep costs apart from training, beside the stock stack: start-up, and 100 trivial trials of 10 reports.

Usage: python benchmarks/orchestration.py
Each figure is the median of three commands in empty folders. One ends when MLflow has everything.
Both sides commit to SQLite for each report, so the disk matters. TMPDIR chooses it: /dev/shm has no waiting at all.
"""

import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent


def trivial_sweep(arguments, default_search=False):
    """Each report is a real step, checkpoint and evaluation, of two weights on two questions."""
    from optuna.samplers import TPESampler
    from torch import nn

    from squadtune import ASHA, Sweep, loguniform, uniform

    class Trivial(nn.Linear):
        def __init__(self, settings, lexicon):
            super().__init__(1, 2, bias=False)

        def forward(self, batch):
            return super().forward(batch.context.vectors[..., :1]).unbind(-1)

    # The rival has TPE and stops nothing.
    policy = {"scheduler": ASHA(rungs=[0.4])} if default_search else {"scheduler": None, "sampler": TPESampler()}
    space = {"lr": loguniform(1e-4, 1e-2), "dropout": uniform(0.05, 0.5), "l2": loguniform(1e-8, 1e-3)}
    Sweep("trivial", model=Trivial, space=space, settings={"epochs": 10}, **policy).main(
        ["--data=demo", "--limit=2", "--device=cpu", "--parallel=2", *arguments]
    )


def timed(*arguments):
    """The seconds to the first result, and to the end."""
    from squadtune.search.study import Study

    with tempfile.TemporaryDirectory() as scratch:
        began = time.time()
        subprocess.run([sys.executable, *map(str, arguments)], cwd=scratch, capture_output=True, check=True)
        whole = time.time() - began
        if study := next(Path(scratch).glob("results/*/study.db"), None):
            return min(trial.curve[0].clock for trial in Study(study).trials) - began, whole
        return float(Path(scratch, "first-result").read_text()) - began, whole


def commit_milliseconds(commits=200):
    with tempfile.TemporaryDirectory() as scratch, closing(sqlite3.connect(f"{scratch}/probe.db")) as database:
        began = time.perf_counter()
        for number in range(commits):
            database.execute(f"PRAGMA user_version = {number}")
        return 1000 * (time.perf_counter() - began) / commits


def compare(ours, stock, measures):
    """The two take turns, so that both meet the same machine."""
    runs = [(timed(*ours), timed(HERE / "stock_sweep.py", *stock)) for _ in range(3)]
    for title, measure in measures.items():
        our, their = (statistics.median(measure(*run) for run in side) for side in zip(*runs, strict=True))
        print(f"{title}: squadtune {our:.1f} s, stock {their:.1f} s: {their / our:.1f} times", flush=True)


if __name__ == "__main__" and sys.argv[1:2] == ["--trivial"]:
    trivial_sweep(sys.argv[2:])
elif __name__ == "__main__":
    print(f"A SQLite commit takes {commit_milliseconds():.1f} ms on this disk.", flush=True)
    demo = HERE.parent / "sweeps" / "dropout_lr.py", "--data=demo", "--device=cpu", "--trials=2"
    compare(demo, ("demo", 2), {"launch to first result": lambda first, end: first})
    spans = {
        "100 trials, whole command": lambda first, end: end,
        "from the first result": lambda first, end: end - first,
    }
    compare((__file__, "--trivial", "--trials=100"), ("trivial", 100), spans)
