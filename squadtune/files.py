"""Writing files so that a crash leaves the old one or the new one, never a part."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def appearing_whole(path: Path) -> Iterator[Path]:
    """Yields a draft path for a file or a folder, which takes the place of `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{path.name}.", dir=path.parent))
    try:
        yield scratch / "draft"
        if path.is_dir():
            path.rename(scratch / "replaced")
        (scratch / "draft").replace(path)
    finally:
        shutil.rmtree(scratch)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """For large files that never change: on the same disk they take their space once."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def remove_drafts(folder: Path) -> None:
    """Clears away what killed writers left in a folder that nobody else is writing to."""
    for scratch in folder.glob(".*.*/"):
        shutil.rmtree(scratch)
