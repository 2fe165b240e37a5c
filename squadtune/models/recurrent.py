"""Recurrent layers that ignore padding without packing, which is slow on every device.

B batch, T tokens, D input width, H hidden units.
"""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from squadtune.devices.capabilities import allows_fast_paths, card_of, cpu_has_bfloat16, has_bfloat16
from squadtune.devices.memory import is_out_of_memory
from squadtune.errors import first_line
from squadtune.models.cpu_recurrence import STEPS
from squadtune.models.lstm_tiles import choose_tile

logger = logging.getLogger(__name__)

CELLS: dict[str, Any] = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}
_KERNEL_TOLERANCE = 0.05


def reader_of(cell: Any, x: Tensor) -> Callable[[Tensor | None], Tensor]:
    """From an initial state [1, B, H] to the cell's states [B, T, H] on x, for a pointer that reads x twice.

    Its batches are small. So on a CPU a step's overhead outweighs its arithmetic, and our own steps are faster.
    """
    if not (x.is_cpu and cell.mode in STEPS):
        return partial(run_cell, cell, x)
    inputs = nn.functional.linear(x.transpose(0, 1), cell.weight_ih_l0, cell.bias_ih_l0).float()

    @torch.autocast("cpu", enabled=False)
    def read(initial: Tensor | None) -> Tensor:
        state = inputs.new_zeros(len(x), cell.hidden_size) if initial is None else initial[0]
        return STEPS[cell.mode].apply(inputs, state, cell.weight_hh_l0, cell.bias_hh_l0).transpose(0, 1)

    return read


def run_cell(cell: nn.Module, x: Tensor, initial: Tensor | None = None) -> Tensor:
    if x.is_cpu and cpu_has_bfloat16():
        return cell(x.float(), initial)[0]
    # Autocast would run cuDNN in float16, whose small gradients vanish without loss scaling.
    with torch.autocast(x.device.type, enabled=False):
        return cell(x.float(), initial)[0]


class BiRNN(nn.Module):
    """What a bidirectional layer computes on packed sequences: [B, T, D] to [B, T, 2H], zero in the padding."""

    def __init__(self, cell: str, width: int, hidden: int) -> None:
        super().__init__()
        self.onward, self.reverse = (CELLS[cell](width, hidden, batch_first=True) for _ in range(2))
        self.cell = cell
        self.hidden = hidden
        self.width = 2 * hidden

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        if self.cell == "lstm" and x.is_cuda and kernel_suits(self.hidden, x.device):
            states = self.with_kernel(x, mask, torch.bfloat16)
            return states if torch.is_autocast_enabled("cuda") else states.to(x.dtype)
        return self.unpacked(x, mask)

    def unpacked(self, x: Tensor, mask: Tensor) -> Tensor:
        """Each row is reversed within its own length, so both directions meet the padding last."""
        batch, steps = mask.shape
        position = torch.arange(steps, device=x.device)
        mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - position, position)
        order = (mirrored + steps * torch.arange(batch, device=x.device)[:, None]).flatten()

        def mirror(sequences: Tensor) -> Tensor:
            return sequences.flatten(0, 1).index_select(0, order).view(batch, steps, -1)

        states = run_cell(self.onward, x), mirror(run_cell(self.reverse, mirror(x)))
        return torch.cat(states, dim=-1) * mask[..., None]

    def with_kernel(self, x: Tensor, mask: Tensor, dtype: torch.dtype) -> Tensor:
        from squadtune.models.lstm_kernel import Recurrence

        cells = self.onward, self.reverse
        projection = torch.cat([cell.weight_ih_l0 for cell in cells]).to(dtype)
        bias = torch.cat([cell.bias_ih_l0 + cell.bias_hh_l0 for cell in cells]).to(dtype)
        recurrent = torch.stack([cell.weight_hh_l0 for cell in cells]).to(dtype)
        inputs = nn.functional.linear(x.to(dtype), projection, bias)
        return Recurrence.apply(inputs.contiguous(), recurrent, mask.sum(1, dtype=torch.int32))


def _kernel_error(hidden: int, batch: int, device: torch.device) -> float:
    """The kernel's largest relative error in states and gradients, on short sequences of several lengths."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad(), torch.autocast(device.type, enabled=False):
        layer = BiRNN("lstm", 16, hidden).to(device)
        x = torch.randn(batch, 8, 16).to(device)
        mask = (torch.arange(8) <= torch.arange(batch)[:, None] % 8).to(device)
        ours, plain = (
            [states, *torch.autograd.grad(states.float().square().sum(), list(layer.parameters()))]
            for states in (layer.with_kernel(x, mask, torch.bfloat16), layer.unpacked(x, mask))
        )
        return torch.stack([(a - b).norm() / b.norm() for a, b in zip(ours, plain, strict=True)]).max().item()


def kernel_is_meant_for(hidden: int, device: torch.device) -> bool:
    return allows_fast_paths(device) and has_bfloat16(device) and choose_tile(hidden, 1, card_of(device)).fits


def kernel_fault(hidden: int, device: torch.device) -> str | None:
    """Why the Triton kernel cannot be used, if it does not build or does not agree with cuDNN."""
    # The larger batch gets the taller tile, on the cards that have one.
    one_launch = choose_tile(hidden, 1, card_of(device)).rows_a_launch
    try:
        for batch in (min(one_launch, 20), one_launch + 1):
            error = _kernel_error(hidden, batch, device)
            if not error < _KERNEL_TOLERANCE:
                return f"its results are off by {error:.0%}"
    except Exception as failure:  # No Triton, no C compiler or too little shared memory, each with its own type.
        if is_out_of_memory(failure):
            raise  # That says nothing about the kernel, and must not be remembered.
        return first_line(failure)
    return None


@cache
def kernel_suits(hidden: int, device: torch.device) -> bool:
    """Whether to use the Triton kernel on this card. It is tried once a process."""
    if not kernel_is_meant_for(hidden, device):
        return False
    fault = kernel_fault(hidden, device)
    if fault:
        logger.warning(f"Using cuDNN's slower LSTM, since the Triton one cannot run here: {fault}")
    return fault is None
