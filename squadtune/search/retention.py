"""Which trials' checkpoints and weights are worth their space."""

from squadtune.search.arms import untouched_run
from squadtune.search.designs import design_of
from squadtune.search.records import Record, Trial, ranked
from squadtune.storage.store import Store
from squadtune.storage.trial_folder import TrialFolder

MODELS_KEPT = 5


def prune_checkpoints(record: Record, store: Store, just_ended: Trial | None = None) -> None:
    """Keeps the best few models, the best run of each setting being compared, and all that unfinished trials need.

    With `just_ended`, the others that stay are taken to be pruned already: each look at S3 holds up the driver.
    """
    numbers = [int(name) for name in store.names("trials") if name.isdecimal()]
    present = [record.trials[number] for number in numbers if number < len(record.trials)]
    ended = ranked(trial for trial in present if not trial.unfinished)
    kept = [trial for trial in ended if not trial.confirms][:MODELS_KEPT]
    for arm in design_of(record.spec).arms(record):
        kept += [*arm.models[:1], *ranked(arm.complete)[:1]]
    kept += filter(None, [untouched_run(record)])
    kept += [trial for trial in record.trials if trial.split.is_refit]
    kept += [trial for trial in ended if trial.state == "complete" and trial.requests]  # The user wanted these.
    kept_numbers = {trial.number for trial in kept}
    for trial in present:
        if trial.state == "paused" and trial.best and (just_ended is None or trial is just_ended):
            TrialFolder(store, trial.number).keep_only_what_resumes(trial.best.step)
    for trial in ended:
        is_kept = trial.number in kept_numbers
        if just_ended is None or trial is just_ended or not is_kept:
            best_step = trial.best.step if trial.best else None
            TrialFolder(store, trial.number).prune(best_step, weights=is_kept, checkpoints=False)
