"""A model with its optimiser, which takes training steps and can start over for the next trial."""

import copy
import logging
import random
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from squadtune.data.batches import Batch, Batches
from squadtune.data.text.lexicon import Lexicon
from squadtune.devices.capabilities import allows_fast_paths
from squadtune.devices.memory import is_out_of_memory
from squadtune.errors import first_line
from squadtune.models.build import Builder, build_model
from squadtune.models.layers import log_probabilities, set_dropout
from squadtune.models.transformer_reader import is_replayable
from squadtune.settings import Settings
from squadtune.training.compiling import compile_parts, uncompile_parts
from squadtune.training.graphs import Graphs
from squadtune.training.optimiser import RATES, Optimiser
from squadtune.training.precision import half_type, mixed_precision
from squadtune.training.prediction import span_loss
from squadtune.training.splitting import BatchSplitter

logger = logging.getLogger(__name__)

# Settings that a trainer can take on without being built again.
_NOT_BUILT_IN = {
    *RATES, "dropout", "warmup", "decay", "final_phase", "final_dropout", "final_lr_scale", "epochs", "eval_every",
    "seed", "preset",
}  # fmt: skip
# Running out of a CPU's memory kills the process, so a transformer's rows are limited, to eight for BERT-base.
_WIDTH_BY_LAYERS_BY_ROWS_ON_A_CPU = 768 * 12 * 8


def structure_of(settings: Settings) -> tuple:
    """Trials of one structure do the same arithmetic in each step."""
    return settings.model_dump(exclude=_NOT_BUILT_IN), settings.l2 > 0, settings.weight_decay > 0, settings.ema > 0


class Trainer:
    """`free_features` gives back the memory of kept frozen features, and returns whether there were any."""

    def __init__(
        self,
        settings: Settings,
        lexicon: Lexicon,
        builder: Builder | None,
        device: torch.device,
        *,
        worth_compiling: bool,
        free_features: Callable[[], bool],
    ) -> None:
        self.settings = settings
        self.lexicon = lexicon
        self.device = device
        self._builder = builder
        self._free_features = free_features
        self._finetuned = settings.embedding == "finetuned"
        # Other models may wait for the GPU mid-step or keep rates where `set_dropout` cannot reach them.
        self._replayable = builder is None and (not self._finetuned or is_replayable(lexicon.encoder))
        self.graphs = Graphs() if self._replayable and allows_fast_paths(device) else None

        self.model = self._seeded_model(settings)
        self.averaged = copy.deepcopy(self.model).to(device).eval() if settings.ema else None
        self.model.to(device)
        self.compiled = self.graphs is not None and worth_compiling and not self._finetuned
        if self.compiled:
            compile_parts(self.model)

        scale_loss = half_type(settings, device) == torch.float16
        self.optimiser = Optimiser(self.model, self.averaged, settings, scale_loss)
        self.optimiser.reset()
        self.loss_sum = torch.zeros((), device=device)
        self.splitter = self._new_splitter()
        self._rates: dict[str, float] = {}

    def _seeded_model(self, settings: Settings) -> nn.Module:
        """Built on the CPU, so that a seed gives the same weights on every device."""
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(settings.seed)
        return (self._builder or build_model)(settings, self.lexicon)

    def _new_splitter(self) -> BatchSplitter:
        most_rows = self.settings.batch_size
        if self.device.type == "cpu" and self._finetuned and (encoder := self.lexicon.encoder):
            fitting = _WIDTH_BY_LAYERS_BY_ROWS_ON_A_CPU // (encoder.width * encoder.layers)
            most_rows = min(most_rows, max(fitting, 1))
        if self.graphs is None:
            return BatchSplitter(most_rows, free_features=self._free_features)
        return BatchSplitter(most_rows, self.graphs.clear, self._free_features)

    def can_restart(self, settings: Settings, lexicon: Lexicon) -> bool:
        return self._replayable and lexicon is self.lexicon and structure_of(settings) == structure_of(self.settings)

    def restart(self, settings: Settings) -> None:
        """Becomes a new trainer for these settings, keeping its graphs and compiled code."""
        self.settings = settings
        self.splitter = self._new_splitter()
        weights = self._seeded_model(settings).state_dict()
        for model in self._models().values():
            model.load_state_dict(weights)
        self.optimiser.reset()
        self.loss_sum.zero_()

    def step(self, batches: Batches, rows: np.ndarray, rates: dict[str, float]) -> None:
        """One update from these windows. If they do not fit in memory, the same update from smaller parts."""
        self._set_rates(rates)
        if not self.model.training:
            self.model.train()
        self._compute_gradients(batches, rows)
        # The loss scaler keeps state in Python, which a failed capture would leave half changed.
        if self.optimiser.scaler.is_enabled():
            self._update()
        else:
            self._call(self._update)

    def _call(self, function: Callable[..., None], *inputs: Tensor) -> None:
        if self.graphs is None:
            function(*inputs)
        else:
            self.graphs.call(function, *inputs)

    def _compute_gradients(self, batches: Batches, rows: np.ndarray) -> None:
        loss_before = self.loss_sum.clone()
        random_before = self._random_state()
        attempts = 0

        def attempt(parts: list[np.ndarray]) -> None:
            nonlocal attempts
            attempts += 1
            if attempts > 1:
                self.loss_sum.copy_(loss_before)
                self.optimiser.zero_gradients()
                self._set_random_state(random_before)
            for part in parts:
                share = torch.full((), len(part) / len(rows), device=self.device)
                batch, spans = batches.gather(part)
                self._call(self._add_gradients, spans, share, *batch.tensors())

        try:
            self.splitter.run(attempt, batches, rows)
            return
        except Exception as error:
            if not self.compiled or is_out_of_memory(error):
                raise
            self._stop_compiling(error)
        self.splitter.run(attempt, batches, rows)

    def _stop_compiling(self, error: Exception) -> None:
        logger.warning(
            f"Going on without torch.compile, which is a little slower, since it failed: {first_line(error)}"
        )
        uncompile_parts(self.model)
        self.compiled = False
        self._clear_graphs()

    def _clear_graphs(self) -> None:
        if self.graphs is not None:
            self.graphs.clear()

    def _add_gradients(self, spans: Tensor, share: Tensor, *batch_tensors: Tensor) -> None:
        batch = Batch.from_tensors(batch_tensors)
        with mixed_precision(self.settings, self.device, training=True):
            logits = self.model(batch)
        loss = span_loss(log_probabilities(logits, batch), spans).mean() * share
        self.optimiser.scaler.scale(loss).backward()
        self.loss_sum += loss.detach()

    @torch.no_grad()
    def _update(self) -> None:
        # A capture cannot be tried again from within. If it runs out of memory, the update runs without it.
        capturing = self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        for stage in self.optimiser.stages():
            if capturing:
                stage()
            else:
                self.splitter.run_whole(stage)

    def _set_rates(self, rates: dict[str, float]) -> None:
        for name, value in rates.items() - self._rates.items():
            if name != "dropout":
                self.optimiser.rates[name].fill_(value)
                continue
            set_dropout(self.model, value)
            if self._finetuned:
                self._clear_graphs()  # A transformer's rate is a Python number, which its graphs have frozen.
        self._rates = rates

    def model_to_keep(self) -> nn.Module:
        if self.averaged is None:
            return self.model
        for target, source in zip(self.averaged.buffers(), self.model.buffers(), strict=True):
            target.copy_(source)
        return self.averaged

    def weights_to_keep(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """The part of a copy of `state()` that belongs to `model_to_keep()`."""
        prefix = "model." if self.averaged is None else "averaged."
        return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}

    def _models(self) -> dict[str, nn.Module]:
        return {"model": self.model} | ({} if self.averaged is None else {"averaged": self.averaged})

    def _live_state(self) -> dict[str, Tensor]:
        parts = {name: model.state_dict() for name, model in self._models().items()}
        parts["optimiser"] = self.optimiser.state()
        parts["loss"] = {"sum": self.loss_sum}
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def _random_state(self) -> dict[str, Tensor]:
        state = {"random.cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            state["random.cuda"] = torch.cuda.get_rng_state(self.device)
        return state

    def _set_random_state(self, state: dict[str, Tensor]) -> None:
        torch.set_rng_state(state["random.cpu"])
        if self.device.type == "cuda" and "random.cuda" in state:
            torch.cuda.set_rng_state(state["random.cuda"], self.device)

    def state(self) -> dict[str, Tensor]:
        """All that the next step depends on, apart from the step's number."""
        state = self._live_state() | self._random_state()
        if self.optimiser.scaler.is_enabled():
            state["loss.scale"] = torch.tensor(self.optimiser.scaler.get_scale())
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        """The state may come from another kind of device."""
        for name, tensor in self._live_state().items():
            tensor.copy_(state[name])
        self._set_random_state(state)
        if "loss.scale" in state:
            scaler = self.optimiser.scaler
            scaler.load_state_dict(scaler.state_dict() | {"scale": state["loss.scale"].item()})
