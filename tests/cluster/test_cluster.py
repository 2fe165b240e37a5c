import shutil
from pathlib import Path

import pytest
from cluster.namespaces import run_on_a_machine


def test_ray_up(tmp_path):
    if not Path("/usr/sbin/sshd").exists() or not all(map(shutil.which, ("ssh", "rsync", "tmux"))):
        pytest.skip("needs sshd, ssh, rsync and tmux")
    run_on_a_machine("scenario_ssh.py", tmp_path)


def test_gpu_workers_scale_up_from_zero_and_back_when_the_driver_dies(tmp_path):
    run_on_a_machine("scenario_autoscaler.py", tmp_path)


def test_the_aws_files_bootstrap_and_a_sweep_resumes_from_s3(tmp_path):
    run_on_a_machine("scenario_aws.py", tmp_path)
