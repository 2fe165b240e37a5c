"""Settings that are run on several seeds to be compared: a grid's variants, or a search's best and its preset."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from squadtune.search.records import Header, Trial, ranked
from squadtune.search.study import Study
from squadtune.settings import Settings, Value

CONFIRMING_SEEDS = 3
PRESET = "the preset"
_FRESH_SEED_OFFSET = 1001


@dataclass(frozen=True)
class Arm:
    label: str
    params: dict[str, Value]
    trial: Trial | None  # The search trial that found these settings.
    runs: list[Trial]
    missing: list[Settings]  # The confirming runs that have not begun.

    @property
    def complete(self) -> list[Trial]:
        return [run for run in self.runs if run.state == "complete"]

    @property
    def settled(self) -> bool:
        return bool(self.runs) and not self.missing and not any(run.unfinished for run in self.runs)

    @property
    def mean(self) -> float | None:
        """None if a run broke: the mean of the others would hide that."""
        scores = [run.best.dev["f1"] for run in self.complete if run.best]
        broke = any(run.broken for run in self.runs)
        return statistics.mean(scores) if scores and not broke else None

    def epochs_to(self, f1: float) -> float | None:
        """The median over seeds of the first evaluation with this score; infinite if most never have it."""
        firsts = [next((p.epoch for p in run.curve if p.dev["f1"] >= f1), math.inf) for run in self.complete]
        return None if self.mean is None else statistics.median(firsts)


def confirming_runs(confirm: int) -> int:
    """For the best `confirm` settings and the preset's own."""
    return (confirm + 1) * CONFIRMING_SEEDS if confirm else 0


def _confirming(label: str, header: Header, settings: Settings, trial: Trial | None, trials: Sequence[Trial]) -> Arm:
    first = header.preset.seed + _FRESH_SEED_OFFSET
    wanted = [settings.changed({"seed": seed % 2**32}) for seed in range(first, first + CONFIRMING_SEEDS)]
    runs = [run for run in trials if run.confirms and run.settings in wanted]
    missing = [each for each in wanted if each not in [run.settings for run in runs]]
    return Arm(label, {name: settings.flat()[name] for name in header.space}, trial, runs, missing)


def arms_of(study: Study) -> list[Arm]:
    """A grid's variants in order; or the preset and then the best fully trained settings, if any are confirmed."""
    header, trials = study.header, study.trials
    if header.grid:
        by_variant = {name: [trial for trial in trials if trial.params["variant"] == name] for name in header.models}
        return [Arm(name, {"variant": name}, None, runs, []) for name, runs in by_variant.items()]
    if not study.progress.confirm:
        return []
    arms = [_confirming(PRESET, header, header.preset, None, trials)]
    seen = [header.preset.in_effect() | {"seed": 0}]
    for trial in ranked(trial for trial in trials if trial.state == "complete" and not trial.confirms):
        if len(arms) > study.progress.confirm:
            break
        if (settings := trial.settings.in_effect() | {"seed": 0}) not in seen:
            seen.append(settings)
            arms.append(_confirming(f"trial {trial.number}", header, trial.settings, trial, trials))
    return arms


def best_arm(arms: Sequence[Arm]) -> Arm | None:
    """By the mean over seeds, once all have been run."""
    if not all(arm.settled for arm in arms):
        return None
    return max((arm for arm in arms if arm.mean is not None), key=lambda arm: arm.mean or 0, default=None)


def in_winning_order(study: Study) -> list[Trial]:
    """The trials that could be handed over as the sweep's model, the most deserving first."""
    arm = best_arm(arms_of(study))
    first = [*filter(None, [arm.trial]), *ranked(arm.complete)] if arm else []
    taken = {trial.number for trial in first}
    return first + [trial for trial in ranked(study.searched) if trial.best and trial.number not in taken]
