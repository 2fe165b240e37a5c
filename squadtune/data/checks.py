"""What users should know about their labels and splits before any compute is spent, and holding out a dev set."""

from collections.abc import Iterator

import numpy as np

from squadtune.data.cache import digest
from squadtune.data.examples import Examples
from squadtune.errors import UserError

_MOST_UNUSABLE = 0.2
_EXAMPLES_SHOWN = 3
_DEV_SHARE, _MOST_DEV_QUESTIONS, _FEWEST_DOCUMENTS = 0.1, 10_000, 10
_NOTES = {
    "repaired": "had a wrong or missing offset, and now point at the nearest occurrence of their answer",
    "skipped": "have an answer that is not in their context; they are scored, but not trained on",
}


def _clip(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def _shown(examples: Examples, rows: np.ndarray) -> Iterator[str]:
    for row in examples.table.select(["id", "question", "answers"]).take(rows[:_EXAMPLES_SHOWN]).to_pylist():
        yield f"  id {_clip(row['id'])}: {_clip(row['question'])} → {_clip(next(iter(row['answers']), ''))}"


def label_notes(examples: Examples, name: str) -> Iterator[str]:
    if count := examples.label_counts["unanswerable"]:
        yield f"{name}: {count:,} of {len(examples):,} questions are marked as having no answer."
    for label, note in _NOTES.items():
        if count := examples.label_counts[label]:
            yield f"{name}: {count:,} of {len(examples):,} questions {note}. For example:"
            yield from _shown(examples, np.flatnonzero(examples.labelled_as(label)))


def refuse_unusable(train: Examples, name: str) -> None:
    counts = train.label_counts
    if counts["skipped"] > _MOST_UNUSABLE * (len(train) - counts["unanswerable"]):
        raise UserError(
            f"{name}: {counts['skipped']:,} of {len(train):,} answers are not in their context, which is too many "
            "to train without. Each answer must be copied from its context, letter for letter."
        )
    if counts["unanswerable"] == len(train):
        raise UserError(f"{name}: no question has an answer, so there is nothing to learn. Fill in the answers.")


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _identities(examples: Examples, among: set[str]) -> dict[int, tuple[str, str]]:
    """The context and the question, by row, of the rows whose context is among those given."""
    contexts = [_plain(context) for context in examples.contexts]
    rows = np.flatnonzero(np.array([context in among for context in contexts])[examples.context_of])
    questions = examples.table["question"].take(rows).to_pylist()
    return {
        row: (contexts[examples.context_of[row]], _plain(text))
        for row, text in zip(rows.tolist(), questions, strict=True)
    }


def overlap_notes(seen: Examples, seen_name: str, scored: Examples, name: str) -> Iterator[str]:
    known = set(_identities(seen, set(map(_plain, scored.contexts))).values())
    candidates = _identities(scored, {context for context, _ in known})
    if len(rows := np.array([row for row, identity in candidates.items() if identity in known])):
        share = f"{len(rows):,} of {len(scored):,} {name} questions"
        yield f"Warning: {share} are also in {seen_name}, which inflates their scores. For example:"
        yield from _shown(scored, rows)


def _groups(examples: Examples) -> np.ndarray:
    """Numbers the questions that must stay together: those of one document, and those of one context."""
    from scipy.sparse import coo_array, csgraph

    distinct: dict[str, int] = {}
    context = np.array([distinct.setdefault(_plain(text), len(distinct)) for text in examples.contexts])[
        examples.context_of
    ]
    titles = examples.column("document")
    document = len(distinct) + np.unique(titles, return_inverse=True)[1]
    titled, size = np.array(list(map(bool, titles))), int(document.max()) + 1
    links = coo_array((np.ones(titled.sum()), (context[titled], document[titled])), shape=(size, size))
    linked = csgraph.connected_components(links, directed=False)[1][context]
    return np.unique(linked if len(set(linked)) >= _FEWEST_DOCUMENTS else context, return_inverse=True)[1]


def hold_out(examples: Examples, name: str) -> tuple[Examples, Examples]:
    """Train and dev, with about a tenth of the questions in dev, chosen by their contexts' text."""
    groups = _groups(examples)
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    if len(sizes) < 2:
        raise UserError(f"{name} has only one context, so no dev set can be held out. Add more, or pass --dev FILE.")
    wanted, held = min(_DEV_SHARE * len(examples), _MOST_DEV_QUESTIONS), np.zeros(len(sizes), bool)
    keys = [digest(examples.contexts[at]) for at in examples.context_of[firsts]]
    order = np.lexsort((np.array(keys), np.maximum(sizes, wanted)))  # Groups too large for dev come last.
    held[order[: np.searchsorted(sizes[order].cumsum(), wanted) + 1][: len(order) - 1]] = True
    return examples.subset(np.flatnonzero(~held[groups])), examples.subset(np.flatnonzero(held[groups]))
