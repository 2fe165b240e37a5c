"""One trial from its last checkpoint to its end: steps, evaluations and checkpoints."""

import math
import time
from collections.abc import Generator, Iterator, Sequence

import torch
from torch import nn

from squadtune import metrics
from squadtune.curves import Evaluation, best_of
from squadtune.settings import Settings
from squadtune.training.checkpoints import restore_checkpoint, save_checkpoint, serialise
from squadtune.training.prediction import Predictions, predict
from squadtune.training.schedule import Schedule
from squadtune.training.workbench import Workbench
from squadtune.trial_folder import TrialFolder

CHECKPOINT_SECONDS = 120.0
# Reading the loss waits for the GPU to catch up.
_STEPS_BETWEEN_LOSS_CHECKS = {"cpu": 1, "cuda": 25}


class Run:
    """`curve` holds the evaluations that are already on record, which are never made again."""

    def __init__(
        self,
        bench: Workbench,
        settings: Settings,
        folder: TrialFolder,
        curve: Sequence[Evaluation] = (),
        rungs: Sequence[float] = (),
    ) -> None:
        self.settings, self.curve, self._folder = settings, list(curve), folder
        self._may_abstain = bench.corpus(settings).may_abstain
        self._train, self._dev = bench.batches(settings)
        self.schedule = Schedule(settings, self._train.windows.steps_an_epoch(settings.rows_per_step), rungs)
        self._trainer = bench.trainer(settings, self.schedule.steps)
        self.step, self._steps_in_loss = restore_checkpoint(folder, self._trainer)
        self._saved_step, self._saved_at = self.step, time.monotonic()
        self._examples, self._seconds = 0, 0.0
        self._order: tuple[int, list] = -1, []

    @property
    def epoch(self) -> float:
        return self.step / self.schedule.steps_an_epoch

    @property
    def _recorded_step(self) -> int:
        return self.curve[-1].step if self.curve else 0

    @property
    def finished(self) -> bool:
        return self._recorded_step >= self.schedule.steps

    def work(self, deadline: float = math.inf) -> Iterator[Evaluation | None]:
        """Yields after every batch, and each evaluation once its weights are safe. Put it on record before going on.

        At the deadline, in seconds since 1970, it evaluates what it has and ends. NaN raises FloatingPointError.
        """
        yield from self._train.warm_up()
        yield from self._dev.warm_up()
        while not self.finished:
            late = time.time() >= deadline and bool(self.step or self.curve)
            due = self.step in self.schedule.evaluations
            if due or late or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                self._save()
            if (due or late) and self.step > self._recorded_step:
                yield (yield from self._evaluate())
                self._folder.tidy(best.step if (best := best_of(self.curve)) else None)
            if late or self.finished:
                return
            if due:
                self._trainer.loss_sum.zero_()
                self._steps_in_loss = 0
            self._take_step()
            yield None

    def _take_step(self) -> None:
        began = time.perf_counter()
        epoch, place = divmod(self.step, self.schedule.steps_an_epoch)
        if self._order[0] != epoch:
            windows = self._train.windows
            self._order = epoch, windows.training_batches(self.settings.rows_per_step, self.settings.seed, epoch)
        rows = self._order[1][place]
        self._trainer.step(self._train, rows, self.schedule.rates(self.step))
        self.step, self._steps_in_loss = self.step + 1, self._steps_in_loss + 1
        interval = _STEPS_BETWEEN_LOSS_CHECKS[self._trainer.device.type]
        if self.step % interval == 0 or self.step in self.schedule.evaluations:
            self._train_loss()
        self._examples, self._seconds = self._examples + len(rows), self._seconds + time.perf_counter() - began

    def _train_loss(self) -> float:
        if not math.isfinite(total := self._trainer.loss_sum.item()):
            raise FloatingPointError(f"the loss is {total}")
        return total / max(self._steps_in_loss, 1)

    def _save(self) -> None:
        if self.step != self._saved_step:
            self._train_loss()
            save_checkpoint(self._folder, self._trainer, self.step, self._steps_in_loss)
        self._saved_step, self._saved_at = self.step, time.monotonic()

    def _predict(self, model: nn.Module) -> Generator[None, None, Predictions]:
        while True:
            try:
                return (yield from predict(model, self._dev, self.settings, self._trainer.micro_batch))
            except torch.OutOfMemoryError:
                if self._trainer.micro_batch == 1:
                    raise
            self._trainer.make_room(self._dev)

    def _evaluate(self) -> Generator[None, None, Evaluation]:
        references, model = self._dev.split.examples.references, self._trainer.model_to_keep()
        kept = yield from self._predict(model)
        threshold = metrics.best_threshold(references, kept.texts, kept.doubts) if self._may_abstain else None
        rung, rung_score = self.schedule.rung_at.get(self.step), None
        if rung is not None:
            # Averaged weights lag early on, so the raw ones foretell the final ranking better.
            raw = kept if model is self._trainer.model else (yield from self._predict(self._trainer.model))
            rung_score = raw.rung_score(references)
        point = Evaluation(
            step=self.step,
            epoch=self.epoch,
            clock=time.time(),
            dev=kept.scores(references, threshold) | {"loss": kept.loss},
            threshold=threshold,
            train_loss=self._train_loss(),
            examples_per_second=self._examples / self._seconds if self._seconds else None,
            rung=rung,
            rung_score=rung_score,
        )
        self.curve.append(point)
        self._examples, self._seconds = 0, 0.0
        if best_of(self.curve) is point:
            self._folder.save("weights", self.step, serialise(model.state_dict()))
            self._folder.save("answers", self.step, serialise({"spans": torch.from_numpy(kept.spans(threshold))}))
        return point
