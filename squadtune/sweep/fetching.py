"""`squadtune fetch`: sweeps from shared storage into a results folder."""

from collections.abc import Iterator
from pathlib import Path

from squadtune.errors import UserError
from squadtune.search.backup import copy_files_home, leave_storage, restore_study
from squadtune.search.conclusion import conclude
from squadtune.search.retention import prune_checkpoints
from squadtune.search.study import STUDY_FILE, Study, sole_driver
from squadtune.search.sweep_files import SweepFiles, refuse_foreign_folder
from squadtune.storage.store import Store
from squadtune.sweep.publishing import refresh_if_stale, refuse_foreign_refit, save_model, save_refit, save_report


def fetch(storage: str, name: str | None, results: Path) -> Iterator[Path]:
    """Yields each sweep's folder once it is here. Work that is already here is never replaced by less."""
    store = Store.at(storage)
    names = [each for each in ([name] if name else store.names()) if each[0] != "." and STUDY_FILE in store.names(each)]
    if not names:
        raise UserError(f"{store.label} holds no sweep{f' named {name}' if name else ''}. Check the address.")
    for each in names:
        refuse_foreign_folder(results / each)
        with sole_driver(results / each):
            restore_study(store.under(each), results / each)
            files = SweepFiles(Study.open(results, each))
            copy_files_home(files.study, store.under(each))
            leave_storage(files.study)
            prune_checkpoints(files.study, files.store)
            conclusion = conclude(files)
            if save_model(files, conclusion) and not files.report.exists():
                save_report(files, conclusion)
            if conclusion.winner and files.study.progress.refit:
                refuse_foreign_refit(files)
                save_refit(files, conclusion.winner)
        refresh_if_stale(files)
        yield results / each
