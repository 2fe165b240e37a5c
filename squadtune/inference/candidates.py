"""Several answers to one question, from several passages, with scores that compare across them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from squadtune.data.batches import Batches
from squadtune.models.layers import IMPOSSIBLE, log_probabilities
from squadtune.settings import Settings
from squadtune.training.precision import mixed_precision
from squadtune.training.prediction import span_scores, window_offsets


@dataclass(frozen=True)
class Candidate:
    """`answer` is passages[passage][start:end]. `score` is its probability among the spans of all the passages."""

    answer: str
    passage: int
    start: int
    end: int
    score: float


@torch.no_grad()
def best_candidates(
    network: nn.Module, batches: Batches, settings: Settings, may_abstain: bool, top_k: int
) -> list[Candidate]:
    """`batches` holds the question once for each passage."""
    network.eval()
    windows = batches.windows
    tokens = batches.split.tokens
    examples = batches.split.examples
    log_total = 0.0 if may_abstain else -math.inf  # "No answer" has odds of one against itself.
    merits: dict[tuple[int, int, int], float] = {}  # By passage, start and end. Windows overlap.
    for rows in np.array_split(windows.shortest_first(), math.ceil(len(windows) / settings.batch_size)):
        batch, _ = batches.gather(rows)
        with mixed_precision(settings, batches.device):
            logits = network(batch)
        log_p = log_probabilities(logits, batch)
        spans = span_scores(log_p, settings.max_answer)
        scores = spans.flatten(1) + window_offsets(logits, log_p, may_abstain)[:, None]
        log_total = np.logaddexp(log_total, scores.double().logsumexp((0, 1)).item())
        best, places = scores.topk(min(top_k, scores.shape[1]))
        for row, row_best, row_places in zip(rows, best.tolist(), places.tolist(), strict=True):
            for merit, place in zip(row_best, row_places, strict=True):
                if merit < IMPOSSIBLE / 2:
                    break
                position, more_tokens = divmod(place, spans.shape[2])
                first = windows.context_first[row] + position - 1
                span = int(windows.question[row]), int(tokens.starts[first]), int(tokens.ends[first + more_tokens])
                merits[span] = max(merit, merits.get(span, -math.inf))
    found = [
        Candidate(
            examples.contexts[examples.context_of[passage]][start:end], passage, start, end, math.exp(merit - log_total)
        )
        for (passage, start, end), merit in sorted(merits.items())
        if start < end
    ]
    return sorted(found, key=lambda candidate: -candidate.score)[:top_k]
