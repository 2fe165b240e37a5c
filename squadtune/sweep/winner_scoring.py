"""A worker's side of --test: the winner's saved weights on questions that chose nothing."""

from collections.abc import Iterator

import safetensors.torch
import torch

from squadtune.errors import StorageError
from squadtune.evaluation.intervals import over_questions
from squadtune.evaluation.objective import F1
from squadtune.models.build import Builder, build_model
from squadtune.search.records import TestScore, Trial
from squadtune.storage.store import Store
from squadtune.storage.trial_folder import TrialFolder
from squadtune.training.prediction import decode, read_windows
from squadtune.training.splitting import BatchSplitter
from squadtune.training.worker_cache import WorkerCache, frozen_encoder, to_device


def score_test(trial: Trial, cache: WorkerCache, builder: Builder | None, store: Store) -> Iterator[TestScore | None]:
    """Yields after each batch, and last the score. The cache's dev split holds the test questions."""
    best = trial.best
    assert best
    settings = trial.settings
    weights = TrialFolder(store, trial.number).load("weights", best.step)
    if weights is None:
        raise StorageError(f"The weights of trial {trial.number} are not in {store.label}.")
    corpus = cache.corpus(settings)
    with torch.random.fork_rng(devices=[]):
        network = (builder or build_model)(settings, corpus.lexicon)
    network.load_state_dict(safetensors.torch.load(weights))
    frozen = frozen_encoder(settings, corpus.lexicon, cache.device)
    batches = to_device(corpus.dev, corpus.lexicon, settings, cache.device, frozen)
    outputs = yield from read_windows(network.to(cache.device), batches, settings, BatchSplitter(settings.batch_size))

    test = batches.split.examples
    found = decode(outputs, batches, may_abstain=best.threshold is not None)
    each_f1 = F1.per_question(test.references, found.answers(best.threshold))
    yield TestScore(
        trial=trial.number,
        step=best.step,
        fingerprint=test.fingerprint,
        scores=found.scores(test.references, best.threshold),
        documents=test.documents,
        margin=over_questions(each_f1, test.groups).margin,
    )
