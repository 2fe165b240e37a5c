"""`squadtune export`: a sweep's winner, or an ensemble of its best, as a folder to keep."""

import itertools
from pathlib import Path
from typing import Any

from squadtune import metrics
from squadtune.data.encoders import save_for_transformers
from squadtune.errors import UserError
from squadtune.export.answering import Model, load
from squadtune.export.folder import Manifest, read_manifest
from squadtune.export.sweep_files import MODELS_KEPT, SweepFiles
from squadtune.files import appearing_whole
from squadtune.models.build import Builder
from squadtune.search.records import Trial
from squadtune.search.study import Study
from squadtune.terminal import say


def _members(files: SweepFiles, top: int) -> list[tuple[Trial, bytes]]:
    """The winner, and the next best that cut text into the same windows, so that their outputs line up."""
    found = files.with_weights()
    if (winner := next(found, None)) is None:
        raise UserError(
            f"{files.study.folder} holds no trained model yet. Run the sweep, or fetch it from its storage."
        )
    alike = (member for member in found if member[0].settings.input_shape == winner[0].settings.input_shape)
    members = [winner, *itertools.islice(alike, top - 1)]
    if len(members) < top:
        raise UserError(
            f"Only {len(members)} kept models read text as the winner does (a sweep keeps its best {MODELS_KEPT}). "
            f"Pass --top {len(members)} or fewer."
        )
    return members


def _score_ensemble(model: Model, manifest: Manifest, files: SweepFiles) -> None:
    say(f"Scoring the ensemble on the sweep's {len(files.dev):,} dev questions.")
    found, references = model.predict(files.dev), files.dev.references
    if manifest.threshold is not None:
        manifest.threshold = metrics.best_threshold(references, found.texts, found.doubts)
    manifest.dev = found.scores(references, manifest.threshold)


def _code(text: object) -> str:
    """Markdown that shows the text as it is."""
    return "`" + " ".join(str(text).replace("`", "'").replace("|", "/").split()) + "`"


def _card(manifest: Manifest, study: Study, trials: list[Trial], in_transformers: bool) -> str:
    test, settings = study.progress.test, [member.in_effect() for member in manifest.members]
    splits = {"dev": manifest.dev} | (
        {"test": test.scores} if test and [test.trial] == [t.number for t in trials] else {}
    )
    builder = f", model={manifest.builder}" if manifest.builder else ""
    abstains = "It never abstains." if manifest.threshold is None else "It abstains past a threshold chosen on dev."
    lines = [
        f"# Extractive question answering, from the sweep {_code(study.header.name)}",
        "",
        f"{'An ensemble of trials' if len(trials) > 1 else 'Trial'} {', '.join(str(t.number) for t in trials)}, "
        f"trained on {_code(manifest.data)}. Word vectors, if it uses any: {_code(manifest.vectors)}.",
        "",
        "```python",
        "import squadtune",
        "",
        f'squadtune.load("this/folder"{builder}).answer("Who wrote it?", "Ada wrote it in 1843.")',
        "```",
        *(["", "It also loads with `transformers.AutoModelForQuestionAnswering`."] if in_transformers else []),
        "",
        "| split | questions | exact match | F1 |",
        "| --- | --- | --- | --- |",
        *(f"| {name} | {s['total']:,.0f} | {s['exact']:.2f} | {s['f1']:.2f} |" for name, s in splits.items()),
        "",
        f"The dev set chose this model, so its dev score is a little high. It only copies spans from the context, and "
        f"has been measured on no other kind of text. {abstains} The licences of its data and of any pretrained "
        "weights apply to it.",
        "",
        "| setting | value |",
        "| --- | --- |",
        *(f"| {name} | {', '.join(dict.fromkeys(_code(s.get(name)) for s in settings))} |" for name in settings[0]),
    ]
    return "\n".join(lines) + "\n"


def export_model(
    name: str, folder: str | Path, *, top: int = 1, results: str | Path = "results", model: Builder | None = None
) -> dict[str, Any]:
    """Writes the winning model, or an ensemble of the best `top`. An ensemble of own models needs their builder."""
    files, target = SweepFiles(Study.open(Path(results), name)), Path(folder).absolute()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise UserError(f"{folder} already exists. Export to a new folder, or delete that one.")
    members = _members(files, top)
    with appearing_whole(target) as draft:
        files.write(draft, members)
        manifest, settings = read_manifest(draft), members[0][0].settings
        plain = top == 1 and not manifest.builder and (settings.embedding, settings.head) == ("finetuned", "linear")
        if top > 1:
            _score_ensemble(load(draft, model=model), manifest, files)
            manifest.save(draft)
        if plain:
            loaded = load(draft, device="cpu")
            assert loaded.lexicon.encoder
            parts = (loaded.network.get_submodule(part).state_dict() for part in ("encoder", "head.linear"))
            save_for_transformers(draft, loaded.lexicon.encoder, *parts)
        card = _card(manifest, files.study, [trial for trial, _ in members], plain)
        (draft / "README.md").write_bytes(card.encode())
    trials = [trial.number for trial, _ in members]
    return {"model": str(folder), "trials": trials, "f1": manifest.dev["f1"], "exact": manifest.dev["exact"]}
