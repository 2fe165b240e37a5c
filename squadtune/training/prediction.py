"""From a model's logits to answers cut from the text, and their scores."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from squadtune.data.batches import Batches
from squadtune.evaluation import metrics
from squadtune.models.layers import IMPOSSIBLE, log_probabilities
from squadtune.settings import Settings
from squadtune.training.precision import mixed_precision, to_answer_with
from squadtune.training.splitting import BatchSplitter


def span_loss(log_p: Tensor, spans: Tensor) -> Tensor:
    return -log_p.gather(2, spans[..., None]).sum((1, 2))


def span_scores(log_p: Tensor, max_answer: int) -> Tensor:
    """The log-probability of each span [B, first position, length - 1], leaving out "no answer"."""
    start, end = log_p.index_fill(2, torch.zeros(1, dtype=torch.long, device=log_p.device), IMPOSSIBLE).unbind(1)
    reach = min(max_answer, start.shape[1])
    ends = nn.functional.pad(end, (0, reach - 1), value=IMPOSSIBLE).unfold(1, reach, 1)
    return start[..., None] + ends


def best_spans(log_p: Tensor, max_answer: int) -> tuple[Tensor, Tensor, Tensor]:
    """The log-probability, first and last position of each row's likeliest span."""
    scores = span_scores(log_p, max_answer)
    reach = scores.shape[2]
    best, place = scores.flatten(1).max(1)
    return best, place // reach, place // reach + place % reach


def window_offsets(logits: tuple[Tensor, Tensor], log_p: Tensor, may_abstain: bool) -> Tensor:
    """What to add to a window's log-probabilities [B] for them to compare with those of other windows.

    A window without the answer still has a likely span. A model that was taught to abstain says so by its odds against
    "no answer". Those mean little to any other, for which the start and end logits themselves compare better.
    """
    no_answer = log_p[..., 0].sum(1)
    if may_abstain:
        return -no_answer
    return logits[0][:, 0].float() + logits[1][:, 0].float() - no_answer


@dataclass(frozen=True)
class Predictions:
    """The best span of each question, whether or not the model would rather abstain."""

    texts: list[str]
    starts: np.ndarray
    ends: np.ndarray
    log_probabilities: np.ndarray
    null_odds: np.ndarray  # How much likelier "no answer" is than the span, as a log ratio.
    loss: float

    def answers(self, threshold: float | None) -> list[str]:
        if threshold is None:
            return self.texts
        return ["" if odds > threshold else text for text, odds in zip(self.texts, self.null_odds, strict=True)]

    def spans(self, threshold: float | None) -> np.ndarray:
        """The characters of each answer [N, 2], empty where the model abstains."""
        answered = np.array([bool(answer) for answer in self.answers(threshold)])
        return np.stack([self.starts, self.ends], axis=1).astype(np.int32) * answered[:, None]

    def scores(self, references: list[list[str]], threshold: float | None) -> dict[str, float]:
        """With a threshold, also the scores without it: abstaining whenever "no answer" is likelier."""
        scores = metrics.score(references, self.answers(threshold))
        if threshold is not None:
            untuned = metrics.score(references, self.answers(0.0))
            scores |= {"untuned_exact": untuned["exact"], "untuned_f1": untuned["f1"]}
        return scores


@torch.no_grad()
def read_batch(model: nn.Module, batches: Batches, rows: np.ndarray, settings: Settings) -> Tensor:
    batch, spans = batches.gather(rows)
    with mixed_precision(settings, batches.device):
        logits = model(batch)
    log_p = log_probabilities(logits, batch)
    offsets = [window_offsets(logits, log_p, may_abstain) for may_abstain in (True, False)]
    return torch.stack([*best_spans(log_p, settings.max_answer), *offsets, span_loss(log_p, spans)], dim=1)


def read_windows(
    model: nn.Module, batches: Batches, settings: Settings, splitter: BatchSplitter
) -> Generator[None, None, np.ndarray]:
    """Yields after each batch. Returns what `decode` needs of each window [W, 6], on the host."""
    model = to_answer_with(model.eval(), batches.device, len(batches.windows))
    order = batches.windows.shortest_first()

    def read_parts(parts: list[np.ndarray]) -> list[Tensor]:
        return [read_batch(model, batches, part, settings) for part in parts]

    found = []
    for begin in range(0, len(order), splitter.most_rows):
        found += splitter.run(read_parts, batches, order[begin : begin + splitter.most_rows])
        yield
    outputs = torch.cat(found).cpu().double().numpy()[order.argsort()]
    if not np.isfinite(outputs).all():
        raise FloatingPointError("the model's outputs are not finite")
    return outputs


def decode(outputs: np.ndarray, batches: Batches, may_abstain: bool) -> Predictions:
    """Each question's answer, from the best of its windows. It needs no device."""
    windows = batches.windows
    tokens = batches.split.tokens
    examples = batches.split.examples
    span_log_p, first, last, against_no_answer, to_logits, losses = outputs.T

    groups = np.searchsorted(windows.question, np.arange(len(examples)))
    null_odds = -(span_log_p + against_no_answer)
    merit = -null_odds if may_abstain else span_log_p + to_logits
    best = np.lexsort((-merit, windows.question))[groups]
    found = windows.context_length[best] > 0
    before = windows.context_first[best] - 1
    starts, ends = np.zeros((2, len(best)), np.int64)
    starts[found] = tokens.starts[(before + first[best].astype(np.int64))[found]]
    ends[found] = tokens.ends[(before + last[best].astype(np.int64))[found]]
    texts = examples.texts_at(zip(starts, ends, strict=True))
    loss = float(losses[windows.labelled].sum() / max(windows.labelled.sum(), 1))
    return Predictions(texts, starts, ends, span_log_p[best], null_odds[best], loss)
