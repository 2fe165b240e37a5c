"""`squadtune export`: a sweep's winner, or an ensemble of its best, as a folder to keep."""

import itertools
import logging
import os
from pathlib import Path
from typing import Any

import torch

from squadtune.data.text.encoders import save_for_transformers
from squadtune.errors import UserError
from squadtune.evaluation import metrics
from squadtune.inference.answering import Model, load
from squadtune.inference.card import model_card
from squadtune.models.build import Builder
from squadtune.search.conclusion import Conclusion, conclude
from squadtune.search.records import Trial
from squadtune.search.retention import MODELS_KEPT
from squadtune.search.study import Study
from squadtune.search.sweep_files import SweepFiles
from squadtune.settings import InputKind
from squadtune.storage.files import holds_anything, write_into
from squadtune.storage.model_folder import MANIFEST, Manifest, read_manifest, write_model
from squadtune.storage.store import Store

logger = logging.getLogger(__name__)

_LOOKS_AT_A_RUNNING_TRIAL = 20


def _members(files: SweepFiles, conclusion: Conclusion, top: int) -> list[tuple[Trial, bytes]]:
    """The winner, and the next best that cut text into the same windows, so that their outputs line up."""
    winner = conclusion.winner
    if winner is None or (weights := files.weights(winner)) is None:
        raise UserError(
            f"{files.study.folder} does not hold the winner's weights. Run the sweep, or fetch it from its storage."
        )
    alike = (trial for trial in conclusion.runners_up if trial.settings.input_shape == winner.settings.input_shape)
    kept = ((trial, payload) for trial in alike if (payload := files.weights(trial)))
    members = [(winner, weights), *itertools.islice(kept, top - 1)]
    if len(members) < top:
        raise UserError(
            f"Only {len(members)} kept models read text as the winner does (a sweep keeps its best {MODELS_KEPT}). "
            f"Pass --top {len(members)} or fewer."
        )
    return members


def _chosen_trial(files: SweepFiles, number: int) -> tuple[Trial, bytes]:
    study = files.study
    trial = study.trial_numbered(number)
    if trial.split.is_refit:
        raise UserError(f"Trial {number} is the refit, which has no dev score. Its model is {files.refit}.")
    if trial.best is None:
        raise UserError(f"Trial {number} is {trial.state} and has no score, so it has no model.")
    weights = files.weights(trial)
    for _ in range(_LOOKS_AT_A_RUNNING_TRIAL):  # It may just have replaced its best weights.
        if weights is not None or trial.state != "running":
            break
        study.refresh()
        trial = study.trials[number]
        weights = files.weights(trial)
    if weights is None:
        kept = ", ".join(str(each.number) for each in study.trials if not each.split.is_refit and files.weights(each))
        remedy = f"Those of these trials are: {kept}." if kept else "Fetch the sweep, or pass its --storage."
        raise UserError(f"The weights of trial {number} are not kept here. {remedy}")
    return trial, weights


def _storage_of(study: Study, given: str | None) -> Store | None:
    """Where an unfinished cluster sweep has its weights. Its record has a URI only without credentials and options."""
    where = study.progress.storage
    if not where:
        return None
    given = given or os.environ.get("SQUADTUNE_STORAGE")
    if given:
        return Store.at(given).under(study.spec.name)
    return None if "://" in where else Store.at(where)


def _score_ensemble(model: Model, manifest: Manifest, files: SweepFiles) -> None:
    logger.info(f"Scoring the ensemble on the sweep's {len(files.dev):,} dev questions.")
    found = model.predict(files.dev)
    references = files.dev.references
    if manifest.threshold is not None:
        manifest.threshold = metrics.best_threshold(references, found.texts, found.null_odds)
    manifest.dev = found.scores(references, manifest.threshold)


def _add_transformers_files(folder: Path) -> bool:
    loaded = load(folder, device="cpu")
    encoder = loaded.lexicon.encoder
    if encoder is None or not encoder.fits_transformers:
        return False
    parts = (loaded.network.get_submodule(part).state_dict() for part in ("encoder", "head.linear"))
    save_for_transformers(folder, encoder, *parts)
    return True


@torch.random.fork_rng(devices=[])
def export_model(
    name: str,
    folder: str | Path,
    *,
    top: int = 1,
    trial: int | None = None,
    results: str | Path = "results",
    storage: str | None = None,
    model: Builder | None = None,
) -> dict[str, Any]:
    """Writes a sweep's winning model as a folder that needs nothing else.

    Args:
        name: The sweep's folder in `results`.
        folder: A new or empty one.
        top: With more than 1, an ensemble of the best so many.
        trial: The number of any trial whose weights are kept, in place of the winner.
        storage: That of a sweep which is still running on a cluster. By default, SQUADTUNE_STORAGE.
        model: The builder of your own model, which only an ensemble needs.

    Returns:
        The folder as `model`, the numbers of its `trials`, and its dev `f1` and `exact`.

    Raises:
        UserError: There is no such sweep, it does not hold the weights, or the folder is taken.
    """
    if trial is not None and top > 1:
        raise UserError("--trial exports one model, and --top an ensemble. Leave out one.")
    study = Study.open(Path(results), name)
    files = SweepFiles(study, _storage_of(study, storage))
    target = Path(folder).absolute()
    if holds_anything(target):
        raise UserError(f"{folder} already exists. Export to a new or empty folder.")
    conclusion = conclude(files)
    members = _members(files, conclusion, top) if trial is None else [_chosen_trial(files, trial)]
    trials = [member for member, _ in members]
    lexicon = files.lexicon(InputKind.of(trials[0].settings))
    with write_into(target, MANIFEST) as draft:
        write_model(draft, files.manifest(trials), lexicon, [weights for _, weights in members])
        manifest = read_manifest(draft)
        settings = members[0][0].settings
        plain = top == 1 and not manifest.builder and (settings.embedding, settings.head) == ("finetuned", "linear")
        if top > 1:
            _score_ensemble(load(draft, model=model), manifest, files)
            manifest.save(draft)
        in_transformers = plain and _add_transformers_files(draft)
        card = model_card(manifest, files.study.spec.name, trials, conclusion, in_transformers)
        (draft / "README.md").write_bytes(card.encode())
    numbers = [member.number for member in trials]
    return {"model": str(folder), "trials": numbers} | {name: manifest.dev[name] for name in metrics.HEADLINES}
