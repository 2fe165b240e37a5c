"""A sweep's leaderboard and a data file's summary, as the terminal shows them."""

from typing import Any

from rich.columns import Columns
from rich.console import Group, RenderableType

from squadtune.cli.terminal import table
from squadtune.data.limits import SHARE_THAT_MUST_FIT
from squadtune.report.leaderboard import baseline_note, comparison_cells, departures, standings, trial_cells
from squadtune.search.conclusion import Conclusion
from squadtune.search.study import Study
from squadtune.settings import Settings

_LONGEST_BAR = 18


def leaderboard_view(study: Study, conclusion: Conclusion) -> RenderableType:
    spec = study.spec
    parts: list[RenderableType] = [f"{spec.name}: scores on the dev questions. Data: {spec.data}"]
    parts += filter(None, [departures(spec)])
    parts.append(table(*trial_cells(spec, standings(study))))
    parts += [f"Trial {trial.number} {trial.state}: {trial.reason}" for trial in study.trials if trial.broken]
    parts += [f"Trial {trial.number} was steered ({trial.asked_by})." for trial in study.standing() if trial.requests]
    if any(each.arm.runs for each in conclusion.arm_scores):
        parts += ["", table(*comparison_cells(spec, conclusion.arm_scores))]
        parts += filter(None, [baseline_note(spec, conclusion.arm_scores)])
    return Group(*parts, "", conclusion.text)


def _histogram_view(title: str, bins: list[dict[str, Any]]) -> str:
    most = max(each["count"] for each in bins)
    total = sum(each["count"] for each in bins)
    lines = [title]
    for each in bins:
        label = str(each["from"]) if each["from"] == each["to"] else f"{each['from']}–{each['to']}"
        bar = "█" * round(_LONGEST_BAR * each["count"] / most)
        lines.append(f"{label:>10} {bar:{_LONGEST_BAR}} {each['count'] / total:6.1%}")
    return "\n".join([*lines, ""])


def data_view(facts: dict[str, Any], settings: Settings) -> list[RenderableType]:
    over = facts["share_over"]

    def about(limit: str, what: str, fate: str) -> str:
        rises = limit != "window" and over[limit] > 1 - SHARE_THAT_MUST_FIT
        line = f"  {over[limit]:.2%} of {what} pass {limit}={getattr(settings, limit)} and {fate}"
        return line + ("; unless you set it, training raises it" if rises else "")

    return [
        f"\nIn {facts['tokens']}:",
        Columns([_histogram_view(title, bins) for title, bins in facts["histograms"].items()], padding=(0, 2)),
        f"With the limits of {settings.preset}:",
        about("window", "contexts", "are read in several windows"),
        about("max_question", "questions", "are cut short"),
        about("max_answer", "answers", "cannot be predicted whole"),
    ]
