"""Who won a sweep, by how much and how surely. The terminal, the report, MLflow, model/ and export all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from squadtune.evaluation.intervals import Estimate, over_questions
from squadtune.evaluation.objective import F1, Objective
from squadtune.evaluation.scoring_rules import DESCRIPTIONS
from squadtune.search.arms import Arm, untouched_run
from squadtune.search.comparison import (
    ArmScore,
    Comparison,
    FoldComparison,
    QuestionComparison,
    SeedComparison,
    is_tie,
    listed,
)
from squadtune.search.designs import design_of
from squadtune.search.records import UNTOUCHED, TestScore, Trial, ranked
from squadtune.search.sweep_files import SweepFiles


@dataclass(frozen=True)
class Conclusion:
    text: str
    winner: Trial | None  # The trial whose weights are the sweep's model. None until one has a score.
    runners_up: list[Trial]  # Best first.
    arm_scores: list[ArmScore]
    test: TestScore | None  # The winner's.
    has_learned: bool = True  # False if the winner may be no better than always abstaining.


def _in_order_of_merit(arms: Sequence[Arm]) -> list[Arm]:
    """Of equals the one that was run first, so that a winner stands until it is beaten."""
    sound = [arm for arm in arms if arm.mean is not None]
    return sorted(sound, key=lambda arm: (-round(arm.mean or 0, 9), arm.runs[0].number))


def _single_seed_verdict(objective: Objective, scored: Sequence[Trial]) -> str:
    leader = scored[0]
    score = f"{objective.label} {leader.score:.2f}"
    tied = [str(trial.number) for trial in scored if is_tie(trial.score, leader.score)]
    if len(tied) > 1:
        return f"Trials {listed(tied)} tie at {score}."
    return f"Trial {leader.number} leads with {score}, which is partly luck."


def _about_abstaining(files: SweepFiles, winner: Trial) -> str:
    assert winner.best
    objective = files.study.spec.objective
    if not objective.is_mean_over_questions:
        objective = F1
    references = files.dev.references
    score = objective.of(winner.best.dev)
    best_score = max(
        objective.of(point.dev) for trial in [winner, *files.study.searched] if trial.best for point in trial.curve
    )
    if note := objective.abstaining_note(best_score, references):
        return f"No model learned to answer: {note}"
    if note := objective.abstaining_note(score, references):
        return f"Its {note}"
    # A threshold that is tuned on dev lifts even a model that knows nothing a little over that floor.
    abstaining = objective.of_abstaining(references)
    scores = files.question_scores(objective, winner) if abstaining.any() else None
    if scores is None or over_questions(scores - abstaining, files.dev.groups).is_clear:
        return ""
    return f"These questions cannot tell it from always abstaining, which scores {abstaining.mean():.2f}."


def _about_test(test: TestScore) -> str:
    scores = f"F1 {Estimate(F1.of(test.scores), test.margin)}, EM {test.scores['exact']:.2f}"
    documents = f", from {_documents(test.documents)}" if test.documents else ""
    return f"On the {test.scores['total']:,.0f} test questions{documents}, it scores {scores}."


def _documents(count: int) -> str:
    return "1 document" if count == 1 else f"{count:,} documents"


def _about_intervals(files: SweepFiles) -> str:
    spec = files.study.spec
    if not spec.objective.is_mean_over_questions:
        return (
            f"These intervals cover the {'folds' if spec.folds else 'seeds'}, and not the choice of single questions."
        )
    if not spec.folds:
        return f"The dev set has {len(files.dev):,} questions from {_documents(files.dev.documents)}."
    return (
        f"Each of {len(files.pool):,} questions from {_documents(files.pool.documents)} was scored by a model "
        f"that never saw it, but the search picked its settings with {len(files.dev):,} of them and trained on "
        "the rest, which flatters any gain a little."
    )


def _against_untouched(files: SweepFiles, leader: Trial, untouched: Trial) -> str:
    """Where confirming has not compared them."""
    objective = files.study.spec.objective
    theirs = f"{UNTOUCHED}, at {objective.label} {untouched.score:.2f}"
    if leader.score <= untouched.score:
        return f"Training did not help: trial {leader.number} does not beat {theirs}."
    gain = Estimate(leader.score - untouched.score, None)
    if objective.is_mean_over_questions:
        ours, before = (files.question_scores(objective, trial) for trial in (leader, untouched))
        gain = gain if ours is None or before is None else over_questions(ours - before, files.dev.groups)
    if gain.is_clear:
        return f"On the questions that picked it, trial {leader.number} gains {gain:+} over {theirs}."
    return f"These questions cannot tell trial {leader.number} from {theirs}: it gains {gain:+}."


def _comparison(files: SweepFiles, arms: Sequence[Arm]) -> Comparison:
    objective = files.study.spec.objective
    if not objective.is_mean_over_questions:
        return SeedComparison()
    if files.study.spec.folds:
        return FoldComparison(arms, partial(files.question_scores, objective), files.pool.groups, files.folds)
    return QuestionComparison(arms, partial(files.question_scores, objective), lambda: files.dev.groups)


def conclude(files: SweepFiles) -> Conclusion:
    study = files.study
    objective = study.spec.objective
    design = design_of(study.spec)
    arms = design.arms(study)
    comparison = _comparison(files, arms)
    arm_scores = design.scores(arms, comparison)
    scored = [trial for trial in ranked(study.searched) if trial.best]
    if not scored:
        return Conclusion("No trial has a score yet.", None, [], arm_scores, None)

    comparable = design.comparable_arms(study, arms)
    best_first = _in_order_of_merit(comparable)
    if best_first:
        sentences = list(design.verdict(study, arm_scores, best_first, comparison))
        sentences.append(_about_intervals(files))
        of_best = best_first[0].models
        taken = {trial.number for trial in of_best}
        deserving = of_best + [trial for trial in scored if trial.number not in taken]
    else:
        why_not = design.wording.all_broken if comparable else design.why_undecided(arms)
        sentences = [_single_seed_verdict(objective, scored), why_not]
        deserving = scored

    untouched = untouched_run(study)
    if untouched and untouched.best and not any(arm.label == UNTOUCHED for arm in best_first):
        sentences.append(_against_untouched(files, deserving[0], untouched))
        if deserving[0].score <= untouched.score:
            deserving = [untouched, *deserving]

    winner = next(filter(files.has_weights, deserving), deserving[0])
    if winner is not deserving[0]:
        sentences.append(f"The weights of trial {deserving[0].number} were not kept, or are damaged.")
    on_dev = " on the dev set alone" if study.spec.folds else ""
    if winner is untouched:
        sentences.append(f"The model is {UNTOUCHED}.")
    elif best_first or winner is not deserving[0]:
        sentences.append(
            f"The model is that of trial {winner.number}, with {objective.label} {winner.score:.2f}{on_dev}."
        )
    about_abstaining = _about_abstaining(files, winner)
    sentences.append(about_abstaining)

    if study.spec.scoring != "squad":
        sentences.append(f"F1 is counted {DESCRIPTIONS[study.spec.scoring]}.")

    test = study.progress.test
    if test and test.is_of(winner):
        sentences.append(_about_test(test))
    else:
        test = None
    runners_up = [trial for trial in deserving if trial is not winner]
    return Conclusion(" ".join(filter(None, sentences)), winner, runners_up, arm_scores, test, not about_abstaining)
