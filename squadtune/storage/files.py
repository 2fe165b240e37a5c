"""Writing files so that a crash leaves the old one or the new one, and nothing of the user's is touched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_DRAFT_PREFIX = ".squadtune-draft-"


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft)
    else:
        draft.unlink(missing_ok=True)


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    """A free name on the same disk as its target, so that moving it there is one rename."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{_DRAFT_PREFIX}{secrets.token_hex(8)}"
    try:
        yield draft
    finally:
        _remove(draft)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a draft path for a file or a new folder, which becomes `path` once the block succeeds.

    It replaces a file, but fails on a folder that holds anything.
    """
    with _draft_in(path.parent) as draft:
        yield draft
        draft.replace(path)


@contextmanager
def write_into(folder: Path, index: str) -> Iterator[Path]:
    """Yields a draft folder, whose files then take their places in `folder`. The folder and its other files stay.

    `index` names the file that says what the others are. It goes first and returns last, so it never lies.
    """
    if not folder.exists():
        with atomic_write(folder) as draft:
            draft.mkdir()
            yield draft
        return
    with _draft_in(folder) as draft:
        draft.mkdir()
        yield draft
        (folder / index).unlink(missing_ok=True)
        files = [path for path in draft.rglob("*") if path.is_file()]
        for path in sorted(files, key=lambda path: path == draft / index):
            target = folder / path.relative_to(draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """For large files that never change: on the same disk they take their space once."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def holds_anything(path: Path) -> bool:
    """Whether this is a file, or a folder with more in it than a new disk or a killed writer leaves."""
    if not path.is_dir():
        return path.exists()
    return any(not entry.name.startswith((_DRAFT_PREFIX, "lost+found")) for entry in path.iterdir())


def is_draft(path: str) -> bool:
    return _DRAFT_PREFIX in path


def remove_drafts(folder: Path) -> None:
    """Clears away what killed writers left in a folder that nobody else is writing to."""
    for draft in folder.glob(f"{_DRAFT_PREFIX}*"):
        _remove(draft)
