"""A search over a space, which ends by confirming its best settings against a baseline."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from squadtune.search.arms import Arm, confirming_arms
from squadtune.search.asha import QUESTIONS_WORTH_JUDGING_ON, STEPS_WORTH_JUDGING
from squadtune.search.branches import active_dimensions, count_points, is_point_of
from squadtune.search.comparison import ArmScore, Comparison, listed
from squadtune.search.designs.base import Design, Wording
from squadtune.search.records import PRESET, UNTOUCHED, Record, Trial, ranked
from squadtune.search.schedulers.base import Scheduler
from squadtune.search.schedulers.confirming import ConfirmingScheduler
from squadtune.search.schedulers.search import SearchScheduler
from squadtune.search.schedulers.single import untouched_schedulers
from squadtune.search.space import Space, format_space
from squadtune.settings import Settings, Value

USUAL_MOST_WORKERS = 10  # With more, the sampler would propose most trials before it had any result.
_CURVES_WITH_RUNGS = (
    "One line a trial. The dotted lines are rungs: points at which a trial pauses, and goes on only if it is among "
    "the best there. A cross is where one ended early."
)
_DEMO_TRIALS = 16
USUALLY_CONFIRMED = 2


class SearchDesign(Design):
    @property
    def _on_what(self) -> str:
        return f"{self.spec.folds} folds" if self.spec.folds else "fresh seeds"

    @property
    def wording(self) -> Wording:
        return Wording(
            arm="settings of",
            runs="folds" if self.spec.folds else "seeds",
            gain=f"gain over {UNTOUCHED if self.spec.starts_trained else PRESET}",
            comparison=f"On {self._on_what}",
            curves=_CURVES_WITH_RUNGS if self.spec.rungs else "One line a trial.",
            all_broken=f"All the settings failed or diverged on one of the {self._on_what}, so none is confirmed.",
        )

    def trial_budget(self, asked: int | None, trials: int, seeds: int) -> int:
        usual = min(trials, _DEMO_TRIALS) if self.spec.demo else trials
        return int(min(asked or usual, count_points(self.spec.space)))

    def confirm_count(self, asked: int | None) -> int:
        if not self.spec.space:
            return 0
        if asked is not None:
            return asked
        return 0 if self.spec.demo else USUALLY_CONFIRMED

    def useful_workers(self, trials: int) -> int:
        return max(USUAL_MOST_WORKERS, trials // 4)

    def plan_lines(self) -> Iterator[str]:
        spec = self.spec
        searched = format_space(spec.space) or "nothing, as every setting is fixed"
        yield f"Searching: {searched}, for {', '.join(spec.models)}"
        yield f"Rungs: {self._describe_rungs()}"

    def _describe_rungs(self) -> str:
        spec = self.spec
        if spec.scheduler is None:
            return "none; every trial runs to the end"
        if not spec.rungs:
            needs = f"{STEPS_WORTH_JUDGING} steps, the warm-up behind it and {QUESTIONS_WORTH_JUDGING_ON} dev answers"
            return f"none, since judging a trial early needs {needs}; every trial runs to the end"
        lengths = {spec.longest_epochs or model.epochs for model in spec.models.values()}
        if len(lengths) > 1:
            when = f"{', '.join(f'{rung:.0%}' for rung in spec.rungs)} of a trial"
        else:
            (epochs,) = lengths
            at_most = "at most " if spec.longest_epochs else ""
            when = f"{', '.join(f'{rung * epochs:.3g}' for rung in spec.rungs)} of {at_most}{epochs:g} epochs"
        return f"after {when}, a trial pauses until it is in the best {spec.scheduler.share_kept}"

    @property
    def param_space(self) -> Space:
        return self.spec.dimensions

    def settings_for(self, params: Mapping[str, Value]) -> Settings:
        fixed = self.spec.models[str(params["preset"])] if "preset" in params else self.spec.preset
        return fixed.changed(params)

    def schedulers(self, trials: int, first: Sequence[dict[str, Value]] = (), sampler: Any = None) -> list[Scheduler]:
        search = SearchScheduler(self.spec, trials, self.settings_for, first, sampler)
        return [*untouched_schedulers(self.spec), search, ConfirmingScheduler()]

    def params_to_inherit(self, trial: Trial) -> dict[str, Value] | None:
        spec = self.spec
        values = trial.settings.flat()
        params = {name: values[name] for name in active_dimensions(spec.space, values) if name in values}
        if trial.state not in ("complete", "diverged", "stopped") or not is_point_of(spec.space, params):
            return None
        return params if spec.in_effect(self.settings_for(params)) == spec.in_effect(trial.settings) else None

    def arms(self, record: Record) -> list[Arm]:
        return confirming_arms(record)

    def comparable_arms(self, record: Record, arms: Sequence[Arm]) -> list[Arm]:
        if not arms or not arms[0].settled:
            return []
        baseline = arms[0].runs[0]
        settled = [arm for arm in arms if arm.settled]
        # The baseline alone is a whole comparison only if the search had found nothing else to set against it.
        had_rival = self.spec.starts_trained or any(
            trial.state == "complete" and not self.spec.same_model(trial.settings, baseline.settings)
            for trial in record.searched
            if trial.number < baseline.number
        )
        return [] if len(settled) == 1 and had_rival else settled

    def scores(self, arms: Sequence[Arm], comparison: Comparison) -> list[ArmScore]:
        # The winner is picked from several, so the intervals of their gains must hold together.
        level = 1 - 0.05 / max(len(arms) - 1, 1)
        return [
            ArmScore(arm, comparison.mean(arm), None if arm is arms[0] else comparison.gain(arm, arms[0], level))
            for arm in arms
        ]

    def verdict(
        self, record: Record, scores: Sequence[ArmScore], best_first: Sequence[Arm], comparison: Comparison
    ) -> Iterator[str]:
        best = next(each for each in scores if each.arm is best_first[0])
        yield self._who_won(best)
        if best.arm.trial is None and self.spec.starts_trained:
            yield from self._closest(scores, best_first)
        arms = [each.arm for each in scores]
        if broken := [arm.label for arm in arms if arm.settled and arm.broken]:
            yield f"A run that failed or diverged rules out {listed(broken)}."
        leader = ranked(record.searched)[0]
        trained = [arm for arm in arms if arm.settled and arm.label != UNTOUCHED]
        was_compared = any(self.spec.same_model(leader.settings, arm.runs[0].settings) for arm in trained)
        pending = [str(arm.trial.number) for arm in arms if arm.wanted and arm.trial and not arm.settled]
        if not was_compared and leader.score > (best.arm.mean or 0):
            scored = f"{self.spec.objective.label} {leader.score:.2f}"
            yield f"Trial {leader.number} scored {scored} on one seed, but has not been confirmed."
        elif pending:
            yield f"Confirming trial {listed(pending)} is not complete."

    def _who_won(self, best: ArmScore) -> str:
        unit = self.spec.objective.label
        name = best.arm.label
        mean = f"{unit} {best.mean} over {self._on_what}"
        if name == UNTOUCHED:
            return f"No settings that were confirmed on {self._on_what} beat {UNTOUCHED}, at {unit} {best.mean}."
        if name == PRESET:
            return f"Nothing that the search found and confirmed beats the preset's own settings, at {mean}."
        rival = UNTOUCHED if self.spec.starts_trained else PRESET
        if best.gain is None:
            return f"The settings of {name} win with {mean}. The runs of {rival} did not reach their end."
        if best.gain.is_clear:
            theirs = rival if self.spec.starts_trained else "the preset's"
            return f"The settings of {name} beat {theirs} by {best.gain} {unit}, reaching {mean}."
        return f"These runs cannot tell whether {name} beats {rival}: it gains {best.gain:+}, with {mean}."

    def _closest(self, scores: Sequence[ArmScore], best_first: Sequence[Arm]) -> Iterator[str]:
        for each in scores:
            if each.gain and each.arm in best_first[1:2]:
                yield f"The closest, {each.arm.label}, gains {each.gain:+}."

    def why_undecided(self, arms: Sequence[Arm]) -> str:
        if arms:
            return f"The runs on {'folds' if self.spec.folds else 'further seeds'} are not complete."
        return f"--confirm 2 would test it on {self._on_what}."

    def curve_groups(self, trials: Sequence[Trial]) -> dict[str, list[Trial]]:
        states = sorted({trial.state for trial in trials}, reverse=True)
        return {state: [trial for trial in trials if trial.state == state] for state in states}

    def paper_preset(self, winner: Trial) -> str | None:
        return winner.settings.preset
