"""Small pieces that the other parts share."""

import torch
from torch import Tensor, nn

from squadtune.data.batches import Batch

# Finite, so that sums and products of masked scores stay finite too.
IMPOSSIBLE = -1e9


def masked_softmax(scores: Tensor, mask: Tensor, dim: int = -1) -> Tensor:
    return scores.float().masked_fill(~mask, IMPOSSIBLE).softmax(dim).to(scores.dtype)


def log_probabilities(logits: tuple[Tensor, Tensor], batch: Batch) -> Tensor:
    """Of the answer's start and of its end, [B, 2, T]."""
    scores = torch.stack(tuple(logits), dim=1).float()
    return scores.masked_fill(~batch.context.mask[:, None], IMPOSSIBLE).log_softmax(-1)


def dropped_on_cpu(x: Tensor, rate: float) -> Tensor:
    """The CPU's generator is serial and would take a tenth of a step, so each draw of 64 bits serves four values."""
    draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: x.numel()].view(x.shape).ge_(int(rate * 2**16) - 2**15)
    return (x * kept.to(x.dtype)).mul_(1 / (1 - rate))


class Dropout(nn.Module):
    """Dropout at the trial's rate. The rate is a tensor, so one CUDA graph serves every trial."""

    rate: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rate", torch.zeros(()), persistent=False)

    def set_dropout(self, rate: float) -> None:
        self.rate.fill_(rate)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        if x.is_cpu and not torch.compiler.is_compiling():
            return dropped_on_cpu(x, float(self.rate))
        kept = torch.rand(x.shape, device=x.device) >= self.rate
        return (x * kept / (1 - self.rate)).to(x.dtype)


def set_dropout(model: nn.Module, rate: float) -> None:
    for module in model.modules():
        if callable(setter := getattr(module, "set_dropout", None)):
            setter(rate)
