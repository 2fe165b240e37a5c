"""Everything that needs a GPU, meant to fit in ten minutes on an H100. Needs the `test` extra.

Usage: python benchmarks/gpu_checks.py [--train FILE --dev FILE --vectors FILE] [CHECK ...]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from squadtune import flags

ROOT = Path(__file__).parent.parent


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        print(done.stdout)
    done.check_returncode()
    return done.stdout


def tests(data, results):
    """The kernel against nn.LSTM, graphs against plain steps, and every preset's contract."""
    chosen = "gpu or (cuda and preset)"
    summary = python(
        "-m", "pytest", "-q", "-o", "addopts=--import-mode=importlib", "-k", chosen, "tests/models", "tests/training"
    )
    return "skipped" not in summary, summary.splitlines()[-1]


def speed(data, results):
    line = python("benchmarks/bidaf_training.py", *data).strip()
    return float(line.split("squadtune ")[1].split()[0].replace(",", "")) >= 12_000, f"{line} (target 12,000)"


def quality(data, results):
    run = json.loads(python("-m", "squadtune", "train", "bidaf-conditioned", *data, "--results", results, "--json"))
    return run["f1"] >= 75.3, f"F1 {run['f1']:.2f} at epoch {run['epoch']:g} with the paper's settings (target 75.3)"


def sweep(data, results):
    print(python("sweeps/dropout_lr.py", *data, "--results", results, "--trials", "6", "--set", "epochs=2"))
    rows = json.loads(python("-m", "squadtune", "leaderboard", "dropout_lr", "--results", results, "--json"))
    sound = {row["state"] for row in rows} <= {"complete", "stopped"} and rows[0]["f1"] > 65
    return sound, f"{len(rows)} trials through Ray, the best at F1 {rows[0]['f1']:.2f}"


if __name__ == "__main__":
    checks = {check.__name__: check for check in (tests, speed, quality, sweep)}
    parser = flags.Parser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks), help=f"default: {' '.join(checks)}")
    for flag in ("train", "dev", "vectors"):
        parser.add_argument(f"--{flag}", type=lambda text: Path(text).resolve())
    given = vars(parser.parse_args())
    data = ["--device=cuda", *(f"--{flag}={path}" for flag, path in given.items() if flag != "checks" and path)]
    failures = 0
    with tempfile.TemporaryDirectory() as results:
        for name in given["checks"]:
            began = time.monotonic()
            try:
                passed, finding = checks[name](data, results)
            except subprocess.CalledProcessError as error:
                passed, finding = False, f"exit status {error.returncode}"
            failures += not passed
            print(f"{'ok' if passed else 'FAILED'} {name} ({time.monotonic() - began:.0f} s): {finding}", flush=True)
    sys.exit(failures)
