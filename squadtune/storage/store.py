"""Files on a disk or in an object store."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from pyarrow import fs

from squadtune.errors import StorageError, UserError, first_line, redact
from squadtune.storage.files import atomic_write, is_draft, remove_drafts
from squadtune.storage.patience import Patience

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])


def _attempt(work: Callable[[], T], patience: Patience | None) -> T:
    return patience.run(work) if patience else work()


def _patiently(method: Method) -> Method:
    @wraps(method)
    def waiting(self: "Store", *arguments: Any, **options: Any) -> Any:
        return _attempt(partial(method, self, *arguments, **options), self.patience)

    return cast(Method, waiting)


@dataclass(frozen=True)
class Store:
    """Files by their path under a root. Each appears whole or not at all."""

    filesystem: fs.FileSystem
    root: str
    label: str  # Safe to show and to store.
    patience: Patience | None = field(default=None, compare=False)  # None: an error is raised at once.

    @classmethod
    def at(cls, place: str | Path) -> Self:
        if isinstance(place, Path) or "://" not in place:
            folder = str(Path(place).expanduser().resolve())
            return cls(fs.LocalFileSystem(), folder, folder)
        try:
            filesystem, root = fs.FileSystem.from_uri(place)
        except (OSError, ValueError) as error:
            # The message may quote the URI in pieces, which redacting would not recognise.
            cause = "it is not well formed" if "@" in place else first_line(error)
            raise UserError(f"Cannot use the storage {redact(place)}: {cause}. Give a folder or s3://BUCKET.") from None
        patience = None if filesystem.type_name == "local" else Patience()
        return cls(filesystem, root.rstrip("/"), redact(place).rstrip("/"), patience)

    def under(self, name: str) -> Self:
        return replace(self, root=f"{self.root}/{name}", label=f"{self.label}/{name}")

    def impatient(self) -> Self:
        return replace(self, patience=None)

    @contextmanager
    def _using(self) -> Iterator[None]:
        """Passes over a file that is not there, and says which storage any other fault is in."""
        try:
            with suppress(FileNotFoundError):
                yield
        except OSError as error:
            raise StorageError(f"Cannot use the storage {self.label}: {first_line(error)}") from error

    @_patiently
    def _entries(self, folder: str, recursive: bool) -> list[fs.FileInfo]:
        with self._using():
            return self.filesystem.get_file_info(fs.FileSelector(f"{self.root}/{folder}".rstrip("/"), True, recursive))
        return []

    def names(self, folder: str = "") -> list[str]:
        return [entry.base_name for entry in self._entries(folder, recursive=False) if not is_draft(entry.base_name)]

    @_patiently
    def read(self, name: str) -> bytes | None:
        with self._using(), self.filesystem.open_input_stream(f"{self.root}/{name}") as file:
            return file.read()
        return None

    @contextmanager
    def _writing(self, name: str, durable: bool = True) -> Iterator[Any]:
        path = f"{self.root}/{name}"
        try:
            if self.filesystem.type_name == "local":
                with atomic_write(Path(path)) as draft, draft.open("wb") as file:
                    yield file
                    file.flush()
                    if durable:
                        os.fsync(file.fileno())
            else:  # An object store shows an upload whole or not at all.
                with self.filesystem.open_output_stream(path) as file:
                    yield file
        except OSError as error:
            raise StorageError(f"Cannot write to the storage {self.label}: {first_line(error)}") from error

    @_patiently
    def write(self, name: str, payload: bytes, *, durable: bool = True) -> None:
        """`durable` waits for the disk, so that a power cut cannot tear the file."""
        with self._writing(name, durable) as file:
            file.write(payload)

    @_patiently
    def delete(self, name: str) -> None:
        with self._using():
            self.filesystem.delete_file(f"{self.root}/{name}")

    def remove_drafts(self, folder: str) -> None:
        if self.filesystem.type_name == "local":
            with self._using():
                remove_drafts(Path(self.root, folder))

    @_patiently
    def delete_folder_if_empty(self, name: str) -> None:
        if not self.names(name):
            with self._using():
                self.filesystem.delete_dir(f"{self.root}/{name}")

    def _sizes(self, folder: str) -> set[tuple[str, int]]:
        files = (entry for entry in self._entries(folder, recursive=True) if entry.is_file)
        named = ((file.path.removeprefix(f"{self.root}/"), file.size) for file in files)
        # An object's key may hold "..", which on a disk would lead out of the root.
        return {(name, size) for name, size in named if not is_draft(name) and ".." not in name.split("/")}

    def copy_missing(self, folder: str, target: "Store") -> None:
        """For files that never change once written."""
        for name, _ in self._sizes(folder) - target._sizes(folder):
            _attempt(partial(self._copy, name, target), self.patience or target.patience)

    def _copy(self, name: str, target: "Store") -> None:
        path = f"{self.root}/{name}"
        with self._using(), self.filesystem.open_input_stream(path) as source, target._writing(name) as file:
            shutil.copyfileobj(source, file, 1 << 24)
