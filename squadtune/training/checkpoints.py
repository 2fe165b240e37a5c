"""A trainer's state and a model's weights as safetensors in a trial's folder."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from squadtune.storage.trial_folder import TrialFolder
from squadtune.training.trainer import Trainer

_BYTES_WORTH_A_FILE = 2**20


def snapshot(trainer: Trainer, steps_in_loss: int) -> dict[str, Tensor]:
    """A copy of the trainer's state on the host, which another thread can write while training goes on."""
    state = trainer.state() | {"loss.steps": torch.tensor(steps_in_loss)}
    # Copying also parts tensors that share memory, as tied weights and cuDNN's do, which safetensors refuses.
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in state.items()
    }


def serialise(tensors: Mapping[str, Tensor]) -> bytes:
    # `safetensors.torch.save` holds the interpreter's lock throughout, for seconds with BERT. `save_file` does not.
    if sum(tensor.nbytes for tensor in tensors.values()) < _BYTES_WORTH_A_FILE:
        return safetensors.torch.save(dict(tensors))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "tensors"
        safetensors.torch.save_file(dict(tensors), path)
        return path.read_bytes()


def restore_checkpoint(folder: TrialFolder, trainer: Trainer) -> tuple[int, int]:
    """Loads the latest whole checkpoint. Returns its step and the steps that its loss sums; zeros if there is none."""
    for step, payload in folder.checkpoints():
        state = safetensors.torch.load(payload)
        trainer.restore(state)
        return step, int(state["loss.steps"])
    return 0, 0
