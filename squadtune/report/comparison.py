"""Which differences between settings are real, from their runs on several seeds."""

from dataclasses import dataclass

import numpy as np

from squadtune.export.sweep_files import SweepFiles
from squadtune.intervals import Estimate, estimate
from squadtune.metrics import question_scores
from squadtune.search.arms import Arm, arms_of, best_arm
from squadtune.search.records import ranked


@dataclass(frozen=True)
class Row:
    arm: Arm
    f1: Estimate | None
    gain: Estimate | None  # Over the preset in a search; over the variant before in a grid.

    @property
    def seeds(self) -> str:
        broken = [run.state for run in self.arm.runs if run.broken]
        return f"{len(self.arm.complete)} of {len(self.arm.runs) + len(self.arm.missing)}" + (
            f", {broken[0]}" if broken else ""
        )


class Comparison:
    def __init__(self, files: SweepFiles) -> None:
        self._files, self.grid, arms = files, files.study.header.grid, arms_of(files.study)
        self._scores = {arm.label: self._scores_of(arm) for arm in arms}
        self._best = best_arm(arms)
        # The winner is picked from several, so the intervals of their gains must hold together.
        level = 0.95 if self.grid else 1 - 0.05 / max(len(arms) - 1, 1)
        baselines = [None, *(arms[:-1] if self.grid else arms[:1] * (len(arms) - 1))][: len(arms)]
        self.rows = [
            Row(arm, self._estimate(arm), self._estimate(arm, baseline, level) if baseline else None)
            for arm, baseline in zip(arms, baselines, strict=True)
        ]

    def _scores_of(self, arm: Arm) -> np.ndarray | None:
        """F1 of each seed on each question."""
        spans = [found for run in arm.complete if (found := self._files.spans(run))]
        if arm.mean is None or not spans:
            return None
        dev = self._files.dev
        return 100 * np.stack([question_scores(dev.references, dev.texts_at(each))[:, 1] for each in spans])

    def _estimate(self, arm: Arm, baseline: Arm | None = None, level: float = 0.95) -> Estimate | None:
        scores, against = self._scores[arm.label], self._scores[baseline.label] if baseline else None
        if scores is None or (baseline and against is None):
            return None
        return estimate(scores, self._files.dev.groups, against, level)

    @property
    def gain_title(self) -> str:
        return "gain over the row above" if self.grid else "gain over the preset"

    def conclusion(self) -> str:
        leader = next(iter(ranked(self._files.study.searched)), None)
        if leader is None or leader.best is None:
            return "No trial has a score yet."
        best = next((row for row in self.rows if row.arm is self._best and row.f1), None)
        if best:
            return self._grid_conclusion(best) if self.grid else self._search_conclusion(best)
        remedy = (
            "The runs on further seeds are not complete" if self.rows else "--confirm 2 would test it on fresh seeds"
        )
        return f"Trial {leader.number} leads with F1 {leader.best.dev['f1']:.2f}, which is partly luck. {remedy}."

    def _search_conclusion(self, best: Row) -> str:
        if best is self.rows[0]:
            return f"Nothing that the search found beats the preset's own settings, at F1 {best.f1} over fresh seeds."
        name, f1 = best.arm.label, f"F1 {best.f1} over fresh seeds"
        if best.gain is None:
            return f"The settings of {name} win with {f1}. The preset's own did not train to the end."
        if best.gain.is_clear:
            return f"The settings of {name} beat the preset's by {best.gain} F1, reaching {f1}."
        return f"These runs cannot tell whether {name} beats the preset: it gains {best.gain:+}, with {f1}."

    def _grid_conclusion(self, best: Row) -> str:
        others = [row.arm for row in self.rows if row is not best and row.f1]
        second = max(others, key=lambda arm: arm.mean or 0, default=None)
        opening = f"“{best.arm.label}” has the best mean F1, {best.f1}"
        if second is None or (lead := self._estimate(best.arm, second)) is None:
            return f"{opening}."
        if lead.margin is None:
            return f"{opening}, but one seed cannot tell a real lead from luck. Raise --trials for more seeds."
        if lead.is_clear:
            return f"{opening}, and beats the next, “{second.label}”, by {lead}."
        return f"{opening}, but these runs cannot tell it from “{second.label}”: the lead is {lead}."

    def test_sentence(self) -> str | None:
        if (test := self._files.study.progress.test) is None:
            return None
        scores = f"F1 {test.scores['f1']:.2f}, EM {test.scores['exact']:.2f}"
        return f"On the {test.scores['total']:,.0f} test questions, the model of trial {test.trial} scores {scores}."
