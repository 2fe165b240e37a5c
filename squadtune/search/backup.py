"""A sweep's copy in shared storage, from which it can go on when the driver's machine is lost."""

import platform
import tempfile
import time
from pathlib import Path

from squadtune.errors import UserError
from squadtune.files import appearing_whole
from squadtune.search.study import FILE, Study
from squadtune.storage import Store

# These hold only files that never change once written.
_FOLDERS = "inputs", "answers", "trials"
_LEASE_SECONDS = 60


def _includes(later: Study, earlier: Study) -> bool:
    """Whether `later` holds all the work that `earlier` does."""
    return len(later.trials) >= len(earlier.trials) and all(
        new.settings == old.settings
        and new.curve[: len(old.curve)] == old.curve
        and (old.unfinished or not new.unfinished)
        for new, old in zip(later.trials, earlier.trials, strict=False)
    )


def _driver_name(folder: Path) -> str:
    return f"{platform.node()}:{folder.resolve()}"


def restore_study(remote: Store, folder: Path, *, to_drive: bool) -> bool:
    """Takes the stored study if it is ahead of the one in `folder`. Returns whether there is a stored one."""
    if (payload := remote.read(FILE)) is None:
        return False
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / FILE).write_bytes(payload)
        stored = Study(Path(scratch) / FILE)
    driver, age = stored.progress.driver, time.time() - stored.progress.clock
    if to_drive and driver not in ("", _driver_name(folder)) and age < _LEASE_SECONDS:
        raise UserError(f"{driver} is running the sweep in {remote.label}. If it has died, try again in a minute.")
    if (folder / FILE).exists():
        local = Study.open(folder.parent, folder.name)
        if local.header.id != stored.header.id or not (_includes(local, stored) or _includes(stored, local)):
            raise UserError(f"{folder} and {remote.label} each hold work that the other lacks. Pass another --results.")
        behind = not _includes(local, stored) or (
            _includes(stored, local) and local.progress.clock < stored.progress.clock
        )
        if not behind:
            return True
    with appearing_whole(folder / FILE) as draft:
        draft.write_bytes(payload)
    return True


def start_backing_up(study: Study, remote: Store) -> None:
    """From now on each change is stored before any worker acts on it, so the copy never lags the trials' files."""
    for name in _FOLDERS:
        Store.at(study.folder).copy_missing(name, remote)
    study.on_change = lambda: remote.write(FILE, (study.folder / FILE).read_bytes())
    study.save_progress(storage=remote.label, driver=_driver_name(study.folder))


def bring_home(study: Study, remote: Store) -> None:
    """Makes the sweep's own folder whole, so that nothing but a resume needs the storage."""
    for name in _FOLDERS:
        remote.copy_missing(name, Store.at(study.folder))
    # Only this copy changes, and it must not look newer than a stored one that a driver is still writing.
    study.on_change = None
    study.save_progress(storage="", driver="", clock=study.progress.clock)
