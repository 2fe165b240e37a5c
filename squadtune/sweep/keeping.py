"""Which trials' files stay on disk, and the winner's model folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pyarrow import fs

from squadtune.data.corpus import Corpus, InputKind
from squadtune.errors import UserError
from squadtune.export.folder import Manifest, read_manifest, write_model
from squadtune.search.records import Header, Trial, ranked
from squadtune.storage import TrialFolder

_MODELS_KEPT = 3


class Keeper:
    def __init__(self, sweep_folder: Path) -> None:
        self._filesystem, self._root = fs.LocalFileSystem(), str(sweep_folder.resolve() / "trials")

    def folder(self, trial: Trial) -> TrialFolder:
        return TrialFolder(self._filesystem, f"{self._root}/{trial.number}")

    def weights(self, trial: Trial) -> bytes | None:
        return self.folder(trial).weights(trial.best.step) if trial.best else None

    def tidy(self, trials: Sequence[Trial]) -> None:
        """Keeps the best few models, and all that unfinished trials need."""
        present = {entry.base_name for entry in self._filesystem.get_file_info(fs.FileSelector(self._root, True))}
        ended = ranked(trial for trial in trials if not trial.unfinished and str(trial.number) in present)
        for place, trial in enumerate(ended):
            kept = trial.best.step if trial.best and place < _MODELS_KEPT else None
            self.folder(trial).tidy(weights_of=kept, checkpoints=False)

    def adopt(self, other: "Keeper", theirs: Trial, ours: Trial) -> None:
        if ours.best and (weights := other.weights(theirs)):
            self.folder(ours).save_weights(ours.best.step, weights)

    def save_winner(
        self, target: Path, header: Header, trials: Sequence[Trial], corpora: dict[InputKind, Corpus]
    ) -> Trial | None:
        """Writes the model of the best trial whose weights are there and whole, and returns that trial."""
        for trial in ranked(trials):
            if trial.best is None:
                break
            with suppress(FileNotFoundError, UserError):
                saved = read_manifest(target)
                if (saved.settings, saved.evaluation) == (trial.settings, trial.best):
                    return trial
            if weights := self.weights(trial):
                manifest = Manifest(
                    settings=trial.settings, builder=header.builder, data=header.data, evaluation=trial.best
                )
                write_model(target, manifest, corpora[InputKind.of(trial.settings)].lexicon, weights)
                return trial
        return None
