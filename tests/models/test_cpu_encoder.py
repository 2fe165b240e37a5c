"""The CPU's faster ways to run an encoder compute what the plain one does."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import CPU, tiny, worker_cache
from transformers import AutoConfig

from squadtune.devices.capabilities import cpu_has_bfloat16
from squadtune.models.attention import Coattention
from squadtune.models.build import build_model
from squadtune.models.layers import log_probabilities
from squadtune.models.transformer_reader import _BUILT_LIKE_BERT
from squadtune.training.precision import to_answer_with

FAMILIES = sorted(_BUILT_LIKE_BERT)


def reader_and_batch(family):
    """A tiny one with random weights, on the demo's tokens."""
    settings = tiny(preset="bert-cased", dropout=0.0)
    worker = worker_cache()
    lexicon = worker.corpus(settings).lexicon
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = AutoConfig.for_model(family, vocab_size=lexicon.encoder.config["vocab_size"], pad_token_id=0, **sizes)
    encoder = replace(lexicon.encoder, config=config.to_dict(), weights={})
    torch.manual_seed(0)
    return build_model(settings, replace(lexicon, encoder=encoder)), worker.batches(settings)[0].gather(np.arange(8))[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_our_attention_and_sparse_gradients_change_no_gradient(family):
    model, batch = reader_and_batch(family)
    gradients = []
    for is_training in (False, True):  # The second pass has our attention, and adds to gradients that are there.
        model.train(is_training).zero_grad(set_to_none=not is_training)
        log_probabilities(model(batch), batch)[:, :, 1].sum().backward()
        gradients.append([weight.grad.clone() for weight in model.parameters()])
    assert model.encoder.get_input_embeddings().sparse
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.skipif(not cpu_has_bfloat16(), reason="needs a CPU with bfloat16")
@pytest.mark.parametrize("family", FAMILIES)
def test_the_copy_in_bfloat16_agrees_and_leaves_the_model_as_it_was(family):
    model, batch = reader_and_batch(family)
    assert to_answer_with(model.eval(), CPU, windows=1) is model
    copy = to_answer_with(model, CPU, windows=1000)
    with torch.no_grad():
        found = [log_probabilities(each(batch), batch).exp() for each in (copy, model)]
    torch.testing.assert_close(*found, atol=2e-3, rtol=0.05)
    assert copy is not model and {weight.dtype for weight in model.parameters()} == {torch.float32}


@pytest.mark.parametrize(("optimizer", "is_scaled"), [("adam", True), ("adadelta", False)])
def test_frozen_features_are_scaled_only_for_adam(optimizer, is_scaled):
    settings = tiny(preset="bert-bidaf", optimizer=optimizer)
    model = build_model(settings, worker_cache().corpus(settings).lexicon)
    assert model.embedding.feature_scale == (1 / 32 if is_scaled else 1)


def test_an_untrained_coattention_already_matches_a_word_with_itself():
    torch.manual_seed(0)
    layer = Coattention(32, tiny(preset="dcn"))
    words = 0.3 * torch.randn(20, 32)
    assert ((words @ layer.project(words).tanh().T).softmax(1).diagonal() > 0.5).float().mean() > 0.9
