"""Arrow tables kept on disk under a hash of what they were made from."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow as pa

from squadtune.files import appearing_whole

# Raise this when reading or tokenising changes what it makes.
_REVISION = 1


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached_file(key: tuple[object, ...], make: Callable[[], Iterable[pa.Table]]) -> Path:
    """The file for this key. `make` may yield the table in parts, which are never all in memory."""
    folder = Path(os.environ.get("SQUADTUNE_CACHE") or Path.home() / ".cache" / "squadtune")
    path = folder / f"{digest(_REVISION, *key)}.arrow"
    if not path.exists():
        parts = iter(make())
        first = next(parts)
        with appearing_whole(path) as draft, pa.ipc.new_file(str(draft), first.schema) as writer:
            writer.write_table(first)
            for part in parts:
                writer.write_table(part)
    return path


def open_table(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def cached_table(key: tuple[object, ...], make: Callable[[], pa.Table]) -> pa.Table:
    return open_table(cached_file(key, lambda: [make()]))
