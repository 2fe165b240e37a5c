"""Each attention layer against its paper's equations, written as loops over one unpadded example."""

import pytest
import torch
from support import tiny

from squadtune.models.attention import ATTENTIONS, SelfAttention

WIDTH, CONTEXT, QUESTION = 6, 5, 3


def mix(scores, vectors):
    weights = [score.exp() for score in scores]
    return sum(weight * vector for weight, vector in zip(weights, vectors, strict=True)) / sum(weights)


def dot(layer, c, q):
    return [torch.cat([ci, mix([ci @ qj for qj in q], q)]) for ci in c]


def similarities(layer, c, q):
    return [[layer.similarity.flatten() @ torch.cat([ci, qj, ci * qj]) for qj in q] for ci in c]


def bidaf(layer, c, q):
    s = similarities(layer, c, q)
    summary = mix([max(row) for row in s], c)
    return [torch.cat([ci, a := mix(row, q), ci * a, ci * summary]) for ci, row in zip(c, s, strict=True)]


def bidaf_columns(layer, c, q):
    s = similarities(layer, c, q)
    by_column = [mix([row[j] for row in s], c) for j in range(len(q))]
    return [torch.cat([ci, a := mix(row, q), ci * a, ci * mix(row, by_column)]) for ci, row in zip(c, s, strict=True)]


def coattention(layer, c, q):
    with_sentinel = [*c, layer.sentinels[0]]
    q = [*(torch.tanh(layer.project.weight @ qj + layer.project.bias) for qj in q), layer.sentinels[1]]
    b = [mix([ci @ qj for ci in with_sentinel], with_sentinel) for qj in q]
    stacked = torch.stack([torch.cat([mix([ci @ qj for qj in q], b), mix([ci @ qj for qj in q], q)]) for ci in c])
    return list(layer.fuse(stacked[None], torch.ones(1, len(c), dtype=torch.bool))[0])


def padded(length):
    return torch.randn(1, length + 2, WIDTH), torch.arange(length + 2)[None] < length


EQUATIONS = {"dot": dot, "bidaf": bidaf, "bidaf-columns": bidaf_columns, "coattention": coattention}


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_follows_the_equations(name):
    torch.manual_seed(0)
    layer, (c, c_mask), (q, q_mask) = ATTENTIONS[name](WIDTH, tiny()), padded(CONTEXT), padded(QUESTION)
    expected = torch.stack(EQUATIONS[name](layer, c[0, :CONTEXT], q[0, :QUESTION]))
    assert expected.shape[1] == layer.width
    torch.testing.assert_close(layer(c, q, c_mask, q_mask)[0, :CONTEXT], expected)


def test_self_attention_reads_every_word_but_its_own():
    torch.manual_seed(0)
    layer, (states, mask) = SelfAttention(WIDTH).eval(), padded(CONTEXT)
    for i, word in enumerate(states[0, :CONTEXT]):
        others = [other for j, other in enumerate(states[0, :CONTEXT]) if j != i]
        found = mix([layer.query(word) @ other / WIDTH**0.5 for other in others], others)
        expected = word + layer.merge(torch.cat([word, found, word * found])).relu()
        torch.testing.assert_close(layer(states, mask)[0, i], expected)
