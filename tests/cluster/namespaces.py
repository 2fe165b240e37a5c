"""Machines made of Linux namespaces. `ray stop` kills by name, so clusters are only ever started inside these."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

UNSHARE = "unshare", "--net", "--pid", "--mount", "--uts", "--fork", "--kill-child", "--mount-proc"


def machine(folder, script):
    """The command for a machine with no route out and its own /tmp, in which this checkout and `folder` stay."""
    kept = [Path(path) for path in (sys.prefix, ROOT, folder) if Path(path).is_relative_to("/tmp")]
    steps = ["ip link set lo up", "mount --rbind /tmp /mnt"]
    steps += [f"mount -t tmpfs tmpfs {path}" for path in ("/tmp", "/dev/shm", "/run")]
    steps += [f"mkdir -p {path} && mount --rbind /mnt/{path.relative_to('/tmp')} {path}" for path in kept]
    # The shell stays, as process 1, to reap orphans.
    return [*UNSHARE, "bash", "-c", " && ".join([*steps, f"cd {folder}", script]) + "; exit $?"]


def run_on_a_machine(scenario, folder):
    """Runs a script that asserts for itself."""
    if subprocess.run(machine(folder, "true"), capture_output=True).returncode:
        pytest.skip("needs iproute2 and the right to make network, PID and mount namespaces")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "SQUADTUNE_"))}
    environment |= {
        "HOME": str(folder),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "tests"),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = machine(folder, shlex.join([sys.executable, str(Path(__file__).with_name(scenario))]))
    with (folder / "scenario.log").open("w") as log:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=600)
    assert done.returncode == 0, (folder / "scenario.log").read_text()[-6000:]
