import shutil
import subprocess
from pathlib import Path

import pytest
from cluster.namespaces import run_on_a_machine
from support import ROOT


def test_ray_up(tmp_path):
    if not Path("/usr/sbin/sshd").exists() or not all(map(shutil.which, ("ssh", "rsync", "tmux"))):
        pytest.skip("needs sshd, ssh, rsync and tmux")
    run_on_a_machine("scenario_ssh.py", tmp_path)


def test_gpu_workers_scale_up_from_zero_and_back_when_the_driver_dies(tmp_path):
    run_on_a_machine("scenario_autoscaler.py", tmp_path)


def test_the_aws_files_bootstrap_and_a_sweep_resumes_from_s3(tmp_path):
    run_on_a_machine("scenario_aws.py", tmp_path)


def test_a_slurm_job_goes_on_with_its_sweep_when_its_time_ends(tmp_path):
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))):
        pytest.skip("needs slurmctld, slurmd, slurm-client and munge")
    run_on_a_machine("scenario_slurm.py", tmp_path)


@pytest.mark.parametrize(("aws", "status"), [("echo 123456789012", 0), ("exit 255", 255), ("echo None", 1)])
def test_a_node_on_aws_gets_its_bucket_or_fails_to_set_up(aws, status, tmp_path):
    (tmp_path / "aws").write_text(f"#!/bin/sh\n{aws}\n")
    (tmp_path / "aws").chmod(0o755)
    environment = {
        "HOME": tmp_path,
        "PATH": f"{tmp_path}:/usr/bin:/bin",
        "LD_LIBRARY_PATH": "/cudnn",
        "TMUX_TMPDIR": tmp_path,
    }
    assert (
        subprocess.run(["bash", ROOT / "cluster" / "aws-environment.sh", "1.01"], env=environment).returncode == status
    )
    shown = "source ~/.squadtune-environment; echo $SQUADTUNE_STORAGE $SQUADTUNE_PRICE $LD_LIBRARY_PATH"
    printed = subprocess.run(["bash", "-c", shown], env=environment, capture_output=True, text=True).stdout
    assert printed.strip() == ("/cudnn" if status else "s3://squadtune-123456789012 1.01")
