"""Which device to use."""

import logging

import torch

from squadtune.devices.nvidia_driver import why_card_is_unusable
from squadtune.errors import UserError

logger = logging.getLogger(__name__)


def device_type(wanted: str | None) -> str:
    """cpu or cuda. A card that PyTorch cannot use is an error, since its owner does not expect to train on a CPU."""
    if wanted == "cpu":
        return "cpu"
    if fault := why_card_is_unusable():
        raise UserError(f"{fault}\nTo go on without the GPU, pass --device cpu.")
    if torch.cuda.is_available():
        return "cuda"
    if wanted == "cuda":
        raise UserError("PyTorch sees no GPU here. Run `squadtune doctor`, or pass --device cpu.")
    return "cpu"


def open_device(wanted: str | None) -> torch.device:
    if device_type(wanted) == "cpu":
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device())


def open_device_to_answer(wanted: str | None) -> torch.device:
    """A CPU gives the same answers, so an unusable card stops only those who asked for it."""
    if wanted is None and (fault := why_card_is_unusable()):
        logger.warning(f"Answering on the CPU. {fault}")
        return torch.device("cpu")
    return open_device(wanted)


def processor_name(device: torch.device) -> str:
    return torch.cuda.get_device_name() if device.type == "cuda" else "CPU"
