"""Whether a trial costs the driver more late in a long sweep.

Usage: python benchmarks/scale.py
It runs 1,000 of orchestration.py's trivial trials with ASHA, MLflow, a time limit and a folder as --storage.
"""

import itertools
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from orchestration import trivial_sweep

TRIALS = 1000
STRETCH = 100
ENDED = r"Trial \d.* (complete|stopped) at"
NAME = "trivial-demo"


def sweep(folder, trials):
    """The clock and the driver's CPU time as each trial ends."""
    command = [sys.executable, __file__, f"--trials={trials}", "--time=1d", "--storage=storage"]
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as driver:
        ends = [(time.time(), sum(driver.cpu_times()[:2])) for line in driver.stderr if re.match(ENDED, line)]
    assert driver.wait() == 0 and len(ends) == trials
    return ends


def print_costs(folder, ends):
    from squadtune.search.study import Study

    trials = Study.open(Path(folder, "results"), NAME).trials
    for first, last in itertools.pairwise(range(0, TRIALS + 1, STRETCH)):
        began, cpu_before = ends[first]
        ended, cpu = ends[last - 1]
        reports = sum(began < point.clock <= ended for trial in trials for point in trial.curve)
        print(
            f"trials {first} to {last}: driver {1000 * (cpu - cpu_before) / (STRETCH - 1):.0f} ms of CPU a trial, "
            f"{1000 * (cpu - cpu_before) / reports:.1f} ms a report; {reports / (ended - began):.0f} reports a second"
        )


if __name__ == "__main__" and sys.argv[1:]:
    trivial_sweep(sys.argv[1:], default_search=True)
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_costs(scratch, sweep(scratch, TRIALS))
