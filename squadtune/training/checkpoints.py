"""A trainer's state and a model's weights as safetensors in a trial's folder."""

from collections.abc import Mapping

import safetensors.torch
import torch
from torch import Tensor

from squadtune.training.trainer import Trainer
from squadtune.trial_folder import TrialFolder


def serialise(tensors: Mapping[str, Tensor]) -> bytes:
    # Copies, since safetensors refuses tensors that share memory, as tied weights and cuDNN's do.
    copies = {
        name: t.detach().to("cpu", copy=True, memory_format=torch.contiguous_format) for name, t in tensors.items()
    }
    return safetensors.torch.save(copies)


def save_checkpoint(folder: TrialFolder, trainer: Trainer, step: int, steps_in_loss: int) -> None:
    folder.save("checkpoint", step, serialise(trainer.state() | {"loss.steps": torch.tensor(steps_in_loss)}))


def restore_checkpoint(folder: TrialFolder, trainer: Trainer) -> tuple[int, int]:
    """Loads the latest whole checkpoint. Returns its step and the steps that its loss sums; zeros if there is none."""
    for step, payload in folder.checkpoints():
        state = safetensors.torch.load(payload)
        trainer.restore(state)
        return step, int(state["loss.steps"])
    return 0, 0
