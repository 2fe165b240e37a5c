"""A model with its optimiser, which takes training steps and can start over for the next trial."""

import copy
import gc
import random
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from squadtune.data.batches import Batch, Batches
from squadtune.data.lexicon import Lexicon
from squadtune.models.build import Builder, build_model
from squadtune.models.layers import log_probabilities, set_dropout
from squadtune.models.recurrent import has_bfloat16
from squadtune.settings import Settings
from squadtune.training.devices import half_type, mixed_precision
from squadtune.training.graphs import Graphed, fuse
from squadtune.training.optimiser import RATES, Optimiser
from squadtune.training.prediction import span_loss

# Settings that reach a step only as device scalars, or not at all.
_NOT_BUILT_IN = {
    *RATES, "dropout", "warmup", "decay", "final_phase", "final_dropout", "final_lr_scale", "epochs", "eval_every",
    "seed", "preset",
}  # fmt: skip
_STEPS_THAT_REPAY_COMPILING = 5000


def _structure(settings: Settings) -> tuple:
    return settings.model_dump(exclude=_NOT_BUILT_IN), settings.l2 > 0, settings.weight_decay > 0, settings.ema > 0


def _first_micro_batch(settings: Settings, device: torch.device) -> int:
    # A CPU gains nothing from more rows of a transformer, and running out of its memory kills the process.
    return (
        min(settings.batch_size, 8)
        if device.type == "cpu" and settings.embedding == "finetuned"
        else settings.batch_size
    )


class Trainer:
    def __init__(
        self, settings: Settings, lexicon: Lexicon, builder: Builder | None, device: torch.device, steps: int
    ) -> None:
        self.settings, self.lexicon, self.device, self._builder = settings, lexicon, device, builder
        # Other models may wait for the GPU mid-step or keep rates as Python numbers, which a graph would freeze.
        self._replayable = builder is None and settings.embedding != "finetuned"
        self._graphed = self._replayable and has_bfloat16(device)
        self.model = self._seeded_model(settings)
        self.averaged = copy.deepcopy(self.model).to(device).eval() if settings.ema else None
        self.model.to(device)
        if self._graphed and steps >= _STEPS_THAT_REPAY_COMPILING:
            fuse(self.model)
        self.optimiser = Optimiser(self.model, self.averaged, settings, half_type(settings, device) == torch.float16)
        self.optimiser.reset()
        self.loss_sum = torch.zeros((), device=device)
        self.micro_batch = _first_micro_batch(settings, device)
        self._rates: dict[str, float] = {}
        self._forget_graphs()

    def _seeded_model(self, settings: Settings) -> nn.Module:
        """Built on the CPU, so that a seed gives the same weights on every device."""
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(settings.seed)
        return (self._builder or build_model)(settings, self.lexicon)

    def _forget_graphs(self) -> None:
        plain = self._add_gradients, self.optimiser.update
        self._graphs = {function: Graphed(function) for function in plain if self._graphed}

    def _call(self, function: Callable[..., None], *arguments: object) -> None:
        self._graphs.get(function, function)(*arguments)

    def can_restart(self, settings: Settings, lexicon: Lexicon) -> bool:
        return self._replayable and lexicon is self.lexicon and _structure(settings) == _structure(self.settings)

    def restart(self, settings: Settings) -> None:
        """Becomes a new trainer for these settings, keeping its graphs and compiled code."""
        self.settings, self.micro_batch = settings, _first_micro_batch(settings, self.device)
        weights = self._seeded_model(settings).state_dict()
        for model in self._models().values():
            model.load_state_dict(weights)
        self.optimiser.reset()
        self.loss_sum.zero_()

    def _add_gradients(self, batch: Batch, spans: Tensor, share: Tensor) -> None:
        with mixed_precision(self.settings, self.device, training=True):
            logits = self.model(batch)
        loss = span_loss(log_probabilities(logits, batch), spans).mean() * share
        self.optimiser.scaler.scale(loss).backward()
        self.loss_sum += loss.detach()

    def step(self, batches: Batches, rows: np.ndarray, rates: dict[str, float]) -> None:
        """One update from these windows. If they do not fit in memory, the same update from smaller parts."""
        self._set_rates(rates)
        if not self.model.training:
            self.model.train()
        loss_before = self.loss_sum.clone()
        while True:
            try:
                for part in np.array_split(rows, -(-len(rows) // self.micro_batch)):
                    share = torch.full((), len(part) / len(rows), device=self.device)
                    self._call(self._add_gradients, *batches.gather(part), share)
                break
            except torch.OutOfMemoryError:
                if self.micro_batch == 1:
                    raise
            # Out here the exception no longer holds the failed step's tensors.
            self.loss_sum.copy_(loss_before)
            torch._foreach_zero_(self.optimiser.gradients)
            self.make_room(batches)
        self._call(self.optimiser.update)

    def make_room(self, batches: Batches) -> None:
        self.micro_batch = -(-self.micro_batch // 2)
        self._forget_graphs()
        batches.release()
        gc.collect()
        torch.cuda.empty_cache()

    def _set_rates(self, rates: dict[str, float]) -> None:
        for name, value in rates.items() - self._rates.items():
            if name == "dropout":
                set_dropout(self.model, value)
            else:
                self.optimiser.rates[name].fill_(value)
        self._rates = rates

    def model_to_keep(self) -> nn.Module:
        if self.averaged is None:
            return self.model
        for target, source in zip(self.averaged.buffers(), self.model.buffers(), strict=True):
            target.copy_(source)
        return self.averaged

    def _models(self) -> dict[str, nn.Module]:
        return {"model": self.model} | ({} if self.averaged is None else {"averaged": self.averaged})

    def _live_state(self) -> dict[str, Tensor]:
        parts = {name: model.state_dict() for name, model in self._models().items()}
        parts |= {"optimiser": self.optimiser.state(), "loss": {"sum": self.loss_sum}}
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def state(self) -> dict[str, Tensor]:
        """All that the next step depends on, apart from the step's number."""
        state = self._live_state() | {"random.cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            state["random.cuda"] = torch.cuda.get_rng_state(self.device)
        if self.optimiser.scaler.is_enabled():
            state["loss.scale"] = torch.tensor(self.optimiser.scaler.get_scale())
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        """The state may come from another kind of device."""
        for name, tensor in self._live_state().items():
            tensor.copy_(state[name])
        torch.set_rng_state(state["random.cpu"])
        if self.device.type == "cuda" and "random.cuda" in state:
            torch.cuda.set_rng_state(state["random.cuda"], self.device)
        if "loss.scale" in state:
            scaler = self.optimiser.scaler
            scaler.load_state_dict(scaler.state_dict() | {"scale": state["loss.scale"].item()})
