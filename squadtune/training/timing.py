"""What a trial would take, from a few real steps and a real evaluation on a sample of the data."""

import math
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from squadtune.data.batches import Batches
from squadtune.data.corpus import Corpus
from squadtune.data.text.lexicon import Encoded
from squadtune.data.windows import cut_windows
from squadtune.models.build import Builder
from squadtune.settings import Settings
from squadtune.storage.store import Store
from squadtune.storage.trial_folder import TrialFolder
from squadtune.training.checkpoints import serialise, snapshot
from squadtune.training.prediction import decode, read_windows
from squadtune.training.schedule import Schedule
from squadtune.training.trainer import Trainer
from squadtune.training.worker_cache import WorkerCache

_BATCHES_SAMPLED = 9
_DEV_BATCHES_SAMPLED = 3
_SECONDS_OF_STEPS = 0.6
# A GPU first runs each shape of batch plainly, and then captures it.
_UNTIMED_PASSES = {"cpu": 0, "cuda": 3}
_MOST_PASSES = 5


@dataclass(frozen=True)
class TrialTiming:
    steps: int
    evaluations: int  # Apart from those at rungs.
    setup_seconds: float
    step_seconds: float
    evaluation_seconds: float
    saving_seconds: float
    weights_bytes: int
    checkpoint_bytes: int

    @property
    def seconds(self) -> float:
        evaluating = self.evaluations * (self.evaluation_seconds + self.saving_seconds)
        return self.setup_seconds + self.steps * self.step_seconds + evaluating


@contextmanager
def _as_a_worker(threads: int) -> Iterator[None]:
    """It leaves the caller's threads and random state as they were."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    threads_before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(threads_before)
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def _stopwatch(device: torch.device) -> Callable[[], float]:
    """On a CPU it leaves out the time that other programs took, which in a second's sample can be nearly all."""
    wall = time.perf_counter()
    own = time.process_time()
    if device.type == "cpu":
        return lambda: min(time.perf_counter() - wall, time.process_time() - own)
    return lambda: time.perf_counter() - wall


def _sample(split: Encoded, candidates: np.ndarray, questions: int) -> Encoded:
    return split.subset(np.sort(np.random.default_rng(0).permutation(candidates)[:questions]))


def _step_seconds(trainer: Trainer, batches: Batches, rates: dict[str, float]) -> float:
    """The mean over a short, a middling and a long batch, in their fastest pass."""
    settings = trainer.settings
    by_length = sorted(batches.windows.training_batches(settings.rows_per_step, 0, 0), key=batches.width)
    chosen = [by_length[int(share * len(by_length))] for share in (1 / 2, 1 / 6, 5 / 6)]
    untimed = _UNTIMED_PASSES[trainer.device.type]
    trainer.step(batches, chosen[0][:2], rates)  # The first step loads kernels.
    passes: list[float] = []
    spent = 0.0
    while len(passes) <= untimed or (spent < _SECONDS_OF_STEPS and len(passes) < _MOST_PASSES):
        seconds = []
        for rows in chosen:
            elapsed = _stopwatch(trainer.device)
            trainer.step(batches, rows, rates)
            trainer.loss_sum.item()  # Waits for a GPU.
            seconds.append(elapsed())
            if not untimed and seconds[0] > 3 * _SECONDS_OF_STEPS:  # One such step says enough.
                break
        passes.append(statistics.fmean(seconds))
        spent += sum(seconds)
    return min(passes)


def _seconds_a_dev_window(trainer: Trainer, dev: Batches, may_abstain: bool) -> float:
    def evaluate() -> Iterator[None]:
        outputs = yield from read_windows(trainer.model, dev, trainer.settings, trainer.splitter)
        decode(outputs, dev, may_abstain).scores(dev.split.examples.references, None)

    elapsed = _stopwatch(trainer.device)
    list(evaluate())
    return elapsed() / len(dev.windows)


def _time_saving(trainer: Trainer) -> tuple[float, int, int]:
    """The seconds for a checkpoint and the best weights, and the bytes of each."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = TrialFolder(Store.at(scratch), 0)
        elapsed = _stopwatch(trainer.device)
        state = snapshot(trainer, 0)
        checkpoint = serialise(state)
        folder.save("checkpoint", 0, checkpoint)
        weights = serialise(trainer.weights_to_keep(state))
        folder.save("weights", 0, weights)
        return elapsed(), len(checkpoint), len(weights)


def time_trial(
    corpus: Corpus, settings: Settings, builder: Builder | None, device: torch.device, threads: int
) -> TrialTiming:
    windows = cut_windows(corpus.train, corpus.lexicon, settings)
    schedule = Schedule(settings, windows.steps_an_epoch(settings.rows_per_step))
    train = _sample(
        corpus.train, np.unique(windows.question[windows.labelled]), _BATCHES_SAMPLED * settings.rows_per_step
    )
    dev = _sample(corpus.dev, np.arange(len(corpus.dev.examples)), _DEV_BATCHES_SAMPLED * settings.batch_size)
    cache = WorkerCache(lambda kind: replace(corpus, train=train, dev=dev), device, builder)
    with _as_a_worker(threads):
        train_batches, dev_batches = cache.batches(settings)
        list(train_batches.warm_up())
        list(dev_batches.warm_up())
        trainer = cache.trainer(settings, steps=0)
        # With no rate the weights stay as they are, so no setting can diverge here.
        step_seconds = _step_seconds(trainer, train_batches, schedule.rates(0) | {"lr": 0.0})
        window_seconds = _seconds_a_dev_window(trainer, dev_batches, corpus.may_abstain)
        saving_seconds, checkpoint_bytes, weights_bytes = _time_saving(trainer)
        elapsed = _stopwatch(device)
        trainer.restart(settings)
        setup_seconds = elapsed()
    return TrialTiming(
        steps=schedule.steps,
        evaluations=min(math.ceil(settings.epochs / settings.eval_every), schedule.steps),
        setup_seconds=setup_seconds,
        step_seconds=step_seconds,
        evaluation_seconds=window_seconds * len(cut_windows(corpus.dev, corpus.lexicon, settings)),
        saving_seconds=saving_seconds,
        weights_bytes=weights_bytes,
        checkpoint_bytes=checkpoint_bytes,
    )
