"""CSV and TSV, as spreadsheets save them, to questions. Every cell stays the text that it is."""

import csv
import difflib
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from squadtune.data.compressed import read_text
from squadtune.data.examples import Answer, Question
from squadtune.errors import UserError

_SEPARATORS = ",;\t|"
_TITLE_LINES = 20
_KNOWN = "context", "question", "answer", "answer_start", "id", "title", "is_impossible"
_YES = "true", "yes", "1"

csv.field_size_limit(2**31 - 1)


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    spaced: bool  # Typed with a space after each separator.


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip(' \t\xa0\ufeff"').lower()) for cell in cells]


def _find_header(path: Path, text: str, labelled: bool) -> _Header:
    """The line, under any title, and the separator that give the most of our columns."""
    headers = []
    for number, line in enumerate(islice(io.StringIO(text), _TITLE_LINES), 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator))
            headers.append(_Header(number, separator, _names(cells), all(cell[:1] == " " for cell in cells[1:])))
    header = max(headers, key=lambda each: (len(set(_KNOWN) & set(each.names)), -each.line, len(each.names)))
    place = f"{path}, line {header.line}"
    for name in _KNOWN[: 2 + labelled]:
        if name not in header.names:
            close = difflib.get_close_matches(name, set(header.names) - set(_KNOWN), n=1)
            remedy = (
                f"Rename {close[0]!r} if that is it." if close else "The header must name context, question and answer."
            )
            raise UserError(f"{place}: no column is named {name!r}. {remedy}")
    if twice := [name for name in _KNOWN if header.names.count(name) > 1]:
        raise UserError(f"{place}: two columns are named {twice[0]!r}. Rename one.")
    return header


def _question(cells: list[str], header: _Header) -> Question:
    named = max(place for place, name in enumerate(header.names, 1) if name)
    if len(cells) < named or any(map(str.strip, cells[len(header.names) :])):
        raise ValueError(
            f"{len(cells)} cells where the header has {len(header.names)}. "
            f"Give each row every cell, and put quotes around any that holds {header.separator!r}"
        )
    row = dict(zip(header.names, cells, strict=False))
    for name in ("context", "question"):
        if not row[name].strip():
            raise ValueError(f"the {name} is empty. Fill it in, or delete the row")
    text, start = row.get("answer", ""), row.get("answer_start", "").strip()
    if start and not re.fullmatch(r"-?\d{1,9}(\.0)?", start):
        raise ValueError(f"answer_start is {start!r}. Give a plain whole number, or leave it empty")
    offset, impossible = int(float(start)) if start else None, row.get("is_impossible", "").strip().lower()
    # An empty answer means that there is none, unless another cell says that there should be.
    has_none = impossible in _YES if impossible else not text.strip() and (offset or 0) <= 0
    answers = [] if has_none else [Answer(text, offset)]
    return Question(row["question"], row["context"], answers, row.get("id", "").strip(), row.get("title", "").strip())


def from_spreadsheet(path: Path, labelled: bool) -> Iterator[Question]:
    if not (text := read_text(path)).strip():
        return
    header = _find_header(path, text, labelled)
    lines = islice(io.StringIO(text), header.line, None)
    rows = csv.reader(lines, delimiter=header.separator, skipinitialspace=header.spaced, strict=True)
    line, heading = header.line + 1, _names([name[:30] for name in header.names])
    try:
        for cells in rows:
            # Files that were joined repeat their header.
            if any(map(str.strip, cells)) and _names([cell[:30] for cell in cells]) != heading:
                yield _question(cells, header)
            line = header.line + rows.line_num + 1
    except csv.Error as error:
        raise UserError(
            f'{path}, line {line}: a quote is out of place ({error}). Inside quotes, write " as "".'
        ) from None
    except ValueError as error:
        raise UserError(f"{path}, line {line}: {error}.") from None
