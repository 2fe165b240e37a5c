"""In what precision a model trains and answers on each device."""

from contextlib import AbstractContextManager

import torch
from torch import nn

from squadtune.devices.capabilities import cpu_has_bfloat16, has_bfloat16
from squadtune.models.transformer_reader import TransformerReader
from squadtune.settings import Settings

# Below this, casting costs a CPU more than bfloat16 arithmetic saves.
_HIDDEN_WORTH_CASTING = 64
_WINDOWS_WORTH_A_COPY = 128


def half_type(settings: Settings, device: torch.device) -> torch.dtype | None:
    """bfloat16 where the card has it. On older cards transformers use float16, and the others stay in float32."""
    if has_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" and settings.embedding == "finetuned" else None


def mixed_precision(settings: Settings, device: torch.device, *, training: bool = False) -> AbstractContextManager:
    """A CPU that has bfloat16 trains large models in it. It answers in float32, but see `to_answer_with`."""
    half = half_type(settings, device)
    large = settings.embedding == "finetuned" or settings.hidden >= _HIDDEN_WORTH_CASTING
    if training and large and device.type == "cpu" and cpu_has_bfloat16():
        half = torch.bfloat16
    # A CUDA graph must cast the weights afresh on each replay.
    return torch.autocast(device.type, half, enabled=half is not None, cache_enabled=False)


def to_answer_with(model: nn.Module, device: torch.device, windows: int) -> nn.Module:
    """The model, or for many windows on a CPU with bfloat16, a copy of a transformer in that type."""
    gains = device.type == "cpu" and cpu_has_bfloat16() and windows >= _WINDOWS_WORTH_A_COPY
    return model.to_answer_in_bfloat16() if gains and isinstance(model, TransformerReader) else model
