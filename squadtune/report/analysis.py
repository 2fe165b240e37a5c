"""`squadtune analyze`: the errors of a model or of a predictions file, alone or against another."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from squadtune.data.examples import Examples
from squadtune.data.reading import read_predictions
from squadtune.errors import UserError
from squadtune.evaluation.intervals import Estimate
from squadtune.report.mistakes import KINDS, Case, Span, cases, lead, outcome, summarise
from squadtune.report.page import refuse_foreign_page, write_page
from squadtune.report.question_list import list_questions

SpansOf = Callable[[str], list[Span]]  # From a model's name to its answers.


def _cases_of(name: str, gold: Examples, spans_of: SpansOf) -> list[Case]:
    if Path(name).is_file():
        return cases(gold, read_predictions(Path(name), gold))
    spans = spans_of(name)
    return cases(gold, gold.texts_at(spans), spans)


def _verdict_on_one(name: str, summary: dict[str, Any]) -> str:
    verdict = (
        f"{name} scores F1 {summary['f1']:.2f} and EM {summary['exact']:.2f} on {summary['questions']:,} questions."
    )
    errors = Counter({kind: count for kind, count in summary["kinds"].items() if kind != "right"})
    for kind, count in errors.most_common(1):
        verdict += f" Its commonest error, on {count:,} of them, is “{kind}”: {KINDS[kind]}."
    return verdict


def _verdict_on_two(names: list[str], first_leads_by: Estimate) -> str:
    better, worse = names if first_leads_by.value >= 0 else names[::-1]
    margin = Estimate(abs(first_leads_by.value), first_leads_by.margin)
    if margin.is_clear:
        lead_in_words = f"{better} is better than {worse}, by {margin} F1"
        return f"{lead_in_words}, which is more than what the choice of questions explains."
    if not margin.value:
        return f"{better} and {worse} have the same F1."
    return f"These questions cannot tell {better} from {worse}: it leads by only {margin} F1."


def analyse(names: list[str], gold: Examples, title: str, spans_of: SpansOf, page: Path) -> dict[str, Any]:
    """Of one model, or of two question by question. Writes the page, and returns the figures that it shows."""
    if len(set(names)) < len(names):
        raise UserError("--against names the same model. Give another one.")
    refuse_foreign_page(page, "Pass another --out.")
    found = [_cases_of(name, gold, spans_of) for name in names]
    summaries = list(map(summarise, found))
    # On the page, a file's own name says enough unless both have the same.
    labels = [Path(name).name or name for name in names]
    labels = labels if len(set(labels)) == len(labels) else names
    facts: dict[str, Any] = {"models": dict(zip(names, summaries, strict=True))}
    has_interval = False
    if len(names) == 1:
        facts["verdict"] = _verdict_on_one(labels[0], summaries[0])
    else:
        first_leads_by = lead(gold, *found)
        has_interval = first_leads_by.margin is not None
        facts["verdict"] = _verdict_on_two(labels, first_leads_by)
        facts |= {"outcomes": dict(Counter(map(outcome, *found))), "lead": asdict(first_leads_by)}
    write_page(
        page,
        "analysis.html",
        title=f"Errors on {title}",
        facts=facts,
        has_interval=has_interval,
        analyses=dict(zip(labels, summaries, strict=True)),
        questions=list_questions(list(zip(labels, found, strict=True))),
    )
    return facts
