"""Adam and Adadelta through PyTorch's functions for them.

Its Optimizer classes import its compiler, which would add seconds to the start of every worker.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adadelta import adadelta
from torch.optim.adam import adam


class UpdateRule:
    """It has as much of an Optimizer as a GradScaler uses. `state` holds a tensor for each weight, by name."""

    def __init__(self, weights: list[Tensor], gradients: list[Tensor], lr: Tensor, moments: tuple[str, str]) -> None:
        self.param_groups = [{"params": weights}]
        self.state = {name: [torch.zeros_like(weight) for weight in weights] for name in moments}
        self.state["step"] = [torch.zeros((), device=lr.device) for _ in weights]
        self._weights = weights
        self._gradients = gradients
        self._lr: Any = lr


class Adam(UpdateRule):
    # So a GradScaler leaves `found_inf` here during a step, and need not wait for the GPU to read it.
    _step_supports_amp_scaling = True

    def __init__(self, weights: list[Tensor], gradients: list[Tensor], lr: Tensor) -> None:
        super().__init__(weights, gradients, lr, ("exp_avg", "exp_avg_sq"))

    def step(self) -> None:
        adam(
            self._weights,
            self._gradients,
            self.state["exp_avg"],
            self.state["exp_avg_sq"],
            max_exp_avg_sqs=[],
            state_steps=self.state["step"],
            fused=True,
            capturable=self._lr.is_cuda,
            found_inf=getattr(self, "found_inf", None),
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._lr,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )


class Adadelta(UpdateRule):
    def __init__(self, weights: list[Tensor], gradients: list[Tensor], lr: Tensor) -> None:
        super().__init__(weights, gradients, lr, ("square_avg", "acc_delta"))

    def step(self) -> None:
        adadelta(
            self._weights,
            self._gradients,
            self.state["square_avg"],
            self.state["acc_delta"],
            state_steps=self.state["step"],
            foreach=True,
            capturable=self._lr.is_cuda,
            lr=self._lr,
            rho=0.9,
            eps=1e-6,
            weight_decay=0,
            maximize=False,
        )
