"""Data files to examples, and predictions files to answers."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from squadtune.data.cache import cached_table, file_digest
from squadtune.data.compressed import inner_suffix, open_bytes
from squadtune.data.examples import Answer, Examples, Question
from squadtune.errors import UserError, first_line


class _Lenient(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Answer(_Lenient):
    text: str
    answer_start: int | None = None


class _AnswerColumns(_Lenient):
    text: list[str]
    answer_start: list[int | None] = []


class _Asked(_Lenient):
    id: str | None = None
    question: str
    answers: list[_Answer] | _AnswerColumns | None = None
    is_impossible: bool = False

    def as_question(self, context: str, document: str, labelled: bool) -> Question:
        if self.answers is None and labelled and not self.is_impossible:
            raise ValueError(f'The question {self.question!r} has no "answers". Give [] if it cannot be answered')
        if isinstance(self.answers, _AnswerColumns):
            starts = iter(self.answers.answer_start)
            answers = [Answer(text, next(starts, None)) for text in self.answers.text]
        else:
            answers = [Answer(answer.text, answer.answer_start) for answer in self.answers or []]
        return Question(self.question, context, [] if self.is_impossible else answers, self.id, document)


class _Row(_Asked):
    context: str
    title: str | None = None


class _Paragraph(_Lenient):
    context: str
    qas: list[_Asked]


class _Article(_Lenient):
    title: str | None = None
    paragraphs: list[_Paragraph]


class _Squad(_Lenient):
    data: list[_Article]


def _read_json(path: Path) -> Any:
    with open_bytes(path) as file:
        text = file.read().decode("utf-8-sig")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "Check that the file is whole."
        ) from None


def _questions(path: Path, labelled: bool) -> Iterator[Question]:
    if inner_suffix(path) == ".parquet":
        with open_bytes(path) as file:
            rows = pq.read_table(pa.BufferReader(file.read())).to_pylist()
        for row in TypeAdapter(list[_Row]).validate_python(rows):
            yield row.as_question(row.context, row.title or "", labelled)
        return
    for article in _Squad.model_validate(_read_json(path)).data:
        for paragraph in article.paragraphs:
            for asked in paragraph.qas:
                yield asked.as_question(paragraph.context, article.title or "", labelled)


def _parse(path: Path, labelled: bool) -> Examples:
    try:
        questions = list(_questions(path, labelled))
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{part!r}]" for part in fault["loc"]) or "the top level"
        raise UserError(f"{path}, at {place}: {fault['msg']}. docs/data.md shows the formats.") from None
    except ValueError as error:
        raise UserError(f"{path}: {first_line(error).rstrip('.')}. docs/data.md shows the formats.") from None
    if not questions:
        raise UserError(f"{path} holds no questions. docs/data.md shows the formats.")
    return Examples.of(questions)


def read_examples(path: Path, *, labelled: bool = True) -> Examples:
    """With `labelled` off, questions may come without answers."""
    key = "examples", file_digest(path), inner_suffix(path), labelled
    return Examples(cached_table(key, lambda: _parse(path, labelled).table))


def read_predictions(path: Path) -> dict[str, str]:
    try:
        return TypeAdapter(dict[str, str]).validate_python(_read_json(path))
    except ValidationError:
        raise UserError(f'{path} is not a predictions file. Expected {{"question id": "answer", ...}}.') from None
