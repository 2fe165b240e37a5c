"""The laptop's side of `ray up cluster/ssh.yaml`, against a head and two workers with real sshds."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from cluster.lan import boot, build_the_lan, run
from support import ROOT
from sweep.launching import NAME, TINY, check_mirror, trials_of, wait_for

HERE = Path.cwd()
NODES = {"head": "10.77.0.10", "one": "10.77.0.11", "two": "10.77.0.12"}
CONFIG, SHARED = HERE / "ssh.yaml", HERE / "shared"


def boot_with_sshd(name, address):
    """Every node has its home at the same path, but sees only its own."""
    (HERE / name).mkdir()
    sshd = f"-f /dev/null -h {HERE}/host_key -o AuthorizedKeysFile={HERE}/key.pub -o StrictModes=no -o UsePAM=no"
    steps = [f"mount --bind {HERE / name} {HERE}/home", f"mount --bind {HERE}/passwd /etc/passwd", "mkdir /run/sshd"]
    return boot(name, address, " && ".join([*steps, f"/usr/sbin/sshd -D {sshd}"]))


def build_the_network():
    (HERE / "home").mkdir()
    others = [line for line in Path("/etc/passwd").read_text().splitlines() if not line.startswith("root:")]
    (HERE / "passwd").write_text("\n".join([f"root:*:0:0::{HERE}/home:/bin/bash", *others, ""]))
    for key in ("key", "host_key"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", HERE / key)
    build_the_lan(NODES)
    return {name: boot_with_sshd(name, address) for name, address in NODES.items()}


def edit_the_config():
    """The lines that a user edits; the installed venv in place of a download; and one trial a worker."""
    reuse = f"ln -sfn {sys.prefix} ~/.squadtune-venv"
    edits = {
        "192.0.2.": "10.77.0.",
        "ssh_user: ubuntu": "ssh_user: root",
        "~/.ssh/squadtune": str(HERE / "key"),
        "cuda /mnt/shared/squadtune": f"cpu {SHARED}/results",
        "bash ~/squadtune/cluster/install.sh head": f"{reuse} && mkdir -p ~/.squadtune-versions/python",
        "bash ~/squadtune/cluster/install.sh worker": f"{reuse} && ls ~/.squadtune-versions/python",
        "ray start --head": "ray start --num-cpus=0 --head",
        "ray start --address": "ray start --num-cpus=1 --address",
    }
    text = (ROOT / "cluster" / "ssh.yaml").read_text()
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    CONFIG.write_text(text)


def on_head(command, *options):
    return run("ray", "exec", CONFIG, *options, f"cd squadtune && {command}")


def on_head_directly(command):
    return run(
        "ssh",
        "-i",
        HERE / "key",
        "-o",
        "StrictHostKeyChecking=no",
        "-o",
        "UserKnownHostsFile=/dev/null",
        NODES["head"],
        command,
    )


def running_on(node):
    trials = trials_of(HERE / "head" / "squadtune")
    return [trial for trial in trials if trial.state == "running" and trial.device.endswith(f" {node}") and trial.curve]


nodes = build_the_network()
edit_the_config()
run("env", "RAY_USAGE_STATS_ENABLED=1", "ray", "up", "--yes", CONFIG)
assert {path.name for path in (HERE / "head" / "squadtune").iterdir()} == {
    "pyproject.toml", "README.md", "squadtune", "sweeps", "cluster", "results",
}  # fmt: skip

sweep = "python sweeps/dropout_lr.py --data demo --limit 320 --set hidden=8 --set epochs=24"
wait_for(lambda: "/2.0 CPU" in on_head("ray status || true"))
as_a_job = f"ray job submit --address http://127.0.0.1:8265 --working-dir sweeps -- {sweep.replace('sweeps/', '')}"
refused = on_head(f"{as_a_job} --results /tmp/lost --storage ~/not-shared || echo status $?")
assert re.search(r"On (one|two): .*not there", refused) and "status 1" in refused and "Traceback" not in refused, (
    refused
)

on_head(f"{sweep} --trials 8 > ~/sweep.log 2>&1; echo $? > ~/status", "--tmux")
victim = wait_for(lambda: running_on("one") and running_on("two"))[0]
nodes["two"].kill()
wait_for((HERE / "head" / "status").exists, 300)
assert (HERE / "head" / "status").read_text().strip() == "0", (HERE / "head" / "sweep.log").read_text()
assert "worker died" in (HERE / "head" / "sweep.log").read_text()

listening = run("nsenter", "--net", "-t", nodes["head"].pid, "ss", "-Hltn")
assert sorted(re.findall(r"\S+:(?:5000|8265)\b", listening)) == ["127.0.0.1:5000", "127.0.0.1:8265"], listening
assert "http://127.0.0.1:5000/#/experiments/" in on_head(f"squadtune ui {NAME}")
stranger = subprocess.run(
    ["ray", "status", f"--address={NODES['head']}:6379"],
    env=os.environ | {"RAY_AUTH_TOKEN": "guess"},
    capture_output=True,
    text=True,
)
assert stranger.returncode and "uthenticat" in stranger.stderr + stranger.stdout, stranger
check_mirror(HERE / "head" / "squadtune")

with_usage_stats = on_head("grep -lz RAY_USAGE_STATS_ENABLED=1 /proc/$(pgrep -o gcs_server)/environ || true")
assert "environ" not in with_usage_stats.replace("/environ ||", ""), with_usage_stats
run("ray", "rsync-down", CONFIG, "~/squadtune/results", HERE / "copied")
assert (HERE / "copied" / "results" / NAME / "study.db").exists()

# The tmux server of the sweep above is still there, with the environment of the first `ray up`.
CONFIG.write_text(CONFIG.read_text().replace(f"{SHARED}/results", f"{SHARED}/changed 2.5"))
overnight = "sweeps/dropout_lr.py", *TINY, "--set", "epochs=1", "--trials", "1", "--refit", "--name", "a night"
run("env", f"SQUADTUNE_CLUSTER={CONFIG}", "bash", "cluster/overnight.sh", *overnight)
(log,) = wait_for(lambda: list(SHARED.glob("changed/logs/*.log")), 300)
assert "at $2.5 an hour" in log.read_text() and "ended with status 0" in log.read_text(), log.read_text()
wait_for(lambda: "No nodes remaining" in on_head_directly("tmux capture-pane -p -S -50"))

for node in nodes.values():
    node.kill()
(HERE / "laptop").mkdir()
run("squadtune", "fetch", SHARED / "results", NAME, cwd=HERE / "laptop")
rows = json.loads(run("squadtune", "leaderboard", NAME, "--json", cwd=HERE / "laptop"))
assert len(rows) == 8 and all(row["state"] in ("complete", "stopped") and row["f1"] for row in rows)
continued = trials_of(HERE / "laptop")[victim.number]
assert continued.curve[: len(victim.curve)] == victim.curve
assert (HERE / "laptop" / "results" / NAME / "model").is_dir()
run("squadtune", "fetch", SHARED / "changed", cwd=HERE / "laptop")
assert {"model", "refit", "report.html"} <= {path.name for path in (HERE / "laptop" / "results" / "a night").iterdir()}
