"""One trial from its last checkpoint to its end: steps, evaluations and checkpoints.

Only what needs the device happens between steps: copying the state, and reading the dev set. A second thread then
writes the checkpoint, scores the answers and writes the best weights, while a GPU goes on training.
"""

import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from squadtune.data.splits import USUAL_SPLIT, Split
from squadtune.evaluation import metrics
from squadtune.evaluation.curves import Evaluation, best_of
from squadtune.evaluation.objective import COSTS, F1, Objective
from squadtune.settings import Settings
from squadtune.storage.trial_folder import TrialFolder
from squadtune.training.checkpoints import restore_checkpoint, serialise, snapshot
from squadtune.training.costs import measure_costs
from squadtune.training.prediction import decode, read_windows
from squadtune.training.schedule import Schedule
from squadtune.training.worker_cache import WorkerCache

CHECKPOINT_SECONDS = 120.0
# Reading the loss waits for the GPU to catch up.
_STEPS_BETWEEN_LOSS_CHECKS = {"cpu": 1, "cuda": 25}


@dataclass(frozen=True)
class _Unscored:
    """All that an evaluation needs from the device, on the host."""

    step: int
    weights: dict[str, Tensor]
    outputs: np.ndarray  # Of those weights on each dev window.
    raw_outputs: np.ndarray | None  # Of the weights before averaging, where a rung needs them.
    train_loss: float
    examples_per_second: float | None
    costs: dict[str, float]


class TrainingRun:
    """`curve` holds the evaluations that are already on record, which are never made again."""

    def __init__(
        self,
        worker: WorkerCache,
        settings: Settings,
        folder: TrialFolder,
        curve: Sequence[Evaluation] = (),
        rungs: Sequence[float] = (),
        objective: Objective = F1,
        split: Split = USUAL_SPLIT,
        stop_at: float | None = None,
    ) -> None:
        self.settings = settings
        self.curve = list(curve)
        self._folder = folder
        self._objective = objective
        self._may_abstain = worker.corpus(settings).may_abstain
        self._train, self._dev = worker.batches(settings, split)
        self._keeps_weights = split.fold is None  # A fold is run only for its answers.
        self.schedule = Schedule(settings, self._train.windows.steps_an_epoch(settings.rows_per_step), rungs, stop_at)
        self._trainer = worker.trainer(settings, self.schedule.steps)
        self.step, self._steps_in_loss = restore_checkpoint(folder, self._trainer)
        self._saved_step = self.step
        self._saved_at = time.monotonic()
        self._examples = 0
        self._seconds = 0.0
        self._epoch_in_order = -1
        self._order: list[np.ndarray] = []
        self._pending: Future[Evaluation] | Future[None] | None = None

    @property
    def epoch(self) -> float:
        return self.step / self.schedule.steps_an_epoch

    @property
    def _recorded_step(self) -> int:
        return self.curve[-1].step if self.curve else -1

    @property
    def finished(self) -> bool:
        return self._recorded_step >= self.schedule.last_step

    def work(self, deadline: Callable[[], float] = lambda: math.inf) -> Iterator[Evaluation | None]:
        """Yields after every batch, and each evaluation once its weights are safe. Put it on record before going on.

        At `deadline()`, in seconds since 1970, it evaluates what it has and ends. NaN raises FloatingPointError.
        """
        yield from self._train.warm_up()
        yield from self._dev.warm_up()
        with ThreadPoolExecutor(max_workers=1) as background:
            try:
                yield from self._train_until(deadline, background)
            except Exception:
                yield from self._collect(wait=True)  # An evaluation from before the fault still counts.
                raise
            yield from self._collect(wait=True)

    def _train_until(
        self, deadline: Callable[[], float], background: ThreadPoolExecutor
    ) -> Iterator[Evaluation | None]:
        while not self.finished:
            late = time.time() >= deadline() and bool(self.step or self.curve)
            due = self.schedule.evaluates_at(self.step)
            if due or late or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                # A resume from a newer checkpoint would skip an evaluation that is not yet on record.
                yield from self._collect(wait=True)
                is_wanted = due or (late and self.step > 0 and not self.schedule.evaluates_once)
                yield from self._save(background, evaluate=is_wanted and self.step > self._recorded_step)
            if late or self.step >= self.schedule.last_step:
                return
            # A CPU trial has no spare core, and would only waste steps on a trial that is about to be stopped.
            yield from self._collect(wait=self._trainer.device.type == "cpu")
            if due:
                self._trainer.loss_sum.zero_()
                self._steps_in_loss = 0
            self._take_step()
            yield None

    def _collect(self, *, wait: bool) -> Iterator[Evaluation]:
        """Yields the second thread's evaluation, if it has one, and raises its errors."""
        pending = self._pending
        if pending is None or not (wait or pending.done()):
            return
        self._pending = None
        if point := pending.result():
            self.curve.append(point)
            yield point
            best = best_of(self.curve)
            self._folder.prune(best.step if best else None)

    def _take_step(self) -> None:
        began = time.perf_counter()
        epoch, place = divmod(self.step, self.schedule.steps_an_epoch)
        if self._epoch_in_order != epoch:
            self._order = self._train.windows.training_batches(self.settings.rows_per_step, self.settings.seed, epoch)
            self._epoch_in_order = epoch
        rows = self._order[place]
        self._trainer.step(self._train, rows, self.schedule.rates(self.step))
        self.step += 1
        self._steps_in_loss += 1
        interval = _STEPS_BETWEEN_LOSS_CHECKS[self._trainer.device.type]
        if self.step % interval == 0 or self.schedule.evaluates_at(self.step):
            self._train_loss()
        self._examples += len(rows)
        self._seconds += time.perf_counter() - began

    def _train_loss(self) -> float:
        total = self._trainer.loss_sum.item()
        if not math.isfinite(total):
            raise FloatingPointError(f"the loss is {total}")
        return total / max(self._steps_in_loss, 1)

    def _save(self, background: ThreadPoolExecutor, *, evaluate: bool) -> Iterator[None]:
        """Starts the second thread on a checkpoint and, if asked, an evaluation."""
        step = self.step
        is_new = step != self._saved_step
        self._saved_step = step
        self._saved_at = time.monotonic()
        if not (is_new or evaluate):
            return
        train_loss = self._train_loss()
        self._trainer.model_to_keep()  # Brings the averaged model's buffers up to date.
        state = snapshot(self._trainer, self._steps_in_loss)
        checkpoint = background.submit(self._write_checkpoint, step, state) if is_new else None
        self._pending = checkpoint
        if evaluate:
            unscored = yield from self._read_dev(self._trainer.weights_to_keep(state), train_loss)
            self._pending = background.submit(self._score, unscored, checkpoint)

    def _write_checkpoint(self, step: int, state: dict[str, Tensor]) -> None:
        self._folder.save("checkpoint", step, serialise(state))

    def _read_dev(self, weights: dict[str, Tensor], train_loss: float) -> Generator[None, None, _Unscored]:
        trainer = self._trainer
        outputs = yield from read_windows(trainer.model_to_keep(), self._dev, self.settings, trainer.splitter)
        raw_outputs = None
        # Averaged weights lag early on, so the raw ones foretell the final ranking better.
        if self.step in self.schedule.rung_at and trainer.averaged is not None:
            raw_outputs = yield from read_windows(trainer.model, self._dev, self.settings, trainer.splitter)
        speed = self._examples / self._seconds if self._seconds else None
        self._examples = 0
        self._seconds = 0.0
        return _Unscored(self.step, weights, outputs, raw_outputs, train_loss, speed, self._costs())

    def _costs(self) -> dict[str, float]:
        """Measured once a trial, so that chance in the timing does not choose among its evaluations."""
        if self._objective.function is None:
            return {}
        if self.curve:
            return {name: self.curve[0].dev[name] for name in COSTS}
        encoder = self._trainer.lexicon.encoder
        frozen = encoder.weights.values() if encoder and self.settings.embedding == "frozen" else ()
        return measure_costs(self._trainer.model_to_keep(), self._dev, self.settings, sum(each.size for each in frozen))

    def _score(self, unscored: _Unscored, checkpoint: Future[None] | None) -> Evaluation:
        if checkpoint is not None:
            checkpoint.result()  # If writing it failed, nothing may be put on record.
        references = self._dev.split.examples.references
        kept = decode(unscored.outputs, self._dev, self._may_abstain)
        threshold = metrics.best_threshold(references, kept.texts, kept.null_odds) if self._may_abstain else None
        rung = self.schedule.rung_at.get(unscored.step)
        raw = kept if unscored.raw_outputs is None else decode(unscored.raw_outputs, self._dev, self._may_abstain)
        scores = self._objective.added_to(kept.scores(references, threshold) | {"loss": kept.loss} | unscored.costs)
        rung_score = None
        if rung is not None:
            rung_score = self._objective.at_rung(scores | {"loss": raw.loss}, references, raw.texts)
        point = Evaluation(
            step=unscored.step,
            epoch=unscored.step / self.schedule.steps_an_epoch,
            clock=time.time(),
            dev=scores,
            score=self._objective.of(scores),
            threshold=threshold,
            train_loss=unscored.train_loss,
            examples_per_second=unscored.examples_per_second,
            rung=rung,
            rung_score=rung_score,
        )
        if best_of([*self.curve, point]) is point:
            if self._keeps_weights:
                self._folder.save("weights", point.step, serialise(unscored.weights))
            self._folder.save("answers", point.step, serialise({"spans": torch.from_numpy(kept.spans(threshold))}))
        return point
