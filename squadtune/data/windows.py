"""Each question's context as overlapping windows, which are the rows that a model reads."""

from dataclasses import dataclass

import numpy as np

from squadtune.data.text.lexicon import Encoded, Lexicon
from squadtune.errors import UserError
from squadtune.settings import Settings

# Lengths are sorted within pools of this many batches: more pads less, fewer shuffles more.
_BATCHES_A_POOL = 50


@dataclass(frozen=True)
class Windows:
    """One entry a window. `*_first` index the split's tokens."""

    question: np.ndarray
    question_first: np.ndarray
    question_length: np.ndarray
    context_first: np.ndarray
    context_length: np.ndarray
    cost: np.ndarray  # The length that a batch is padded along: the context's, or a transformer's whole input.
    span: np.ndarray  # [W, 2]: the answer's first and last token, counted from 1; (0, 0) for none here
    labelled: np.ndarray  # Whether the span is known.

    def __len__(self) -> int:
        return len(self.question)

    def shortest_first(self) -> np.ndarray:
        """Every window, in the order that leaves batches with the least padding."""
        return np.argsort(self.cost, kind="stable")

    def training_batches(self, size: int, seed: int, epoch: int) -> list[np.ndarray]:
        """Every labelled window once, in batches of similar length, in an order set by the seed and the epoch."""
        rng = np.random.default_rng([seed, epoch])
        rows = rng.permutation(np.flatnonzero(self.labelled))
        pools = np.arange(len(rows)) // (size * _BATCHES_A_POOL)
        rows = rows[np.lexsort((self.cost[rows], pools))]
        return [rows[first : first + size] for first in rng.permutation(np.arange(0, len(rows), size))]

    def steps_an_epoch(self, size: int) -> int:
        return -(-int(self.labelled.sum()) // size)


def _context_room(settings: Settings, lexicon: Lexicon, question_lengths: np.ndarray) -> np.ndarray:
    if lexicon.vector_size or lexicon.encoder is None:
        return np.full_like(question_lengths, settings.window)
    if settings.window > (limit := lexicon.encoder.max_length):
        raise UserError(f"window={settings.window} is more than {settings.encoder} can read. Use at most {limit}.")
    room = settings.window - lexicon.encoder.layout.specials
    if room <= settings.max_question:
        raise UserError(
            f"window={settings.window} leaves no room for the context beside max_question={settings.max_question}. "
            "Raise window or lower max_question."
        )
    return room - question_lengths


def cut_windows(split: Encoded, lexicon: Lexicon, settings: Settings) -> Windows:
    examples = split.examples
    bounds = split.tokens.bounds
    lengths = np.diff(bounds)
    question_texts = np.arange(len(lengths) - len(examples), len(lengths))
    question_lengths = np.minimum(lengths[question_texts], settings.max_question)
    room = _context_room(settings, lexicon, question_lengths)
    context_lengths = lengths[examples.context_of]
    stride = room - np.minimum(settings.overlap, room // 2)
    counts = 1 - (-np.maximum(context_lengths - room, 0) // stride)

    owner = np.repeat(np.arange(len(examples)), counts)
    offset = (np.arange(len(owner)) - (counts.cumsum() - counts)[owner]) * stride[owner]
    length = np.minimum(room[owner], context_lengths[owner] - offset)

    first, last = (token[owner] - offset for token in split.tokens.covering_answers(examples))
    located = examples.located[owner] & (first <= last)
    whole = located & (first >= 0) & (last < length)
    # An answer too long for any one window is taught in parts, or it would be taught as "no answer".
    in_parts = located & (np.bincount(owner, whole) == 0)[owner] & (last >= 0) & (first < length)
    span = np.stack([np.maximum(first, 0), np.minimum(last, length - 1)], axis=1) + 1
    unanswerable = examples.labelled_as("unanswerable")
    return Windows(
        question=owner,
        question_first=bounds[question_texts][owner],
        question_length=question_lengths[owner],
        context_first=bounds[examples.context_of][owner] + offset,
        context_length=length,
        cost=length + (settings.window - room)[owner],
        span=span * (whole | in_parts)[:, None],
        labelled=located | unanswerable[owner],
    )
