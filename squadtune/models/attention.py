"""Layers that mix the question into the context. Each says its output `width`.

c [B, T, D] context states, q [B, Q, D] question states, and their masks [B, T] and [B, Q].
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from squadtune.models.layers import IMPOSSIBLE, Dropout, masked_softmax
from squadtune.models.recurrent import BiRNN
from squadtune.settings import Settings

_FIRST_PROJECTION_GAIN = 3.0


class DotAttention(nn.Module):
    def __init__(self, width: int, settings: Settings) -> None:
        super().__init__()
        self.width = 2 * width

    def forward(self, c: Tensor, q: Tensor, c_mask: Tensor, q_mask: Tensor) -> Tensor:
        a = masked_softmax(c @ q.mT, q_mask[:, None]) @ q
        return torch.cat([c, a], dim=-1)


class BidafAttention(nn.Module):
    """Phillips's form: one question-to-context vector, from each context word's best match."""

    def __init__(self, width: int, settings: Settings) -> None:
        super().__init__()
        self.similarity = nn.Parameter(torch.randn(3, width) * width**-0.5)
        self.width = 4 * width

    def forward(self, c: Tensor, q: Tensor, c_mask: Tensor, q_mask: Tensor) -> Tensor:
        context_weights, question_weights, product_weights = self.similarity.to(c.dtype)
        # S[t, j] = w · [c_t; q_j; c_t ∘ q_j], term by term, which never builds the [B, T, Q, 3D] input.
        product_term = ((c * product_weights) @ q.mT).float()  # [B, T, Q]
        context_term = (c * context_weights).sum(-1)[:, :, None]  # [B, T, 1]
        question_term = (q * question_weights).sum(-1)[:, None]  # [B, 1, Q]
        similarity = product_term + context_term + question_term
        similarity = similarity.masked_fill(~q_mask[:, None], IMPOSSIBLE)
        over_question = similarity.softmax(2).to(c.dtype)  # [B, T, Q]
        attended_question = over_question @ q  # [B, T, D]
        question_product = c * attended_question
        attended_context = self.question_to_context(similarity, over_question, c, c_mask)
        return torch.cat([c, attended_question, question_product, c * attended_context], dim=-1)

    def question_to_context(self, similarity: Tensor, over_question: Tensor, c: Tensor, c_mask: Tensor) -> Tensor:
        best_match = similarity.amax(2)  # [B, T]
        over_context = masked_softmax(best_match, c_mask).to(c.dtype)
        return over_context[:, None] @ c  # [B, 1, D]


class BidafColumnsAttention(BidafAttention):
    """Sido's form: a vector for each context word, (row softmax)(column softmax)ᵀ c."""

    def question_to_context(self, similarity: Tensor, over_question: Tensor, c: Tensor, c_mask: Tensor) -> Tensor:
        over_context = masked_softmax(similarity, c_mask[:, :, None], dim=1).to(c.dtype)  # [B, T, Q]
        context_summaries = over_context.mT @ c  # [B, Q, D]
        return over_question @ context_summaries  # [B, T, D]


class Coattention(nn.Module):
    """The dynamic coattention network's. The sentinels let a word attend to nothing."""

    def __init__(self, width: int, settings: Settings) -> None:
        super().__init__()
        self.project = nn.Linear(width, width)
        # Context and question share an encoder, so the same word matches from the first step if the projection keeps
        # its direction. A random one hides that, and with a gain of 1 the attention is too flat to show it.
        self.project.load_state_dict({"weight": _FIRST_PROJECTION_GAIN * torch.eye(width), "bias": torch.zeros(width)})
        self.sentinels = nn.Parameter(torch.randn(2, width) * width**-0.5)
        self.fuse = BiRNN(settings.cell, (3 if settings.fuse_context else 2) * width, 2 * width)
        self.fuses_context = settings.fuse_context
        self.width = self.fuse.width

    def forward(self, c: Tensor, q: Tensor, c_mask: Tensor, q_mask: Tensor) -> Tensor:
        c_sentinel, q_sentinel = self.sentinels.to(c.dtype)[:, None, None].expand(-1, len(c), -1, -1)
        c = torch.cat([c_sentinel, c], dim=1)  # [B, 1 + T, D]
        q = torch.cat([q_sentinel, self.project(q).tanh()], dim=1)  # [B, 1 + Q, D]
        c_seen, q_seen = (nn.functional.pad(mask, (1, 0), value=True) for mask in (c_mask, q_mask))
        affinity = c @ q.mT  # [B, 1 + T, 1 + Q]
        over_question = masked_softmax(affinity, q_seen[:, None])[:, 1:]  # [B, T, 1 + Q]
        over_context = masked_softmax(affinity, c_seen[:, :, None], dim=1)
        context_summaries = over_context.mT @ c  # [B, 1 + Q, D]
        second_level = over_question @ context_summaries  # [B, T, D]
        attended_question = over_question @ q  # [B, T, D]
        own_states = [c[:, 1:]] if self.fuses_context else []
        return self.fuse(torch.cat([second_level, attended_question, *own_states], dim=-1), c_mask)


ATTENTIONS: dict[str, Callable[[int, Settings], nn.Module]] = {
    "dot": DotAttention,
    "bidaf": BidafAttention,
    "bidaf-columns": BidafColumnsAttention,
    "coattention": Coattention,
}


class SelfAttention(nn.Module):
    """Each context word reads the others, and what it finds is added to its state."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.dropout = Dropout()
        self.query = nn.Linear(width, width, bias=False)
        self.merge = nn.Linear(3 * width, width)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        x = self.dropout(states)
        scores = (self.query(x) @ x.mT).float() * x.shape[-1] ** -0.5
        # A word matches itself best and learns nothing by it, unless it is alone.
        scores = scores + IMPOSSIBLE / 2 * torch.eye(x.shape[1], device=x.device)
        found = masked_softmax(scores, mask[:, None]).to(x.dtype) @ x
        return states + self.merge(torch.cat([x, found, x * found], dim=-1)).relu()
