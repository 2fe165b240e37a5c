"""A card that PyTorch cannot use is named as such, before anything is downloaded or written."""

import os
from unittest.mock import Mock

import pytest
import torch
from support import command_json, refusal

from squadtune import Sweep, cli, loguniform
from squadtune.devices.selection import device_type, open_device_to_answer
from squadtune.errors import UserError
from squadtune.sweep.options import RunOptions
from squadtune.sweep.resources import choose_resources
from squadtune.training import checkup

SWEEP = Sweep("test", space={"lr": loguniform(1e-4, 1e-2)})


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Makes `nvidia-smi` say something, on a machine where PyTorch sees no GPU."""

    def with_driver(says, status=0, cuda="13.0"):
        program = tmp_path / "bin" / "nvidia-smi"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\necho '{says}'\nexit {status}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setattr(torch.version, "cuda", cuda)

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SQUADTUNE_DEVICE")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # It asks NVML, which works with any driver.
    return with_driver


@pytest.mark.parametrize("flags", [[], ["--device", "cuda"]])
@pytest.mark.parametrize(
    ("main", "command"), [(SWEEP.main, []), (cli.main, ["train", "bidaf"])], ids=["sweep", "train"]
)
def test_an_old_driver_is_named_with_its_remedy_before_anything_starts(machine, main, command, flags, capsys):
    machine("NVIDIA A10G, 550.54.15")
    message = refusal(capsys, main, *command, *flags)
    assert "A10G has driver 550.54.15" in message and "needs driver 580" in message and "--device cpu" in message
    assert "Data:" not in message and not os.path.exists("results")


@pytest.mark.parametrize(
    ("says", "status", "cuda", "message"),
    [
        ("Tesla T4, 580.65", 0, None, "CPU build"),
        ("Tesla T4, 580.65", 0, "13.0", "CUDA_VISIBLE_DEVICES"),
        ("Failed to initialize NVML: Driver/library version mismatch", 18, "13.0", "Restart"),
    ],
)
def test_each_cause_has_its_own_remedy(machine, says, status, cuda, message):
    machine(says, status, cuda)
    with pytest.raises(UserError, match=message):
        device_type(None)
    assert device_type("cpu") == "cpu"


def test_a_card_that_is_older_than_pytorchs_kernels_is_refused(monkeypatch):
    answers = {"is_available": True, "get_arch_list": ["sm_75", "sm_100"], "get_device_name": "V100"}
    for name, answer in (answers | {"get_device_capability": (7, 0)}).items():
        monkeypatch.setattr(torch.cuda, name, Mock(return_value=answer))
    with pytest.raises(UserError, match=r"V100 has compute capability 7\.0.*needs 7\.5"):
        device_type(None)


def test_no_card_and_a_hidden_card_mean_the_cpu(machine, monkeypatch):
    machine("NVIDIA-SMI has failed because it could not communicate with the NVIDIA driver.", 9)
    assert device_type(None) == "cpu"
    machine("NVIDIA A10G, 550.54.15")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert device_type(None) == "cpu"


def test_answering_goes_on_without_the_card_and_says_why(machine, caplog):
    machine("NVIDIA A10G, 550.54.15")
    assert open_device_to_answer(None).type == "cpu"
    assert "needs driver 580" in caplog.text


def test_the_doctor_fails_on_an_old_driver_and_times_a_cpu(machine, capsys, monkeypatch):
    machine("NVIDIA A10G, 550.54.15")
    with pytest.raises(SystemExit, match="1"):
        cli.main(["doctor"])
    assert "FAULT  GPU       The NVIDIA A10G has driver 550" in capsys.readouterr().out
    machine("No devices were found", 6)
    monkeypatch.setattr(checkup, "_SECONDS_TO_TIME", 0)
    monkeypatch.setitem(checkup.MODEL, "hidden", 8)
    versions, gpu, speed = command_json(capsys, "doctor")
    assert "torch 2." in versions["text"] and "No devices were found" in gpu["text"]
    assert speed["is_sound"] and "CPU threads" in speed["text"]


@pytest.mark.parametrize(
    ("gpus", "parallel", "share", "slots", "each"),
    [(1, None, None, 1, 1), (4, None, None, 4, 1), (1, 3, None, 3, 0.3333), (2, 3, None, 3, 0.5), (2, 9, 0.5, 4, 0.5)],
)
def test_trials_share_the_gpus_that_pytorch_counts(gpus, parallel, share, slots, each, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    options = RunOptions.of(parallel=parallel, gpus_per_trial=share, address=None)
    resources = choose_resources(options, "cuda", 48, None, small=False, useful=12)
    assert (resources.local_gpus, resources.slots, resources.gpus_per_trial) == (gpus, slots, each)
