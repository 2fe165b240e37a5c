"""Questions with their contexts and answers, whatever file they came from."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from squadtune.data.cache import digest

_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "document": pa.string(),
        "context": pa.dictionary(pa.int32(), pa.large_string()),
        "question": pa.string(),
        "answers": pa.list_(pa.string()),
        "label": pa.string(),
        "start": pa.int64(),
        "end": pa.int64(),
    }
)


class Answer(NamedTuple):
    text: str
    start: int | None = None


class Question(NamedTuple):
    text: str
    context: str
    answers: Sequence[Answer] = ()
    id: str | None = None
    document: str = ""


def _locate(question: Question) -> tuple[str, int, int]:
    """How the training label was found, and its characters in the context."""
    if not question.answers:
        return "unanswerable", -1, -1
    for text, start in question.answers:
        if not (wanted := text.strip()):
            continue
        claimed = (start or 0) + len(text) - len(text.lstrip())
        if start is not None and claimed >= 0 and question.context.startswith(wanted, claimed):
            return "given", claimed, claimed + len(wanted)
        pattern = re.escape(wanted)
        # "art" is more likely the word than the inside of "party".
        for candidate in (rf"(?<!\w){pattern}(?!\w)", pattern):
            if places := [match.start() for match in re.finditer(candidate, question.context)]:
                nearest = min((abs(place - claimed), place) for place in places)[1]
                return "repaired", nearest, nearest + len(wanted)
    return "skipped", -1, -1


@dataclass(frozen=True)
class Examples:
    """One row a question. `label` is given, repaired, unanswerable, or skipped: left out of training only."""

    table: pa.Table

    @classmethod
    def of(cls, questions: Iterable[Question]) -> Self:
        contexts: dict[str, int] = {}
        uses: Counter[str] = Counter()
        rows = []
        for position, question in enumerate(questions):
            name = question.id or str(position)
            uses[name] += 1
            name = name if uses[name] == 1 else f"{name}#{uses[name]}"
            context = contexts.setdefault(question.context, len(contexts))
            answers = [answer.text for answer in question.answers]
            rows.append((name, question.document, context, question.text, answers, *_locate(question)))
        columns: list[Sequence[object]] = list(zip(*rows, strict=True))
        fingerprint = digest(list(contexts), columns[2:])
        columns[2] = pa.DictionaryArray.from_arrays(pa.array(columns[2], pa.int32()), list(contexts))
        return cls(pa.table(columns, schema=_SCHEMA.with_metadata({"fingerprint": fingerprint})))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def fingerprint(self) -> str:
        """Follows the text and the labels, not the file's name, format or ids."""
        return self.table.schema.metadata[b"fingerprint"].decode()

    def column(self, name: str) -> list:
        return self.table[name].to_pylist()

    @cached_property
    def contexts(self) -> list[str]:
        """Each distinct context once; `context_of` points into it."""
        return self.table["context"].combine_chunks().dictionary.to_pylist()

    @cached_property
    def context_of(self) -> np.ndarray:
        return self.table["context"].combine_chunks().indices.to_numpy().astype(np.int64)

    @cached_property
    def references(self) -> list[list[str]]:
        return self.column("answers")

    @cached_property
    def label_counts(self) -> Counter[str]:
        return Counter(self.column("label"))

    def sample(self, limit: int | None) -> Self:
        """The same `limit` questions every time, drawn from the whole file and not just its first articles."""
        if limit is None or limit >= len(self):
            return self
        table = self.table.take(np.sort(np.random.RandomState(0).permutation(len(self))[:limit]))
        contexts = table["context"].cast(pa.large_string()).combine_chunks().dictionary_encode()
        table = table.set_column(table.schema.get_field_index("context"), "context", contexts)
        return type(self)(table.replace_schema_metadata({"fingerprint": digest(self.fingerprint, limit)}))
