"""What a sweep's folder holds beside its study, and which trials' weights are worth their space."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import safetensors.numpy

from squadtune.data.cache import digest, open_table
from squadtune.data.examples import Examples
from squadtune.errors import UserError
from squadtune.export.folder import Manifest, read_manifest, write_model
from squadtune.search.arms import arms_of, in_winning_order
from squadtune.search.records import Trial, ranked
from squadtune.search.study import Study
from squadtune.settings import InputKind
from squadtune.storage import Store
from squadtune.trial_folder import TrialFolder

MODELS_KEPT = 5


def tidy(study: Study, store: Store, just_ended: Trial | None = None) -> None:
    """Keeps the best few models, the best run of each setting being confirmed, and all that running trials need.

    With `just_ended`, the others that stay are taken to be tidy already: each look at S3 holds up the driver.
    """
    present = (int(name) for name in store.names("trials") if name.isdecimal() and int(name) < len(study.trials))
    ended = ranked(trial for number in present if not (trial := study.trials[number]).unfinished)
    kept = {trial.number for trial in [trial for trial in ended if not trial.confirms][:MODELS_KEPT]}
    for arm in arms_of(study):
        kept |= {trial.number for trial in [arm.trial, *ranked(arm.runs)[:1]] if trial}
    for trial in ended:
        if just_ended is None or trial is just_ended or trial.number not in kept:
            best_step = trial.best.step if trial.best else None
            TrialFolder(store, trial.number).tidy(best_step, weights=trial.number in kept, checkpoints=False)


class SweepFiles:
    def __init__(self, study: Study) -> None:
        self.study, self.store = study, Store.at(study.folder)
        self.model, self.dev_file = study.folder / "model", study.folder / "inputs" / "dev.arrow"

    def lexicon(self, kind: InputKind) -> Path:
        return self.study.folder / "inputs" / digest(*kind)

    @cached_property
    def dev(self) -> Examples:
        return Examples(open_table(self.dev_file))

    def spans(self, trial: Trial) -> list[tuple[int, int]] | None:
        """The characters of each dev answer at the trial's best evaluation; an empty span abstains."""
        payload = trial.best and TrialFolder(self.store, trial.number).load("answers", trial.best.step)
        return list(map(tuple, safetensors.numpy.load(payload)["spans"].tolist())) if payload else None

    def with_weights(self) -> Iterator[tuple[Trial, bytes]]:
        """The trials whose weights are here and whole, the winner first."""
        for trial in in_winning_order(self.study):
            if trial.best and (weights := TrialFolder(self.store, trial.number).load("weights", trial.best.step)):
                yield trial, weights

    def _manifest(self, trials: Sequence[Trial]) -> Manifest:
        header, best = self.study.header, trials[0].best
        assert best
        return Manifest(
            members=[trial.settings for trial in trials],
            builder=header.builder,
            data=header.data,
            vectors=header.vectors if InputKind.of(trials[0].settings).vector_size else "",
            threshold=best.threshold,
            dev=best.dev,
        )

    def write(self, target: Path, members: Sequence[tuple[Trial, bytes]]) -> None:
        trials, weights = zip(*members, strict=True)
        write_model(target, self._manifest(trials), self.lexicon(InputKind.of(trials[0].settings)), weights)

    def save_winner(self) -> Trial | None:
        """Brings model/ up to date, and returns the trial that it holds."""
        if (winner := next(self.with_weights(), None)) is None:
            return None
        with suppress(FileNotFoundError, UserError):
            if read_manifest(self.model) == self._manifest([winner[0]]):
                return winner[0]
        self.write(self.model, [winner])
        return winner[0]
