"""From gradients to new weights: l2, clipping, Adam or Adadelta, weight decay and averaging.

Every rate is a tensor on the device and all state changes in place, so a captured update serves any trial.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from squadtune.settings import Settings
from squadtune.training.update_rules import Adadelta, Adam

RATES = "lr", "l2", "weight_decay", "clip", "ema"


def _trained(model: nn.Module) -> list[Tensor]:
    return [weight for weight in model.parameters() if weight.requires_grad]


class Optimiser:
    def __init__(self, model: nn.Module, averaged: nn.Module | None, settings: Settings, scale_loss: bool) -> None:
        self._weights = _trained(model)
        self._averages = _trained(averaged) if averaged else []
        self._has_l2 = settings.l2 > 0
        self._l2_squared = settings.l2_squared
        # Biases and normalisation gains are not decayed.
        self._decayed = [weight for weight in self._weights if weight.ndim > 1 and settings.weight_decay]
        device = self._weights[0].device
        self.rates = {name: torch.zeros((), device=device) for name in RATES}
        self.gradients = [torch.zeros_like(weight) for weight in self._weights]
        for weight, gradient in zip(self._weights, self.gradients, strict=True):
            weight.grad = gradient
        self.scaler = torch.amp.GradScaler(device.type, enabled=scale_loss)
        self._fresh_scaler = self.scaler.state_dict()
        rule = Adam if settings.optimizer == "adam" else Adadelta
        self._rule: Any = rule(self._weights, self.gradients, self.rates["lr"])

    def state(self) -> dict[str, Tensor]:
        return {
            f"{place}.{name}": tensor
            for name, tensors in self._rule.state.items()
            for place, tensor in enumerate(tensors)
        }

    def reset(self) -> None:
        for tensor in (*self.state().values(), *self.gradients):
            tensor.zero_()
        self.scaler.load_state_dict(self._fresh_scaler)

    def stages(self) -> list[Callable[[], object]]:
        """An update is these in turn, without autograd. One that runs out of memory has changed nothing."""
        return [
            lambda: self.scaler.unscale_(self._rule),
            self._add_l2,
            self._clip,
            self._decay,
            self._step_adam if isinstance(self._rule, Adam) else self._step_adadelta,
            self.scaler.update,
            self._average,
            self.zero_gradients,
        ]

    def zero_gradients(self) -> None:
        torch._foreach_zero_(self.gradients)

    def _add_l2(self) -> None:
        if not self._has_l2:
            return
        if self._l2_squared:
            slope = 2 * self.rates["l2"]
        else:
            slope = self.rates["l2"] / nn.utils.get_total_norm(self._weights)
        torch._foreach_add_(self.gradients, torch._foreach_mul(self._weights, slope))

    def _clip(self) -> None:
        norm = nn.utils.get_total_norm(self.gradients)
        torch._foreach_mul_(self.gradients, (self.rates["clip"] / (norm + 1e-6)).clamp(max=1))

    def _decay(self) -> None:
        if self._decayed:
            torch._foreach_mul_(self._decayed, 1 - self.rates["lr"] * self.rates["weight_decay"])

    def _step_adam(self) -> None:
        self.scaler.step(self._rule)

    def _step_adadelta(self) -> None:
        """Unlike fused Adam, it allocates after it has begun to change its state, so that may need undoing."""
        state = list(self.state().values())
        before = torch._foreach_mul(state, 1.0)
        try:
            self.scaler.step(self._rule)
        except RuntimeError:
            torch._foreach_copy_(state, before)
            raise

    def _average(self) -> None:
        if self._averages:
            moves = torch._foreach_sub(self._weights, self._averages)
            torch._foreach_mul_(moves, 1 - self.rates["ema"])
            torch._foreach_add_(self._averages, moves)
