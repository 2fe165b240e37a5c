"""What a sweep's folder holds beside its study."""

import base64
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import markupsafe
import numpy as np
import safetensors.numpy

from squadtune.data.cache import digest, is_whole_table, open_table
from squadtune.data.examples import Examples
from squadtune.errors import UserError
from squadtune.evaluation.objective import Objective
from squadtune.search.records import Trial
from squadtune.search.study import DRIVER_LOCK, STUDY_FILE, Study
from squadtune.settings import InputKind
from squadtune.storage.files import holds_anything
from squadtune.storage.model_folder import Manifest, read_manifest, read_weights
from squadtune.storage.store import Store
from squadtune.storage.trial_folder import TrialFolder

SIGNATURE = "squadtune"  # In the metadata of the pages and figures that we write.
FIGURES = "comparison", "curves", "progress", "effects", "lr-by-dropout", "importance"
PUBLISH_LOCK = "publish.lock"
TRIAL_FOLDERS = "trials", "answers"
# While this file is there and the study is not, the trials' files are ours, from a launch that was killed.
UNDER_CONSTRUCTION = ".squadtune-starting"


def refuse_foreign_folder(folder: Path) -> None:
    """A new sweep must not write over what it finds, nor resume from the checkpoints of one whose study has gone."""
    if (folder / STUDY_FILE).exists():
        return
    names = ["model", "figures", "report.html", "inputs"]
    if not (folder / UNDER_CONSTRUCTION).exists():
        names += TRIAL_FOLDERS
    if taken := [name for name in names if holds_anything(folder / name)]:
        raise UserError(
            f"{folder} has no {STUDY_FILE}, so it is not a sweep, but it already holds {', '.join(taken)}. "
            "Move that away, or pass another --name or --results."
        )


def delete_trial_files(store: Store) -> None:
    for number in {int(name) for folder in TRIAL_FOLDERS for name in store.names(folder) if name.isdecimal()}:
        TrialFolder(store, number).prune(None, weights=False, checkpoints=False)


class SweepFiles:
    """Weights that are not in the folder are looked for in `storage`."""

    def __init__(self, study: Study, storage: Store | None = None) -> None:
        self.study = study
        self._storage = storage
        self.store = Store.at(study.folder)
        self.model = study.folder / "model"
        self.refit = study.folder / "refit"
        self.report = study.folder / "report.html"
        self.figures = study.folder / "figures"
        self.dev_file = study.folder / "inputs" / "dev.arrow"
        self.pool_file = study.folder / "inputs" / "pool.arrow"  # Train and dev, with the fold of each question.
        # By this file a worker knows that it sees this sweep's storage, and not a folder of the same name.
        self.marker = f"inputs/{study.spec.id}"
        self.brought_home = False  # Whether this launch has copied the trials' files from the storage.

    def lexicon(self, kind: InputKind) -> Path:
        return self.study.folder / "inputs" / digest(*kind)

    def _examples_in(self, path: Path) -> Examples:
        if not is_whole_table(path):
            raise UserError(f"{path} is missing or damaged. Run the sweep's command again to write it.")
        return Examples(open_table(path), self.study.spec.scoring)

    @cached_property
    def dev(self) -> Examples:
        return self._examples_in(self.dev_file)

    @cached_property
    def pool(self) -> Examples:
        return self._examples_in(self.pool_file)

    @cached_property
    def folds(self) -> np.ndarray:
        return self.pool.table["fold"].to_numpy()

    def spans(self, trial: Trial) -> list[tuple[int, int]] | None:
        """The characters of each dev answer at the trial's best evaluation; an empty span abstains."""
        payload = trial.best and TrialFolder(self.store, trial.number).load("answers", trial.best.step)
        return list(map(tuple, safetensors.numpy.load(payload)["spans"].tolist())) if payload else None

    def question_scores(self, objective: Objective, trial: Trial) -> np.ndarray | None:
        """The objective on each of those answers."""
        if (spans := self.spans(trial)) is None:
            return None
        fold = trial.split.fold
        scored = self.dev if fold is None else self.pool.subset(np.flatnonzero(self.folds == fold))
        return objective.per_question(scored.references, scored.texts_at(spans))

    def weights(self, trial: Trial) -> bytes | None:
        """Those of its best evaluation, if they are here and whole. model/ may hold the only copy."""
        if trial.best is None:
            return None
        folder = TrialFolder(self.store, trial.number)
        if payload := folder.load("weights", trial.best.step):
            return payload
        if self._storage and (payload := TrialFolder(self._storage, trial.number).load("weights", trial.best.step)):
            return payload
        if self.saved_manifest() != self.manifest([trial]):
            return None
        payload = read_weights(self.model)
        return payload if payload and not folder.contradicts("weights", trial.best.step, payload) else None

    def has_weights(self, trial: Trial) -> bool:
        """Here, or in the storage while the sweep's files are there."""
        is_elsewhere = bool(self.study.progress.storage) and not self.brought_home
        return is_elsewhere or self.weights(trial) is not None

    def saved_manifest(self) -> Manifest | None:
        """What model/ says that it holds."""
        with suppress(FileNotFoundError, NotADirectoryError, UserError):
            return read_manifest(self.model)
        return None

    def is_ours(self, manifest: Manifest) -> bool:
        """Whether this model is one of the sweep's trials, and so may be replaced."""
        return any(manifest.members == [trial.settings] for trial in self.study.trials)

    def report_says(self, text: str) -> bool:
        return self.report.is_file() and markupsafe.escape(text).encode() in self.report.read_bytes()

    def own_figures(self) -> list[Path]:
        """The files in figures/ that we drew: they say so, or the report holds the very same image."""
        page = self.report.read_bytes() if self.report.is_file() else b""
        signature = f"Software\0{SIGNATURE}".encode()
        paths = (self.figures / f"{name}.png" for name in FIGURES)
        images = {path: path.read_bytes() for path in paths if path.is_file()}
        return [path for path, image in images.items() if signature in image or base64.b64encode(image) in page]

    def manifest(self, trials: Sequence[Trial]) -> Manifest:
        spec = self.study.spec
        best = trials[0].best
        assert best
        return Manifest(
            members=[trial.settings for trial in trials],
            builder=spec.builder,
            data=spec.data,
            vectors=spec.vectors if InputKind.of(trials[0].settings).vector_size else "",
            threshold=best.threshold,
            dev=best.dev,
            scoring=spec.scoring,
        )

    def delete(self) -> None:
        """Of a sweep that has published nothing. What the user has put in its folder stays."""
        folder = self.study.folder
        self.study.close()
        (folder / UNDER_CONSTRUCTION).touch()  # If this is cut short, the next launch clears away the rest.
        (folder / STUDY_FILE).unlink()
        delete_trial_files(self.store)
        for model in self.study.spec.models.values():
            shutil.rmtree(self.lexicon(InputKind.of(model)))
        for path in (self.dev_file, folder / self.marker, folder / PUBLISH_LOCK, folder / DRIVER_LOCK):
            path.unlink(missing_ok=True)
        (folder / UNDER_CONSTRUCTION).unlink()
        for path in (*(folder / name for name in (*TRIAL_FOLDERS, "inputs")), folder):
            with suppress(OSError):
                path.rmdir()
