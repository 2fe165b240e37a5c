"""From gradients to new weights: l2, clipping, Adam or Adadelta, weight decay and averaging.

Every rate is a tensor on the device and all state changes in place, so a captured update serves any trial.
"""

import torch
from torch import Tensor, nn

from squadtune.settings import Settings

RATES = "lr", "l2", "weight_decay", "clip", "ema"


class Optimiser:
    def __init__(self, model: nn.Module, averaged: nn.Module | None, settings: Settings, scale_loss: bool) -> None:
        self._weights: list[Tensor] = [weight for weight in model.parameters() if weight.requires_grad]
        self._averages: list[Tensor] = [w for w in averaged.parameters() if w.requires_grad] if averaged else []
        self._l2, self._l2_squared = settings.l2 > 0, settings.l2_squared
        # Biases and normalisation gains are not decayed.
        self._decayed = [weight for weight in self._weights if weight.ndim > 1 and settings.weight_decay]
        device = self._weights[0].device
        self.rates = {name: torch.zeros((), device=device) for name in RATES}
        self.gradients = [torch.zeros_like(weight) for weight in self._weights]
        for weight, gradient in zip(self._weights, self.gradients, strict=True):
            weight.grad = gradient
        self.scaler = torch.amp.GradScaler(device.type, enabled=scale_loss)
        self._fresh_scaler = self.scaler.state_dict()
        lr, capturable = self.rates["lr"], device.type == "cuda"
        self._rule: torch.optim.Optimizer = (
            torch.optim.Adam(self._weights, lr, fused=True, capturable=capturable)
            if settings.optimizer == "adam"
            else torch.optim.Adadelta(self._weights, lr, foreach=True, capturable=capturable)
        )
        self._rule.step()  # With zero gradients this only creates the state.

    def state(self) -> dict[str, Tensor]:
        return {
            f"{place}.{name}": tensor
            for place, weight in enumerate(self._weights)
            for name, tensor in self._rule.state[weight].items()
        }

    def reset(self) -> None:
        for tensor in (*self.state().values(), *self.gradients):
            tensor.zero_()
        self.scaler.load_state_dict(self._fresh_scaler)

    @torch.no_grad()
    def update(self) -> None:
        rates = self.rates
        self.scaler.unscale_(self._rule)
        if self._l2:
            slope = 2 * rates["l2"] if self._l2_squared else rates["l2"] / nn.utils.get_total_norm(self._weights)
            torch._foreach_add_(self.gradients, torch._foreach_mul(self._weights, slope))
        norm = nn.utils.get_total_norm(self.gradients)
        torch._foreach_mul_(self.gradients, (rates["clip"] / (norm + 1e-6)).clamp(max=1))
        if self._decayed:
            torch._foreach_mul_(self._decayed, 1 - rates["lr"] * rates["weight_decay"])
        self.scaler.step(self._rule)
        self.scaler.update()
        if self._averages:
            moves = torch._foreach_sub(self._weights, self._averages)
            torch._foreach_mul_(moves, 1 - rates["ema"])
            torch._foreach_add_(self._averages, moves)
        torch._foreach_zero_(self.gradients)
