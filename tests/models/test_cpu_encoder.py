"""The CPU's faster ways to run an encoder compute what the plain one does."""

import numpy as np
import pytest
import torch
from support import CPU, tiny, worker_cache

from squadtune.devices.capabilities import cpu_has_bfloat16
from squadtune.models.attention import Coattention
from squadtune.models.build import build_model
from squadtune.models.layers import log_probabilities
from squadtune.training.precision import to_answer_with


def model_and_batch(**changes):
    settings = tiny(**changes)
    worker = worker_cache()
    torch.manual_seed(0)
    model = build_model(settings, worker.corpus(settings).lexicon)
    return model, worker.batches(settings)[0].gather(np.arange(8))[0]


def test_our_attention_and_sparse_gradients_change_no_gradient():
    model, batch = model_and_batch(preset="bert-cased", dropout=0.0)
    gradients = []
    for is_training in (False, True):  # The second pass has our attention, and adds to gradients that are there.
        model.train(is_training).zero_grad(set_to_none=not is_training)
        log_probabilities(model(batch), batch)[:, :, 1].sum().backward()
        gradients.append([weight.grad.clone() for weight in model.parameters()])
    assert model.encoder.get_input_embeddings().sparse
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.skipif(not cpu_has_bfloat16(), reason="needs a CPU with bfloat16")
def test_the_copy_in_bfloat16_agrees_and_leaves_the_model_as_it_was():
    model, batch = model_and_batch(preset="bert-cased")
    assert to_answer_with(model.eval(), CPU, windows=1) is model
    copy = to_answer_with(model, CPU, windows=1000)
    with torch.no_grad():
        found = [log_probabilities(each(batch), batch).exp() for each in (copy, model)]
    torch.testing.assert_close(*found, atol=2e-3, rtol=0.05)
    assert copy is not model and {weight.dtype for weight in model.parameters()} == {torch.float32}


@pytest.mark.parametrize(("optimizer", "is_scaled"), [("adam", True), ("adadelta", False)])
def test_frozen_features_are_scaled_only_for_adam(optimizer, is_scaled):
    model, _ = model_and_batch(preset="bert-bidaf", optimizer=optimizer)
    assert model.embedding.feature_scale == (1 / 32 if is_scaled else 1)


def test_an_untrained_coattention_already_matches_a_word_with_itself():
    torch.manual_seed(0)
    layer = Coattention(32, tiny(preset="dcn"))
    words = 0.3 * torch.randn(20, 32)
    assert ((words @ layer.project(words).tanh().T).softmax(1).diagonal() > 0.5).float().mean() > 0.9
