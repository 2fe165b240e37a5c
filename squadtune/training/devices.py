"""Which device to use, and in what precision."""

import ctypes
import platform
from contextlib import AbstractContextManager

import torch

from squadtune.errors import UserError
from squadtune.models.recurrent import cpu_has_bfloat16, has_bfloat16
from squadtune.settings import Settings

# Below this, casting costs a CPU more than bfloat16 arithmetic saves.
_HIDDEN_WORTH_CASTING = 64
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def device_type(wanted: str | None) -> str:
    return wanted or ("cuda" if torch.cuda.is_available() else "cpu")


def open_device(wanted: str | None) -> torch.device:
    if device_type(wanted) == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError("PyTorch sees no GPU here. Check the driver and PyTorch's build, or pass --device cpu.")
    return torch.device("cuda", torch.cuda.current_device())


def dedicate_process() -> None:
    """Speeds up the CPU path by means that affect the whole process, so a library call must not use it."""
    # Saturated gates make denormal numbers, on which many processors crawl.
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each large tensor back to the system, and faulting the next one in takes half of a step.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def half_type(settings: Settings, device: torch.device) -> torch.dtype | None:
    """bfloat16 where the card has it. On older cards transformers use float16, and the others stay in float32."""
    if has_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" and settings.embedding == "finetuned" else None


def mixed_precision(settings: Settings, device: torch.device, *, training: bool = False) -> AbstractContextManager:
    """A CPU that has bfloat16 trains large models in it, but answers in float32, as any other CPU would."""
    half = half_type(settings, device)
    large = settings.embedding == "finetuned" or settings.hidden >= _HIDDEN_WORTH_CASTING
    if training and large and device.type == "cpu" and cpu_has_bfloat16():
        half = torch.bfloat16
    # A CUDA graph must cast the weights afresh on each replay.
    return torch.autocast(device.type, half, enabled=half is not None, cache_enabled=False)
