"""What a sweep costs apart from training, beside the stock stack: start-up, and 100 trivial trials of 10 reports.

Usage: python benchmarks/orchestration.py
Each figure is of a whole command in an empty folder, until MLflow has everything.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent


def trivial_sweep():
    """Each report is a real step, checkpoint and evaluation, of two weights on two questions. None is stopped."""
    from torch import nn

    from squadtune import Sweep, loguniform, uniform
    from squadtune.sweep import plan

    class Trivial(nn.Linear):
        def __init__(self, settings, lexicon):
            super().__init__(1, 2, bias=False)

        def forward(self, batch):
            return super().forward(batch.context.vectors[..., :1]).unbind(-1)

    plan.default_rungs = lambda steps: []
    space = {"lr": loguniform(1e-4, 1e-2), "dropout": uniform(0.05, 0.5), "l2": loguniform(1e-8, 1e-3)}
    Sweep("trivial", model=Trivial, space=space, settings={"epochs": 10}).main(
        ["--data=demo", "--limit=2", *sys.argv[2:]]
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


def compare(title, ours, stock):
    print(f"{title}: squadtune {ours:.1f} s, stock {stock:.1f} s: {stock / ours:.1f} times", flush=True)


if __name__ == "__main__" and sys.argv[1:2] == ["--trivial"]:
    trivial_sweep()
elif __name__ == "__main__":
    ours = timed(HERE.parent / "sweeps" / "dropout_lr.py", "--data=demo", "--device=cpu", "--trials=2")
    compare("launch to first result", ours[0], timed(HERE / "stock_sweep.py", "demo", 2)[0])
    ours = timed(__file__, "--trivial", "--device=cpu", "--trials=100")
    compare("100 trials of 10 reports", ours[1], timed(HERE / "stock_sweep.py", "trivial", 100)[1])
