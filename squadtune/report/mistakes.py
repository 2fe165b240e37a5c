"""Where a model goes wrong, and where two models differ."""

import bisect
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from squadtune.data.examples import Examples
from squadtune.errors import UserError
from squadtune.evaluation.intervals import Estimate, over_questions
from squadtune.evaluation.metrics import question_scores
from squadtune.evaluation.scoring_rules import ScoringRule, normalised_words

Span = tuple[int, int]
KINDS = {
    "right": "an exact match",
    "too long": "the reference and more",
    "too short": "only part of the reference",
    "shifted": "overlaps the reference, but starts and ends elsewhere",
    "wrong place": "does not touch any reference",
    "not in the context": "text that the context does not have",
    "false answer": "an answer where there is none",
    "false abstention": "no answer where there is one",
    "no prediction": "missing from the predictions file",
}
_QUESTION_WORD = re.compile(r"\b(how many|how much|what|who|when|where|which|why|how)(?:m|se)?\b")
_OCCURRENCES_COMPARED = 50


@cache
def _plain_letters(character: str) -> str:
    parts = unicodedata.normalize("NFKD", character).casefold()
    return "".join(part for part in parts if not (part.isspace() or unicodedata.combining(part)))


@lru_cache(maxsize=1)
def _squeezed(context: str) -> tuple[str, np.ndarray]:
    """The context without spaces, capitals or accents, and where each of its characters came from."""
    letters = list(map(_plain_letters, context))
    return "".join(letters), np.repeat(np.arange(len(context)), np.fromiter(map(len, letters), int))


def _occurrences(text: str, context: str, near: int) -> list[Span]:
    """The nearest few. Many systems give their answers in lower case, or as tokens with spaces between them."""
    squeezed, places = _squeezed(context)
    wanted = "".join(map(_plain_letters, text))
    if not wanted:
        return []
    *gaps, _ = squeezed.split(wanted)  # A pattern would have to be compiled for each answer.
    ends = np.cumsum([len(gap) + len(wanted) for gap in gaps], dtype=int)
    starts = ends - len(wanted)
    nearest = starts[np.argsort(abs(places[starts] - near), kind="stable")[:_OCCURRENCES_COMPARED]]
    return [(int(places[start]), int(places[start + len(wanted) - 1]) + 1) for start in nearest]


def _likeness(one: Span, other: Span) -> float:
    return max(min(one[1], other[1]) - max(one[0], other[0]), 0) / max(max(one[1], other[1]) - min(one[0], other[0]), 1)


def _bucket(length: int, edges: Sequence[int]) -> tuple[int, str]:
    """A key that sorts, and its label."""
    place = bisect.bisect_left(edges, length)
    low = edges[place - 1] + 1 if place else 1
    return place, f"{low}+" if place == len(edges) else str(low) if low == edges[place] else f"{low}–{edges[place]}"


@dataclass(frozen=True)
class Case:
    question: str
    context: str
    references: list[str]
    answer: str | None  # None if a predictions file lacks this question.
    span: Span | None  # None if the model abstains, or its answer is not in the context.
    gold: Span | None  # The reference that the answer is most like.
    exact: float
    f1: float
    rule: ScoringRule = "squad"

    @cached_property
    def kind(self) -> str:
        if self.answer is None:
            return "no prediction"
        if self.exact:
            return "right"
        if not self.references or not self.answer:
            return "false abstention" if self.references else "false answer"
        if self.span is None:
            return "not in the context"
        if not (self.gold and _likeness(self.span, self.gold)):
            return "wrong place"
        start, end = self.span
        gold_start, gold_end = self.gold
        if start <= gold_start and end >= gold_end:
            return "too long"
        return "too short" if start >= gold_start and end <= gold_end else "shifted"

    @cached_property
    def disputed(self) -> bool:
        """Whether two of the references share no word."""
        words = {frozenset(found) for text in self.references if (found := normalised_words(text, self.rule))}
        return any(not one & other for one, other in itertools.combinations(words, 2))


def cases(examples: Examples, answers: Sequence[str | None], spans: Sequence[Span] | None = None) -> list[Case]:
    """Without `spans`, each answer is taken to be its occurrence that is most like a reference."""
    scores = 100 * question_scores(examples.references, answers)
    questions = examples.column("question")
    labelled_starts = examples.column("start")
    found = []
    for row, (references, answer) in enumerate(zip(examples.references, answers, strict=True)):
        context = examples.contexts[examples.context_of[row]]
        near = labelled_starts[row]
        golds = [span for text in dict.fromkeys(references) for span in _occurrences(text, context, near)]
        golds.sort(key=lambda span: abs(span[0] - near))
        places = [spans[row]] if spans and answer else _occurrences(answer or "", context, near)
        pairs = itertools.product(places, golds[:_OCCURRENCES_COMPARED])
        unpaired = next(iter(places), None), next(iter(golds), None)
        span, gold = max(pairs, key=lambda pair: _likeness(*pair), default=unpaired)
        exact, f1 = scores[row].tolist()
        found.append(Case(questions[row], context, references, answer, span, gold, exact, f1, examples.rule))
    return found


def question_word(case: Case) -> tuple[Any, str]:
    match = _QUESTION_WORD.search(case.question.lower())
    return (match is None, match and match[1]), match[1] if match else "other"


_BREAKDOWNS: dict[str, Callable[[Case], tuple[Any, str]]] = {
    "question word": question_word,
    "answer length, words": lambda case: (
        _bucket(len(case.references[0].split()), (1, 2, 4, 8)) if case.references else (-1, "no answer")
    ),
    "context length, words": lambda case: _bucket(len(case.context.split()), (75, 125, 200, 400, 1000)),
}


def _summary(group: Sequence[Case]) -> dict[str, float]:
    means = {name: float(np.mean([getattr(case, name) for case in group])) for name in ("exact", "f1")}
    return {"questions": len(group)} | means


def summarise(found: Sequence[Case]) -> dict[str, Any]:
    """The overall scores are the official ones. All the rest leaves out questions that have no prediction."""
    predicted = [case for case in found if case.answer is not None]
    breakdowns = {}
    for title, key in _BREAKDOWNS.items():
        groups = defaultdict(list)
        for case in predicted:
            groups[key(case)].append(case)
        breakdowns[title] = {label: _summary(groups[order, label]) for order, label in sorted(groups)}
    counts = Counter(case.kind for case in found)
    disputed = [case for case in predicted if case.disputed]
    kinds = {kind: counts[kind] for kind in KINDS if counts[kind]}
    return _summary(found) | {"kinds": kinds, "by": breakdowns, "disputed": _summary(disputed) if disputed else None}


def outcome(first: Case, second: Case) -> str:
    if first.answer is None or second.answer is None:
        return "not predicted by both"
    return "same F1" if first.f1 == second.f1 else "first is better" if first.f1 > second.f1 else "second is better"


def lead(examples: Examples, first: Sequence[Case], second: Sequence[Case]) -> Estimate:
    """On the questions that both have predicted."""
    pairs = list(zip(first, second, strict=True))
    shared = np.array([one.answer is not None and other.answer is not None for one, other in pairs])
    if not shared.any():
        raise UserError("The two predictions files have no question in common, so they cannot be compared.")
    differences = np.array([one.f1 - other.f1 for one, other in pairs])
    groups = np.unique(examples.groups[shared], return_inverse=True)[1]
    return over_questions(differences[shared], groups)
