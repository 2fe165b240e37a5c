"""A sweep's trials, best first."""

import statistics
from collections.abc import Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table

from squadtune.curves import throughput
from squadtune.search.records import Header, Trial, ranked
from squadtune.terminal import table

# Shown for data with unanswerable questions, under these headings.
_ABSTENTION_SCORES = {"untuned_f1": "F1 untuned", "HasAns_f1": "HasAns", "NoAns_f1": "NoAns", "AvNA": "AvNA"}


def leaderboard_rows(trials: Sequence[Trial]) -> list[dict[str, Any]]:
    return [
        {"trial": trial.number, "state": trial.state, "params": trial.params, "f1": None, "exact": None}
        | (trial.best.dev if trial.best else {})
        | {"epochs": trial.epochs, "seconds": trial.seconds, "examples_per_second": throughput(trial.curve)}
        | {"reason": trial.reason, "origin": trial.origin}
        for trial in ranked(trials)
    ]


def trial_table(header: Header, trials: Sequence[Trial], epochs_now: dict[int, float] | None = None) -> Table:
    """The trials in the order given. `epochs_now` has how far the running ones are."""
    abstains = any(trial.best and trial.best.threshold is not None for trial in trials)
    scores = {"f1": "F1", "exact": "EM"} | (_ABSTENTION_SCORES if abstains else {})
    params = ["variant", "seed"] if header.grid else list(header.space)
    rows = []
    for trial in trials:
        found = trial.best.dev if trial.best else {}
        rows.append(
            [
                trial.number,
                trial.state + (f" in {trial.origin}" if trial.origin else ""),
                *(f"{found[name]:.2f}" if name in found else None for name in scores),
                (epochs_now or {}).get(trial.number, trial.epochs),
                *(trial.params[name] for name in params),
            ]
        )
    return table(["trial", "state", *scores.values(), "epochs", *params], rows)


def _variant_table(header: Header, trials: Sequence[Trial]) -> Table:
    rows = []
    for name in header.models:
        own = [trial for trial in trials if trial.params["variant"] == name]
        scores = [trial.best.dev["f1"] for trial in own if trial.state == "complete" and trial.best]
        spread = [f"{measure(scores):.2f}" if scores else None for measure in (statistics.mean, min, max)]
        rows.append([name, f"{len(scores)} of {len(own)}", *spread])
    return table(["variant", "seeds complete", "mean F1", "lowest", "highest"], rows)


def leaderboard_view(header: Header, trials: Sequence[Trial]) -> RenderableType:
    parts: list[RenderableType] = [f"{header.name}: dev scores on {header.data}", trial_table(header, ranked(trials))]
    parts += [f"Trial {t.number} {t.state}: {t.reason}" for t in trials if t.state in ("failed", "diverged")]
    if header.grid:
        parts += ["", _variant_table(header, trials)]
    return Group(*parts)
