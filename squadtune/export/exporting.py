"""`squadtune export`: a sweep's winner, or an ensemble of its best, as a folder to keep."""

import itertools
from pathlib import Path
from typing import Any

from squadtune import metrics
from squadtune.data.encoders import save_for_transformers
from squadtune.errors import UserError
from squadtune.export.answering import Model, load
from squadtune.export.card import model_card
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
        card = model_card(manifest, files.study, [trial for trial, _ in members], plain)
        (draft / "README.md").write_bytes(card.encode())
    trials = [trial.number for trial, _ in members]
    return {"model": str(folder), "trials": trials, "f1": manifest.dev["f1"], "exact": manifest.dev["exact"]}
