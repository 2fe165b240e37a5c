"""Pretrained word vectors, and stand-ins for the words that have none."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squadtune.data.cache import cached_file, file_digest, open_table
from squadtune.data.compressed import open_bytes
from squadtune.errors import UserError

_LINES_AT_A_TIME = 20_000
# GloVe's own components have about this spread.
_STAND_IN_DEVIATION = 0.4


def _parse(path: Path, member: str | None) -> Iterator[pa.Table]:
    with open_bytes(path, member) as file:
        # Only \n ends a line: a token may hold any other kind of space.
        text = io.TextIOWrapper(file, "utf-8-sig", newline="\n")
        lines = ((number, line.rstrip("\r\n ")) for number, line in enumerate(text, 1) if line.strip())
        first = next(lines, (1, ""))
        fields = first[1].split(" ")
        if len(fields) == 2 and all(map(str.isdigit, fields)):  # The header of word2vec and fastText.
            size, first = int(fields[1]), next(lines, (2, ""))
        else:
            size = len(fields) - 1
        remaining = chain([first], lines)
        while part := list(islice(remaining, _LINES_AT_A_TIME)):
            words, vectors = [], np.empty((len(part), size), np.float32)
            for row, (number, line) in enumerate(part):
                word, *numbers = line.rsplit(" ", size)
                try:
                    vectors[row] = np.array(numbers, np.float32).reshape(max(size, 1))
                except ValueError:
                    raise UserError(
                        f"{path}, line {number}: expected a word and {size or 'its'} numbers, separated by spaces. "
                        "Give GloVe, word2vec or fastText vectors as text."
                    ) from None
                words.append(word)
            yield pa.table({"word": words, "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), size)})


def convert_vectors(path: Path, member: str | None = None) -> Path:
    """The text file as an Arrow file, from which a look-up reads only the words it needs."""
    return cached_file(("vectors", file_digest(path), member), lambda: _parse(path, member))


def vector_size(converted: Path) -> int:
    return open_table(converted).schema.field("vector").type.list_size


def _stand_ins(words: Sequence[str], size: int) -> np.ndarray:
    """Vectors that follow from the spelling alone, so that a rare name in a question still matches the context."""
    noise = b"".join(hashlib.shake_128(word.encode()).digest(size) for word in words)
    uniform = np.frombuffer(noise, np.uint8).reshape(len(words), size).astype(np.float32)
    return (uniform - 127.5) * np.float32(_STAND_IN_DEVIATION * 12**0.5 / 256)


def look_up(words: Sequence[str], converted: Path | None, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A vector for every word [V, size], and whether it was pretrained [V]."""
    lowered = [word.lower() for word in words]
    vectors = _stand_ins(lowered, size)
    if converted is None:
        return vectors, np.zeros(len(words), bool)
    table = open_table(converted)
    as_written, as_lowered = (pc.index_in(pa.array(forms, pa.string()), table["word"]) for forms in (words, lowered))
    rows = pc.coalesce(as_written, as_lowered).fill_null(-1).to_numpy()
    first = 0
    for part in table["vector"].chunks:
        here = (rows >= first) & (rows < first + len(part))
        vectors[here] = part.flatten().to_numpy().reshape(-1, size)[rows[here] - first]
        first += len(part)
    return vectors, rows >= 0
