"""Opening a sweep's study for a launch: the one that is there, the stored one, or a new one."""

from squadtune.data.cache import write_table
from squadtune.data.lexicon_files import write_lexicon
from squadtune.errors import UserError
from squadtune.export.sweep_files import SweepFiles
from squadtune.files import remove_drafts
from squadtune.search.backup import restore_study, start_backing_up
from squadtune.search.history import inherited, refuse_changes
from squadtune.search.study import FILE, Study
from squadtune.storage import Store
from squadtune.sweep.plan import Plan
from squadtune.terminal import say
from squadtune.trial_folder import TrialFolder


def existing_study(plan: Plan) -> Study | None:
    if not (plan.folder / FILE).exists():
        return None
    study = Study.open(plan.folder.parent, plan.folder.name)
    refuse_changes(study.header, plan.header)
    return study


def _refuse_strays(store: Store) -> None:
    """A new trial must not resume from the checkpoints of a sweep whose study has gone."""
    if store.names("trials") or store.names("answers"):
        raise UserError(f"{store.label} holds trials' files but no {FILE}. Delete that folder, or pass --name.")


def _new_study(plan: Plan, source_name: str | None) -> Study:
    _refuse_strays(store := Store.at(plan.folder))
    if source_name is None:
        return Study.create(plan.folder, plan.header)
    source = Study.open(plan.folder.parent, source_name)
    history = inherited(source.header, source.searched, plan.header)
    study = Study.create(plan.folder, plan.header, list(history.values()))
    for number, trial in history.items():
        for kind in ("weights", "answers"):
            if trial.best and (payload := TrialFolder(Store.at(source.folder), number).load(kind, trial.best.step)):
                TrialFolder(store, trial.number).save(kind, trial.best.step, payload)
    say(f"{len(history)} of the {len(source.searched)} trials of {source_name} apply here, and are kept.")
    return study


def _save_inputs(plan: Plan, files: SweepFiles) -> None:
    """What `export` and `report` need, so that they work without the data."""
    for kind, corpus in plan.corpora.items():
        if not files.lexicon(kind).exists():
            write_lexicon(files.lexicon(kind), corpus.lexicon)
    if not files.dev_file.exists():
        write_table(files.dev_file, [next(iter(plan.corpora.values())).dev.examples.table])
    files.store.write(marker(files.study), b"\n")


def marker(study: Study) -> str:
    """A file by which a worker knows that it sees this sweep's storage, and not a folder of the same name."""
    return f"inputs/{study.header.id}"


def open_study(plan: Plan, source_name: str | None) -> SweepFiles:
    remove_drafts(plan.folder)
    stored = plan.remote is not None and restore_study(plan.remote, plan.folder, to_drive=True)
    files = SweepFiles(existing_study(plan) or _new_study(plan, source_name))
    if (elsewhere := files.study.progress.storage) and not stored:
        raise UserError(
            f"This sweep's checkpoints are in {elsewhere}. Pass the same --storage as before, "
            "or bring them here with `squadtune fetch`."
        )
    _save_inputs(plan, files)
    if plan.remote:
        if not stored and plan.remote.read(marker(files.study)) is None:
            _refuse_strays(plan.remote)
        start_backing_up(files.study, plan.remote)
    return files
