"""A sweep's trials, best first: as rows, as a table for Python or a spreadsheet, and as cells to show."""

import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from squadtune.evaluation.curves import throughput
from squadtune.evaluation.metrics import HEADLINES
from squadtune.presets import PRESETS, resolve
from squadtune.search.comparison import ArmScore
from squadtune.search.designs import design_of
from squadtune.search.records import PRESET, SweepSpec, Trial, ranked
from squadtune.search.study import Study
from squadtune.settings import format_params, format_value

if TYPE_CHECKING:
    from pandas import DataFrame

Cells = tuple[list[str], list[list[str]]]  # Headings and rows.
# Shown for data with unanswerable questions, under these headings.
_ABSTENTION_SCORES = {"untuned_f1": "F1 untuned", "HasAns_f1": "HasAns", "NoAns_f1": "NoAns", "AvNA": "AvNA"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def standings(study: Study) -> list[Trial]:
    return ranked(trial for trial in study.standing() if not trial.confirms)


def leaderboard_rows(study: Study) -> list[dict[str, Any]]:
    return [
        {"trial": trial.number, "state": trial.state, "params": trial.params}
        | dict.fromkeys(study.spec.objective.headlines)
        | (trial.best.dev if trial.best else {})
        | {"epochs": trial.epochs, "best_epoch": trial.best and trial.best.epoch}
        | {"seconds": trial.seconds, "examples_per_second": throughput(trial.curve)}
        | {"reason": trial.reason, "asked_by": trial.asked_by, "origin": trial.origin}
        | {"data": study.spec.data, "scoring": study.spec.scoring}
        for trial in standings(study)
    ]


def as_frame(rows: Sequence[dict[str, Any]]) -> "DataFrame":
    from pandas import DataFrame

    flat_rows = []
    for row in rows:
        leading = {key: row[key] for key in ("trial", "state", "objective", *HEADLINES, "epochs") if key in row}
        # `epochs` can be both a setting and how far the trial got.
        params = {f"set_{key}" if key in row else key: value for key, value in row["params"].items()}
        flat_rows.append(leading | params | {key: value for key, value in row.items() if key != "params"})
    return DataFrame(flat_rows)


def leaderboard(name: str, results: str | Path = "results") -> "DataFrame":
    """A sweep's trials, also while it runs.

    Args:
        name: The sweep's folder in `results`.

    Returns:
        One row a trial, best first, with its state, its dev scores and a column for each searched setting.

    Raises:
        UserError: There is no such sweep.
    """
    with closing(Study.open(Path(results), name)) as study:
        return as_frame(leaderboard_rows(study))


def leaderboard_csv(name: str, results: Path) -> str:
    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell

    return leaderboard(name, results).map(as_text).to_csv(index=False, lineterminator="\n")


def _score_cell(name: str, value: float) -> str:
    return f"{value:,.0f}" if name == "parameters" else f"{value:.2f}"


def trial_cells(spec: SweepSpec, trials: Sequence[Trial], epochs_now: dict[int, float] | None = None) -> Cells:
    """The trials in the order given. `epochs_now` has how far the running ones are."""
    abstains = any(trial.best and trial.best.threshold is not None for trial in trials)
    scores = spec.objective.headlines | (_ABSTENTION_SCORES if abstains else {})
    param_names = design_of(spec).param_names
    rows = []
    for trial in trials:
        found = trial.best.dev if trial.best else {}
        state = trial.run_name if trial.confirms else trial.state
        rows.append(
            [
                str(trial.number),
                state + (f" in {trial.origin}" if trial.origin else ""),
                *(_score_cell(name, found[name]) if name in found else "" for name in scores),
                f"{(epochs_now or {}).get(trial.number, trial.epochs):.3g}",
                f"{trial.best.epoch:.3g}" if trial.best else "",
                *(format_value(trial.params.get(name)) for name in param_names),
            ]
        )
    return ["trial", "state", *scores.values(), "epochs", "best at", *param_names], rows


def departures(spec: SweepSpec) -> str:
    """What all trials fix otherwise than their preset does. Without it, a shrunken model would pass for the paper's."""
    presets = [resolve({"preset": model.preset}, own=model.own).flat() for model in spec.models.values()]
    unlike = {
        name: value for name, value in spec.shared_settings.items() if all(preset[name] != value for preset in presets)
    }
    return f"Unlike the preset, every trial has {format_params(unlike)}." if unlike else ""


def _paper_f1(spec: SweepSpec, row: ArmScore) -> str:
    preset = PRESETS.get(spec.preset.preset if row.arm.label == PRESET else row.arm.label)
    return f"{preset.paper[1]:g}" if preset and preset.paper and spec.is_on(preset.data) else ""


def _epochs_cell(epochs: float | None) -> str:
    return "" if epochs is None else "not reached" if epochs == math.inf else f"{epochs:.3g}"


def baseline_note(spec: SweepSpec, rows: Sequence[ArmScore]) -> str:
    """Where the space lacks the preset's own value, the row of that name has another."""
    if not (spec.space and rows):
        return ""
    own = spec.preset.flat()
    moved = {name: value for name, value in rows[0].arm.params.items() if value != own[name]}
    if not moved:
        return ""
    lacking = format_params({name: own[name] for name in moved})
    return f"The space lacks the preset's {lacking}, so here “{PRESET}” has the nearest: {format_params(moved)}."


def comparison_cells(spec: SweepSpec, rows: Sequence[ArmScore]) -> Cells:
    wording = design_of(spec).wording
    columns = {
        wording.arm: [row.arm.label for row in rows],
        wording.runs: [row.seeds for row in rows],
        f"mean {spec.objective.label}": [f"{row.mean}" if row.mean else "" for row in rows],
        wording.gain: [f"{row.gain:+}" if row.gain else "" for row in rows],
        **{name: [format_value(row.arm.params.get(name)) for row in rows] for name in spec.dimensions},
        "paper's F1, on its data": [_paper_f1(spec, row) for row in rows],
        "paper's gain": [f"{gain:+g}" if (gain := spec.paper_gains.get(row.arm.label)) else "" for row in rows],
    }
    if target := spec.target_f1:
        columns[f"epochs to F1 {target:g}"] = [_epochs_cell(row.arm.epochs_to(target)) for row in rows]
    shown = {heading: cells for heading, cells in columns.items() if any(cells)}
    return list(shown), list(map(list, zip(*shown.values(), strict=True)))
