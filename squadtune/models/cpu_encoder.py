"""What makes a pretrained encoder train and answer faster on a CPU. A GPU uses none of it.

B batch, L tokens.
"""

import copy
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from squadtune.models.layers import dropped_on_cpu

_USUAL_TOKENS_A_BATCH = 2048


class _CheapDropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if self.training and self.p and x.is_cpu:
            return dropped_on_cpu(x, self.p)
        return super().forward(x)


def use_cheap_dropout(encoder: nn.Module) -> None:
    for parent in list(encoder.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Dropout:
                parent.register_module(name, _CheapDropout(child.p))


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """PyTorch's own is slower in bfloat16, and with dropout it also draws a random number for each weight."""
    bias = torch.zeros(mask.shape, dtype=query.dtype).masked_fill_(~mask, torch.finfo(query.dtype).min)  # [B, 1, 1, L]
    with torch.autocast("cpu", enabled=False):
        weights = ((query * scaling) @ key.mT).add_(bias).softmax(-1)  # [B, heads, L, L]
        if dropout:
            weights = dropped_on_cpu(weights, dropout)
        return (weights @ value).transpose(1, 2).contiguous(), None


@cache
def cpu_attention() -> str:
    """The name under which transformers knows it."""
    from transformers import AttentionInterface

    AttentionInterface.register("squadtune_cpu", _attend)
    return "squadtune_cpu"


class _PackedLinear(nn.Module):
    """In bfloat16, with its weights laid out once as oneDNN wants them, and not anew in each call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().bfloat16(), _USUAL_TOKENS_A_BATCH)
        self._bias = None if linear.bias is None else linear.bias.detach().bfloat16()

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")


def in_bfloat16(encoder: nn.Module) -> nn.Module:
    """A copy that can only answer."""
    linears = (module for module in encoder.modules() if type(module) is nn.Linear)
    stand_ins: dict[int, Any] = {id(linear): _PackedLinear(linear) for linear in linears}
    return copy.deepcopy(encoder, stand_ins).bfloat16()
