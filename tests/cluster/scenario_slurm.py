"""cluster/slurm.sbatch on a real slurmctld and two slurmd, each node in namespaces of its own."""

import subprocess
import sys
import time
from pathlib import Path

from cluster.lan import boot, build_the_lan, run
from support import ROOT
from sweep.launching import NAME, TINY, check_mirror, trials_of, wait_for

HERE = Path.cwd()
NODES = {"one": "10.77.0.11", "two": "10.77.0.12"}
# Slurm looks at time limits only every half minute, so by default the test sends the warning itself.
WAITS_FOR_THE_LIMIT = (HERE / "wait-for-the-limit").exists()
(HERE / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost=controller(10.77.0.1)
SlurmUser=root
AuthInfo=socket={HERE}/munge.socket,cred_expire=5
StateSaveLocation={HERE}/state
SlurmdSpoolDir=/run/slurmd
SlurmctldLogFile={HERE}/slurmctld.log
SlurmdLogFile={HERE}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
KillWait=5
NodeName=one NodeAddr={NODES["one"]} CPUs=1
NodeName=two NodeAddr={NODES["two"]} CPUs=1
PartitionName=all Nodes=ALL Default=YES
""")
SLURM = "env", f"SLURM_CONF={HERE}/slurm.conf"

run("hostname", "controller")
build_the_lan(NODES | {"controller": "10.77.0.1"})
run("mount", "--bind", HERE / "hosts", "/etc/hosts")
run("mungekey", "--create", f"--keyfile={HERE}/munge.key")
munge = "--foreground", "--force", f"--key-file={HERE}/munge.key", f"--socket={HERE}/munge.socket"
subprocess.Popen(["munged", *munge, "--pid-file=/run/munged.pid", "--seed-file=/run/munged.seed"])
wait_for((HERE / "munge.socket").exists)
subprocess.Popen([*SLURM, "slurmctld", "-D"], stderr=subprocess.DEVNULL)
for name, address in NODES.items():
    boot(name, address, f"until ip route | grep -q eth0; do sleep 0.1; done; {' '.join(SLURM)} slurmd -D 2>/dev/null")
wait_for(lambda: run(*SLURM, "sinfo", "--noheader", "--format=%T %D").strip() == "idle 2")

(HERE / "test.csv").write_text("context,question,answer\nAda settled in Oakford.,Where did Ada settle?,Oakford\n")
sweep = ROOT / "sweeps" / "dropout_lr.py", *TINY, "--set", "epochs=100000", "--set", "eval_every=2"
sweep += "--trials", "2", "--test", "test.csv"
sized = "--cpus-per-task=1", "--output=job.log", "--parsable"
sized += ("--time=2", "--signal=B:USR1@30") if WAITS_FOR_THE_LIMIT else ()
# sbatch refuses any mention of GPUs on a cluster that has none.
script = (ROOT / "cluster" / "slurm.sbatch").read_text()
(HERE / "slurm.sbatch").write_text(script.replace("#SBATCH --gpus-per-node=1\n", ""))
job = run(*SLURM, "sbatch", *sized, "slurm.sbatch", *sweep, cwd=HERE).strip()


def job_says(text):
    return text in run(*SLURM, "scontrol", "show", "job", job)


def log():
    return (HERE / "job.log").read_text()


def both_train_past(steps):
    assert not job_says("JobState=FAILED"), log()
    trials = trials_of(HERE)
    return len(trials) == 2 and all(t.curve and t.curve[-1].step > at for t, at in zip(trials, steps, strict=True))


def start_again(restarts):
    """Returns the trials as the last job left them."""
    wait_for(lambda: job_says(f"Restarts={restarts}") and job_says("JobState=PENDING"))
    left = trials_of(HERE)
    assert [trial.state for trial in left] == ["interrupted"] * 2, log()
    run(*SLURM, "scontrol", "update", f"JobId={job}", "StartTime=now")
    return left


wait_for(lambda: time.sleep(0.3) or both_train_past([0, 0]))
assert {trial.device for trial in trials_of(HERE)} == {"CPU on one", "CPU on two"}
if not WAITS_FOR_THE_LIMIT:
    run(*SLURM, "scancel", "--batch", "--signal=USR1", job)
before = start_again(1)
assert "time is up" in log()
if WAITS_FOR_THE_LIMIT:
    wait_for(lambda: time.sleep(0.3) or both_train_past([trial.curve[-1].step for trial in before]))
    run(*SLURM, "scontrol", "requeue", job)  # As pre-emption does.
    before = start_again(2)
wait_for(lambda: time.sleep(0.3) or both_train_past([trial.curve[-1].step for trial in before]))
for number in "01":
    run(sys.executable, "-m", "squadtune", "stop", NAME, number, cwd=HERE)
wait_for(lambda: time.sleep(0.3) or not (job_says("JobState=RUNNING") or job_says("JobState=COMPLETING")))
assert job_says("JobState=COMPLETED") and "Scored on CPU on" in log() and "Traceback" not in log(), log()
for old, new in zip(before, trials_of(HERE), strict=True):
    assert new.curve[: len(old.curve)] == old.curve
check_mirror(HERE)
