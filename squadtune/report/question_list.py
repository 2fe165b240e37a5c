"""Every question with each model's answer, packed for the page that filters them."""

import base64
import gzip
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from squadtune.report.mistakes import KINDS, Case, question_word

_MOST_BYTES = 4_000_000
_MOST_QUESTIONS = 50_000


@dataclass(frozen=True)
class QuestionList:
    packed: str  # JSON, gzipped, in base64.
    shown: int
    total: int


def _outcomes(names: Sequence[str], first: Case, second: Case) -> list[str]:
    """Two wrong answers may still differ in F1, so a question can have two."""
    if first.answer is None or second.answer is None:
        return ["not predicted by both"]
    outcomes = [] if first.f1 == second.f1 else [f"{names[first.f1 < second.f1]} is better"]
    if first.exact == second.exact:
        outcomes.append("both are right" if first.exact else "both miss")
    return outcomes or ["only one is an exact match"]


def _filters(names: Sequence[str]) -> list[dict[str, Any]]:
    """Each has a title, and the order of its options. `_tags` gives a question's options in each."""
    kinds = [{"title": "Outcome" if len(names) == 1 else f"Outcome of {name}", "order": list(KINDS)} for name in names]
    compared = [{"title": "Comparison", "order": [*(f"{name} is better" for name in names), "both miss"]}]
    others = [{"title": "Question word", "order": []}, {"title": "References", "order": []}]
    return compared * (len(names) == 2) + kinds + others


def _tags(names: Sequence[str], answers: Sequence[Case]) -> list[list[str]]:
    case = answers[0]
    compared = [_outcomes(names, *answers)] if len(names) == 2 else []
    references = "none" if not case.references else "disagree" if case.disputed else "agree"
    return [*compared, *([each.kind] for each in answers), [question_word(case)[1]], [references]]


def _pack(names: Sequence[str], rows: Sequence[Sequence[Case]]) -> bytes:
    contexts: dict[str, int] = {}
    questions = [
        {
            "question": answers[0].question,
            "context": contexts.setdefault(answers[0].context, len(contexts)),
            "references": list(dict.fromkeys(answers[0].references)),
            "tags": _tags(names, answers),
            "answers": [[each.answer, each.span, each.gold, round(each.f1), each.kind] for each in answers],
        }
        for answers in rows
    ]
    content = {"names": names, "filters": _filters(names), "contexts": list(contexts), "questions": questions}
    return gzip.compress(json.dumps(content, separators=(",", ":")).encode(), compresslevel=5, mtime=0)


def list_questions(models: Sequence[tuple[str, Sequence[Case]]]) -> QuestionList:
    """All of them, unless that would swell the page. Then it is a fixed random sample."""
    names = [name for name, _ in models]
    rows = list(zip(*(found for _, found in models), strict=True))
    order = random.Random(0).sample(range(len(rows)), len(rows))
    count = min(len(rows), _MOST_QUESTIONS)
    while len(packed := _pack(names, [rows[at] for at in sorted(order[:count])])) > _MOST_BYTES and count > 1:
        count //= 2
    return QuestionList(base64.b64encode(packed).decode(), count, len(rows))
