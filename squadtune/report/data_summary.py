"""`squadtune data`: what a file holds, how long its parts are, and what a model's limits would cut."""

from typing import Any

import numpy as np
from rich.columns import Columns
from rich.console import RenderableType

from squadtune.data.examples import LABELS, Examples
from squadtune.data.limits import ANSWERS_THAT_MUST_FIT
from squadtune.data.tokens import Tokens, split_words, token_table
from squadtune.settings import Settings

_BARS, _LONGEST_BAR = 10, 18


def _histogram(values: np.ndarray, share: bool = False) -> list[dict[str, Any]]:
    """Ten equal bins that hold nearly all values, and one more for the tail."""
    width = 100 // _BARS if share else max(-(-int(np.quantile(values, 0.995) + 1) // _BARS), 1)
    counts = np.bincount(np.minimum(values // width, _BARS).astype(int))
    ends = [
        (place * width, (place + 1) * width - 1 if place < _BARS else int(values.max())) for place in range(len(counts))
    ]
    return [{"from": low, "to": high, "count": int(count)} for (low, high), count in zip(ends, counts, strict=True)]


def describe(examples: Examples, settings: Settings) -> dict[str, Any]:
    """Lengths are in the tokens of the word models."""
    tokens = Tokens.of(token_table(examples, split_words, "words"), np.empty(0))
    lengths = np.diff(tokens.bounds)
    contexts, questions = lengths[examples.context_of], lengths[-len(examples) :]
    first, last = (token[examples.located] for token in tokens.covering_answers(examples))
    percents = 100 * first // np.maximum(contexts[examples.located], 1)
    histograms = {"context length": _histogram(contexts), "question length": _histogram(questions)}
    if len(first):
        histograms |= {
            "answer length": _histogram(last - first + 1),
            "answer position": _histogram(first),
            "answer position, % of context": _histogram(percents, share=True),
        }
    over = {
        "window": float(np.mean(contexts > settings.window)),
        "max_question": float(np.mean(questions > settings.max_question)),
        "max_answer": float(np.mean(last - first >= settings.max_answer)) if len(first) else 0.0,
    }
    counts = {label: examples.label_counts[label] for label in LABELS[1:]}
    sizes = {"questions": len(examples), "contexts": len(examples.contexts)}
    return sizes | counts | {"fingerprint": examples.fingerprint, "share_over": over, "histograms": histograms}


def _drawn(title: str, bins: list[dict[str, Any]]) -> str:
    most, total = max(each["count"] for each in bins), sum(each["count"] for each in bins)
    lines = [title]
    for each in bins:
        label = str(each["from"]) if each["from"] == each["to"] else f"{each['from']}–{each['to']}"
        bar = "█" * round(_LONGEST_BAR * each["count"] / most)
        lines.append(f"{label:>10} {bar:{_LONGEST_BAR}} {each['count'] / total:6.1%}")
    return "\n".join([*lines, ""])


def summary_view(facts: dict[str, Any], settings: Settings) -> list[RenderableType]:
    over = facts["share_over"]
    return [
        "\nIn tokens:",
        Columns([_drawn(title, bins) for title, bins in facts["histograms"].items()], padding=(0, 2)),
        f"With the limits of {settings.preset}:",
        f"  {over['window']:.2%} of contexts pass window={settings.window} and are read in several windows",
        f"  {over['max_question']:.2%} of questions pass max_question={settings.max_question} and are cut short",
        f"  {over['max_answer']:.2%} of answers pass max_answer={settings.max_answer} and cannot be predicted whole"
        + ("; unless you set it, training raises it" if over["max_answer"] > 1 - ANSWERS_THAT_MUST_FIT else ""),
    ]
