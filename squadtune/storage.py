"""Files on a disk or in an object store, and a trial's share of them."""

import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Literal, NamedTuple, Self

import pyarrow as pa
from pyarrow import fs

from squadtune.errors import StorageError, UserError, first_line, redact

Kind = Literal["checkpoint", "weights", "answers"]
_NAME = re.compile(r"(\w+)-(\d+)-([0-9a-f]{8})\.safetensors")
_DRAFT = ".part"


@dataclass(frozen=True)
class Store:
    """Files by their path under a root. Each appears whole or not at all."""

    filesystem: fs.FileSystem
    root: str
    label: str  # Safe to show and to store.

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
        return cls(filesystem, root.rstrip("/"), redact(place).rstrip("/"))

    def under(self, name: str) -> Self:
        return type(self)(self.filesystem, f"{self.root}/{name}", f"{self.label}/{name}")

    @contextmanager
    def _using(self) -> Iterator[None]:
        """Passes over a file that is not there, and says which storage any other fault is in."""
        try:
            with suppress(FileNotFoundError):
                yield
        except OSError as error:
            raise StorageError(f"Cannot use the storage {self.label}: {first_line(error)}") from error

    def _entries(self, folder: str, recursive: bool) -> list[fs.FileInfo]:
        with self._using():
            return self.filesystem.get_file_info(fs.FileSelector(f"{self.root}/{folder}".rstrip("/"), True, recursive))
        return []

    def names(self, folder: str = "") -> list[str]:
        return [entry.base_name for entry in self._entries(folder, recursive=False)]

    def read(self, name: str) -> bytes | None:
        with self._using(), self.filesystem.open_input_stream(f"{self.root}/{name}") as file:
            return file.read()
        return None

    @contextmanager
    def _writing(self, name: str, durable: bool = True) -> Iterator[pa.NativeFile]:
        path = draft = f"{self.root}/{name}"
        # An object store shows an upload whole or not at all. A disk needs a rename for that.
        if self.filesystem.type_name == "local":
            draft = f"{path}.{uuid.uuid4().hex}{_DRAFT}"
        try:
            if draft != path:
                self.filesystem.create_dir(path.rpartition("/")[0])
            with self.filesystem.open_output_stream(draft) as file:
                yield file
            if draft != path and durable:
                with open(draft, "rb") as written:
                    os.fsync(written.fileno())
            if draft != path:
                self.filesystem.move(draft, path)
        except OSError as error:
            if draft != path:
                with suppress(OSError):
                    self.filesystem.delete_file(draft)
            raise StorageError(f"Cannot write to the storage {self.label}: {first_line(error)}") from error

    def write(self, name: str, payload: bytes, *, durable: bool = True) -> None:
        """`durable` waits for the disk, so that a power cut cannot tear the file."""
        with self._writing(name, durable) as file:
            file.write(payload)

    def delete(self, name: str) -> None:
        with self._using():
            self.filesystem.delete_file(f"{self.root}/{name}")

    def delete_folder(self, name: str) -> None:
        with self._using():
            self.filesystem.delete_dir(f"{self.root}/{name}")

    def _sizes(self, folder: str) -> set[tuple[str, int]]:
        files = (entry for entry in self._entries(folder, recursive=True) if entry.is_file)
        named = ((file.path.removeprefix(f"{self.root}/"), file.size) for file in files)
        # An object's key may hold "..", which on a disk would lead out of the root.
        return {(name, size) for name, size in named if not name.endswith(_DRAFT) and ".." not in name.split("/")}

    def copy_missing(self, folder: str, target: "Store") -> None:
        """For files that never change once written."""
        for name, _ in self._sizes(folder) - target._sizes(folder):
            path = f"{self.root}/{name}"
            with self._using(), self.filesystem.open_input_stream(path) as source, target._writing(name) as file:
                shutil.copyfileobj(source, file, 1 << 24)


class _Stored(NamedTuple):
    step: int
    checksum: int
    name: str


@dataclass(frozen=True)
class TrialFolder:
    """Each file's name holds its step and its checksum, so a torn file is known as such."""

    store: Store
    number: int

    def _folder(self, kind: Kind) -> str:
        # Answers are small and always kept. Apart, they leave trials/ with only the few that hold weights.
        return f"{'answers' if kind == 'answers' else 'trials'}/{self.number}"

    def _stored(self, kind: Kind) -> list[_Stored]:
        """Latest first."""
        matches = filter(None, map(_NAME.fullmatch, self.store.names(self._folder(kind))))
        found = (_Stored(int(m[2]), int(m[3], 16), f"{self._folder(kind)}/{m[0]}") for m in matches if m[1] == kind)
        return sorted(found, reverse=True)

    def _read(self, stored: _Stored) -> bytes | None:
        payload = self.store.read(stored.name)
        return payload if payload and zlib.crc32(payload) == stored.checksum else None

    def save(self, kind: Kind, step: int, payload: bytes) -> None:
        """The checkpoint before stays too, in case this one is torn by a power cut."""
        name = f"{self._folder(kind)}/{kind}-{step}-{zlib.crc32(payload):08x}.safetensors"
        self.store.write(name, payload, durable=kind == "weights")
        others = [stored for stored in self._stored(kind) if stored.name != name]
        older = [stored for stored in others if stored.step < step and kind == "checkpoint"][1:]
        for stale in older + [stored for stored in others if stored.step == step]:
            self.store.delete(stale.name)

    def load(self, kind: Kind, step: int) -> bytes | None:
        return next(filter(None, (self._read(stored) for stored in self._stored(kind) if stored.step == step)), None)

    def checkpoints(self) -> Iterator[tuple[int, bytes]]:
        """The whole ones, latest first."""
        for stored in self._stored("checkpoint"):
            if payload := self._read(stored):
                yield stored.step, payload
            else:
                self.store.delete(stored.name)

    def tidy(self, best_step: int | None, *, weights: bool = True, checkpoints: bool = True) -> None:
        """Deletes everything but the best step's answers and, if asked, its weights and the checkpoints."""

        def is_kept(name: str) -> bool:
            if not (match := _NAME.fullmatch(name)):
                return False
            wanted = {"answers": True, "weights": weights, "checkpoint": checkpoints}.get(match[1], False)
            return wanted and (match[1] == "checkpoint" or int(match[2]) == best_step)

        for folder in (self._folder("answers"), self._folder("weights")):
            names = self.store.names(folder)
            if not checkpoints and not any(map(is_kept, names)):
                self.store.delete_folder(folder)
            else:
                for name in filterfalse(is_kept, names):
                    self.store.delete(f"{folder}/{name}")
