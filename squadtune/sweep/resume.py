"""Opening a sweep's study for a launch: the one that is there, the stored one, or a new one."""

import logging

from squadtune.data.cache import is_whole_table, write_table
from squadtune.data.text.lexicon_files import write_lexicon
from squadtune.errors import UserError
from squadtune.search.backup import restore_study, start_backing_up
from squadtune.search.history import inherited, refuse_changes
from squadtune.search.study import STUDY_FILE, Study
from squadtune.search.sweep_files import TRIAL_FOLDERS, UNDER_CONSTRUCTION, SweepFiles, delete_trial_files
from squadtune.storage.files import remove_drafts
from squadtune.storage.lease import Lease
from squadtune.storage.store import Store
from squadtune.storage.trial_folder import TrialFolder
from squadtune.sweep.failures import has_results
from squadtune.sweep.plan import Plan
from squadtune.sweep.publishing import sole_publisher

logger = logging.getLogger(__name__)


def _has_other_code(study: Study, plan: Plan) -> bool:
    """Until a trial has a result the code may change, which is how a bug in it gets mended."""
    return has_results(study) and study.progress.code not in ("", plan.code)


def _refuse_another_sweep(study: Study, plan: Plan) -> None:
    # A sweep that has begun keeps what was decided for it, unless the user asks for something else.
    kept = {name: getattr(study.spec, name) for name in ("scoring", "folds") if getattr(plan.options, name) is None}
    refuse_changes(study.spec, plan.spec.model_copy(update=kept))
    if _has_other_code(study, plan):
        name = study.spec.name
        raise UserError(
            f"{name} already holds a different sweep: the code of the model has changed.\n"
            f"Undo that to continue it, or pass --name {name}-2 to start another."
        )


def existing_study(plan: Plan) -> Study | None:
    """Raises UserError if this launch can neither continue what is there nor begin."""
    study = None
    if (plan.folder / STUDY_FILE).exists():
        study = Study.open(plan.folder.parent, plan.folder.name)
        _refuse_another_sweep(study, plan)
    plan.refuse_cost_without_price(study)
    return study


def _refuse_strays(store: Store) -> None:
    """A new trial must not resume from the checkpoints of a sweep whose study has gone."""
    if any(map(store.names, TRIAL_FOLDERS)):
        raise UserError(f"{store.label} holds trials' files but no {STUDY_FILE}. Move that folder, or pass --name.")


def _new_study(plan: Plan) -> Study:
    """The study comes last, so that it never lists an inherited trial whose weights are still to be copied."""
    store = Store.at(plan.folder)
    if (plan.folder / UNDER_CONSTRUCTION).exists():
        delete_trial_files(store)
    source_name = plan.options.from_
    if source_name is None:
        return Study.create(plan.folder, plan.spec)
    source = Study.open(plan.folder.parent, source_name)
    history = inherited(source.spec, source.searched, plan.spec)
    if _has_other_code(source, plan):
        raise UserError(f"No trial of {source_name} applies, since the model's code has changed. Leave out --from.")
    if source.progress.storage:
        logger.warning(f"Weights that {source_name} has only in {source.progress.storage} are not inherited.")
    (plan.folder / UNDER_CONSTRUCTION).touch()
    for number, trial in history.items():
        for kind in ("weights", "answers"):
            if trial.best and (payload := TrialFolder(Store.at(source.folder), number).load(kind, trial.best.step)):
                TrialFolder(store, trial.number).save(kind, trial.best.step, payload)
    logger.info(f"{len(history)} of the {len(source.searched)} trials of {source_name} apply here, and are kept.")
    return Study.create(plan.folder, plan.spec, list(history.values()))


def _save_inputs(plan: Plan, files: SweepFiles) -> None:
    """What `export` and `report` need, so that they work without the data."""
    for kind, corpus in plan.corpora.items():
        if not files.lexicon(kind).exists():
            write_lexicon(files.lexicon(kind), corpus.lexicon)
    if not is_whole_table(files.dev_file):
        write_table(files.dev_file, [next(iter(plan.corpora.values())).dev.examples.table])
    files.store.write(files.marker, b"\n")


def save_pool(plan: Plan, files: SweepFiles) -> None:
    """The questions of every fold, by which the folds' answers are scored."""
    corpus = next(iter(plan.corpora.values()))
    if corpus.pool and corpus.folds is not None and not is_whole_table(files.pool_file):
        write_table(files.pool_file, [corpus.pool.examples.table.append_column("fold", [corpus.folds])])
        if plan.remote:
            files.store.copy_missing("inputs", plan.remote)


def open_study(plan: Plan, lease: Lease | None) -> SweepFiles:
    with sole_publisher(plan.folder):
        remove_drafts(plan.folder)
    remote = plan.remote
    stored = remote is not None and restore_study(remote, plan.folder, lambda found: _refuse_another_sweep(found, plan))
    study = existing_study(plan)
    # A launch that was killed while it filled the storage has left its marker there.
    if remote and not stored and not (study and remote.read(SweepFiles(study).marker)):
        _refuse_strays(remote)
    study = study or _new_study(plan)
    (plan.folder / UNDER_CONSTRUCTION).unlink(missing_ok=True)
    if (elsewhere := study.progress.storage) and not stored and not (remote and remote.read(SweepFiles(study).marker)):
        raise UserError(
            f"This sweep's checkpoints are in {elsewhere}. Pass the same --storage as before, "
            "or bring them here with `squadtune fetch`."
        )
    study.migrate()
    if study.progress.code != plan.code:
        if study.progress.code:  # No trial has a result, but some may have a checkpoint of the old code.
            for store in filter(None, [Store.at(plan.folder), remote]):
                delete_trial_files(store)
        study.save_progress(code=plan.code)
    files = SweepFiles(study)
    _save_inputs(plan, files)
    if remote and lease:
        start_backing_up(study, remote, lease)
    return files
