"""A sweep's report: what it concluded, and the evidence to explore."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from squadtune.errors import UserError
from squadtune.presets import PAPER_DATA, PRESETS
from squadtune.report import effects, mistakes, setting_charts, trial_charts
from squadtune.report.advice import Importance, advice
from squadtune.report.chart_model import COLOURS, Panel
from squadtune.report.figures import save_figures
from squadtune.report.leaderboard import baseline_note, comparison_cells, departures, standings, trial_cells
from squadtune.report.page import refuse_foreign_page, write_page
from squadtune.report.question_list import list_questions
from squadtune.search.budget import describe_spending
from squadtune.search.conclusion import Conclusion
from squadtune.search.designs import design_of
from squadtune.search.records import SweepSpec, Trial
from squadtune.search.study import Study
from squadtune.search.sweep_files import SweepFiles
from squadtune.settings import format_params

_NOTHING_TO_TUNE = (
    "No setting can be judged until a model learns to answer. Under a new --name, try more data, more epochs, "
    "another range of lr, or an encoder that already answers questions."
)


def _paper(spec: SweepSpec, winner: Trial) -> str | None:
    preset = PRESETS.get(design_of(spec).paper_preset(winner) or "")
    if not (preset and preset.paper and spec.is_on(preset.data)):
        return None
    exact, f1 = preset.paper
    return f"For {winner.settings.preset}, the paper gives F1 {f1} and EM {exact} on {PAPER_DATA[preset.data]}."


def _export_command(study: Study) -> str:
    results = study.folder.parent
    elsewhere = [] if results.name == "results" else ["--results", results.name]
    return shlex.join(["squadtune", "export", study.folder.name, "my-model", *elsewhere])


def _story(trial: Trial) -> str:
    """How it ended, and why."""
    length = f"epoch {trial.epochs:.3g} of {trial.settings.epochs:g}"
    story = f"Trained to its end, epoch {trial.epochs:.3g}." if trial.state == "complete" else ""
    story = story or f"{trial.state.capitalize()} at {length}. {trial.reason.rstrip('.')}{'.' if trial.reason else ''}"
    if trial.best and trial.best is not trial.curve[-1]:
        story += f" Its best score, {trial.score:.2f}, was at epoch {trial.best.epoch:.3g}"
        story += f", and its last was {trial.curve[-1].score:.2f}."
    return story + (f" Asked to {trial.asked_by}." if trial.asked_by else "")


def _details(trials: Sequence[Trial]) -> dict[int, dict[str, str]]:
    return {
        trial.number: {
            "name": f"Trial {trial.number}" + (f", {trial.run_name}" if trial.confirms else ""),
            "params": format_params(trial.params),
            "story": _story(trial),
        }
        for trial in trials
    }


def _setting_panels(spec: SweepSpec, trials: Sequence[Trial]) -> tuple[dict[str, Panel | None], Importance | None]:
    """Also the importance to speak of: that of the stage with the most trials."""
    stages = effects.stages(spec, trials) if spec.space else []
    if not stages:
        return {}, None
    found = [Importance(stage, shares) for stage in stages if (shares := effects.importance(spec, stage))]
    panels = {
        "parallel": setting_charts.parallel_panel(spec, trials),
        "effects": setting_charts.effects_panel(spec, stages),
        "lr-by-dropout": setting_charts.rate_by_dropout_panel(spec, stages),
        "importance": setting_charts.importance_panel({each.stage.title: each.shares for each in found}),
    }
    # The fully trained ones are all near the best, so they say less about the whole range.
    return panels, next(iter(found), None)


def write_report(files: SweepFiles, conclusion: Conclusion) -> Path:
    study = files.study
    spec = study.spec
    winner = conclusion.winner
    if winner is None:
        raise UserError(f"No trial of {study.folder.name} has a score yet, so there is nothing to report.")
    refuse_foreign_page(files.report, "Move it, and run this again.")
    trials = standings(study)
    of_settings, importance = _setting_panels(spec, trials)
    wanted = of_settings | {
        "comparison": trial_charts.comparison_panel(spec, conclusion.arm_scores),
        "curves": trial_charts.curves_panel(spec, trials, winner),
        "progress": trial_charts.progress_panel(spec, trials),
        "timeline": trial_charts.timeline_panel(study.standing()),
    }
    panels = {name: panel for name, panel in wanted.items() if panel}
    save_figures(files, panels)
    spans = files.spans(winner)
    models = [(f"trial {winner.number}", mistakes.cases(files.dev, files.dev.texts_at(spans), spans))] if spans else []
    write_page(
        files.report,
        "sweep.html",
        title=spec.name,
        spec=spec,
        dev_questions=len(files.dev),
        wording=design_of(spec).wording,
        progress=study.progress,
        winner=winner,
        conclusion=conclusion.text,
        comparison_cells=comparison_cells(spec, conclusion.arm_scores),
        baseline_note=baseline_note(spec, conclusion.arm_scores),
        trial_cells=trial_cells(spec, trials),
        broken=[trial for trial in study.trials if trial.broken],
        departures=departures(spec),
        paper=_paper(spec, winner),
        advice=list(advice(spec, winner, trials, importance)) if conclusion.has_learned else [_NOTHING_TO_TUNE],
        export_command=_export_command(study),
        savings=effects.savings(trials),
        spending=describe_spending(study.progress),
        panels=panels,
        chart_data={
            "panels": panels,
            "trials": _details(study.standing()),
            "colours": COLOURS,
        },
        analyses={name: mistakes.summarise(found) for name, found in models},
        questions=list_questions(models) if models else None,
    )
    return files.report
