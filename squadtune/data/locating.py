"""Finding an answer's text in its context, in time that grows only with the context's length."""

import re
from functools import lru_cache

import numpy as np

Span = tuple[int, int]
# Every character that Python takes for a space lies below this.
_SPACES = np.array([code for code in range(0x3001) if chr(code).isspace()])
_WORD_CHARACTER = re.compile(r"\w")


def nearest_occurrence(text: str, context: str, near: int) -> Span | None:
    """Of two that are as near, the earlier."""
    near = min(max(near, 0), len(context))
    after = context.find(text, near)
    lowest = 0 if after < 0 else max(2 * near - after, 0)
    # Searching the reversed text, since `rfind` takes quadratic time on a repetitive context.
    stretch = context[lowest : near + len(text) - 1]
    from_the_end = stretch[::-1].find(text[::-1])
    start = after if from_the_end < 0 else lowest + len(stretch) - from_the_end - len(text)
    return None if start < 0 else (start, start + len(text))


def first_whole_word(text: str, context: str) -> Span | None:
    start = context.find(text)
    if start < 0:
        return None
    end = start + len(text)
    # Most first occurrences are whole words, and compiling a pattern for each would double a file's reading time.
    if not _WORD_CHARACTER.search(context[max(start - 1, 0) : start] + context[end : end + 1]):
        return start, end
    # With the text first, `re` searches for it in linear time, and only then looks at its two ends.
    pattern = rf"{re.escape(text)}(?!\w)(?<!\w.{{{len(text)}}})"
    match = re.search(pattern, context, re.DOTALL)
    return match.span() if match else None


def is_space(text: str) -> np.ndarray:
    """Of each character."""
    return np.isin(np.frombuffer(text.encode("utf-32-le"), np.uint32), _SPACES)


@lru_cache(maxsize=1)
def _single_spaced(context: str) -> tuple[str, np.ndarray]:
    """The context with each run of spaces as one, and where each of its characters was."""
    codes = np.frombuffer(context.encode("utf-32-le"), np.uint32)
    spaces = is_space(context)
    places = np.flatnonzero(~(spaces & np.concatenate([[False], spaces[:-1]])))
    spaced = np.where(spaces, np.uint32(ord(" ")), codes)[places]
    return spaced.tobytes().decode("utf-32-le"), places


def nearest_with_other_spacing(text: str, context: str, near: int) -> Span | None:
    words = text.split()
    if len(words) < 2 or not context:
        return None
    spaced, places = _single_spaced(context)
    span = nearest_occurrence(" ".join(words), spaced, int(np.searchsorted(places, min(max(near, 0), len(context)))))
    return None if span is None else (int(places[span[0]]), int(places[span[1] - 1]) + 1)
