"""A plain RNN's and a GRU's steps on the CPU, with their gradients written out.

PyTorch fuses only the LSTM there. For these two it records a dozen operations a step, and adds to the weights'
gradient at each. Here a step back is one matrix product, and the weights' gradient is one product for all the steps.

T steps, B batch, H hidden units. `inputs` [T, B, H or 3H] have been through the cell's input weights.
"""

import itertools
from typing import Any

import torch
from torch import Tensor


def _states_from(initial: Tensor, steps: int) -> Tensor:
    states = initial.new_empty(steps + 1, *initial.shape)
    states[0] = initial
    return states


def _weight_gradients(hidden_gradients: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
    flat = hidden_gradients.flatten(0, 1)
    return flat.T @ states[:-1].flatten(0, 1), flat.sum(0)


class RnnSteps(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, initial: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        states = _states_from(initial, len(inputs))
        torch.add(inputs, bias, out=states[1:])
        transposed = weight.T.contiguous()
        for before, after in itertools.pairwise(states):
            after.addmm_(before, transposed).tanh_()
        context.save_for_backward(states, weight)
        return states[1:]

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, ...]:
        states, weight = context.saved_tensors
        gradients = 1 - states[1:].square()  # The slope of tanh, which each step turns into its input's gradient.
        carried = torch.zeros_like(states[0])
        for gradient, from_outside in zip(gradients.unbind()[::-1], outer.unbind()[::-1], strict=True):
            carried = gradient.mul_(carried.add_(from_outside)) @ weight
        return gradients, carried, *_weight_gradients(gradients, states)


class GruSteps(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, initial: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        size = initial.shape[1]
        states = _states_from(initial, len(inputs))
        # Each step turns its share of these into the reset gate, the update gate and the new state's hidden term.
        gates = bias.expand_as(inputs).contiguous()
        gates[..., : 2 * size] += inputs[..., : 2 * size]
        candidates = inputs[..., 2 * size :].contiguous()
        reset, update, hidden_term = gates.split(size, dim=-1)
        transposed = weight.T.contiguous()
        steps = zip(
            states[:-1], states[1:], gates, gates[..., : 2 * size], reset, update, hidden_term, candidates, strict=True
        )
        for before, after, all_three, both_gates, r, z, term, candidate in steps:
            all_three.addmm_(before, transposed)
            both_gates.sigmoid_()
            candidate.addcmul_(r, term).tanh_()
            torch.lerp(candidate, before, z, out=after)
        context.save_for_backward(states, weight, gates, candidates)
        return states[1:]

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, ...]:
        states, weight, gates, candidates = context.saved_tensors
        reset, update, hidden_term = gates.chunk(3, dim=-1)
        # How a step's new state changes with each part of its input.
        by_candidate = (1 - update) * (1 - candidates.square())
        by_reset = by_candidate * hidden_term * reset * (1 - reset)
        by_update = (states[:-1] - candidates) * update * (1 - update)
        hidden_gradients = torch.stack([by_reset, by_update, by_candidate * reset], dim=2)  # [T, B, 3, H]

        state_gradients = outer.clone(memory_format=torch.contiguous_format)
        carried = torch.zeros_like(states[0])
        steps = zip(hidden_gradients, state_gradients, update, strict=True)
        for hidden_gradient, state_gradient, z in reversed(list(steps)):
            state_gradient.add_(carried)
            hidden_gradient.mul_(state_gradient[:, None])
            carried = (state_gradient * z).addmm_(hidden_gradient.flatten(1), weight)

        weight_gradients = _weight_gradients(hidden_gradients.flatten(2), states)
        hidden_gradients[:, :, 2] = by_candidate * state_gradients  # The input's share passes no reset gate.
        return hidden_gradients.flatten(2), carried, *weight_gradients


STEPS: dict[str, Any] = {"RNN_TANH": RnnSteps, "GRU": GruSteps}
