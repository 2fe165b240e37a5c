"""Keeping model/, refit/ and the report in step with a sweep's conclusion."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from squadtune.errors import UserError
from squadtune.search.conclusion import Conclusion, conclude
from squadtune.search.records import UNTOUCHED, Trial
from squadtune.search.schedulers.single import refit_scheduler
from squadtune.search.sweep_files import PUBLISH_LOCK, SweepFiles
from squadtune.settings import InputKind
from squadtune.storage.files import holds_anything, remove_drafts
from squadtune.storage.model_folder import MANIFEST, holds_model, read_manifest, write_model


@contextmanager
def sole_publisher(folder: Path) -> Iterator[None]:
    """A killed driver's sync process may still be writing when the next launch begins."""
    with FileLock(folder / PUBLISH_LOCK):
        yield


def save_model(files: SweepFiles, conclusion: Conclusion) -> bool:
    """Brings model/ up to date, and mends it if it is damaged. Returns whether there is a model."""
    winner = conclusion.winner
    if winner is None or (weights := files.weights(winner)) is None:
        return False
    saved = files.saved_manifest()
    if saved and not files.is_ours(saved):
        raise UserError(f"{files.model} holds a model that this sweep did not put there. Move it, and run this again.")
    model = files.manifest([winner]), files.lexicon(InputKind.of(winner.settings)), [weights]
    with sole_publisher(files.study.folder):
        remove_drafts(files.model)
        if not holds_model(files.model, *model):
            write_model(files.model, *model)
    return True


def refuse_foreign_refit(files: SweepFiles) -> None:
    if (files.refit / MANIFEST).exists():
        is_ours = files.is_ours(read_manifest(files.refit))
    else:
        is_ours = files.study.progress.refit or not holds_anything(files.refit)
    if not is_ours:
        raise UserError(
            f"{files.refit} holds something that this sweep did not put there. Move it, and run this again."
        )


def save_refit(files: SweepFiles, winner: Trial) -> bool:
    """It keeps the winner's threshold for abstaining, since no question is left to choose one on.

    Returns whether the winner has a refit with weights.
    """
    manifest = files.manifest([winner])
    run: Trial | None = winner
    if winner.confirms != UNTOUCHED:  # That one's best evaluation took no training.
        run = refit_scheduler(winner).run_in(files.study)
        manifest = manifest.model_copy(update={"dev": {}, "data": f"{manifest.data}, with the dev questions"})
    weights = run and files.weights(run)
    if not weights:
        return False
    model = manifest, files.lexicon(InputKind.of(winner.settings)), [weights]
    if not holds_model(files.refit, *model):
        write_model(files.refit, *model)
    return True


def save_report(files: SweepFiles, conclusion: Conclusion) -> Path:
    from squadtune.report.sweep_report import write_report  # Matplotlib is slow to import.

    with sole_publisher(files.study.folder):
        return write_report(files, conclusion)


def refresh_if_stale(files: SweepFiles) -> None:
    """A launch that was stopped may have found a new winner, and left the last one's model and report behind."""
    study = files.study
    if not (files.model.is_dir() or files.report.exists()) or study.progress.storage or study.has_driver():
        return
    conclusion = conclude(files)
    if conclusion.winner is None:
        return
    if files.saved_manifest() != files.manifest([conclusion.winner]):
        save_model(files, conclusion)
    if not files.report_says(conclusion.text):
        save_report(files, conclusion)
