"""A trial's checkpoints and best weights, on a disk or in an object store."""

import re
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pyarrow import fs

_NAME = re.compile(r"(checkpoint|weights)-(\d+)-([0-9a-f]{8})\.safetensors")


class _Stored(NamedTuple):
    step: int
    checksum: int
    path: str


class TrialFolder:
    """Each file's name holds its step and its checksum, so a torn file is known as such."""

    def __init__(self, filesystem: fs.FileSystem, path: str) -> None:
        self._filesystem, self._path = filesystem, path

    def _files(self) -> list[fs.FileInfo]:
        return self._filesystem.get_file_info(fs.FileSelector(self._path, allow_not_found=True))

    def _stored(self, kind: str) -> list[_Stored]:
        """Latest first."""
        matches = ((_NAME.fullmatch(file.base_name), file.path) for file in self._files())
        return sorted(
            (_Stored(int(m[2]), int(m[3], 16), path) for m, path in matches if m and m[1] == kind), reverse=True
        )

    def _write(self, kind: str, step: int, payload: bytes) -> None:
        path = f"{self._path}/{kind}-{step}-{zlib.crc32(payload):08x}.safetensors"
        # An object store shows an upload whole or not at all. A disk needs a rename for that.
        draft = f"{self._path}/{uuid.uuid4().hex}.part" if self._filesystem.type_name == "local" else path
        if draft != path:
            self._filesystem.create_dir(self._path)
        try:
            with self._filesystem.open_output_stream(draft) as file:
                file.write(payload)
        except OSError:
            self._delete(draft)
            raise
        if draft != path:
            self._filesystem.move(draft, path)
        for other in self._stored(kind):
            if other.step == step and other.path != path:
                self._delete(other.path)

    def _read(self, stored: _Stored) -> bytes | None:
        with self._filesystem.open_input_stream(stored.path) as file:
            payload = file.read()
        return payload if zlib.crc32(payload) == stored.checksum else None

    def _delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._filesystem.delete_file(path)

    def save_checkpoint(self, step: int, payload: bytes) -> None:
        """Keeps the one before too, in case this one is torn by a power cut."""
        self._write("checkpoint", step, payload)
        for old in [stored for stored in self._stored("checkpoint") if stored.step < step][1:]:
            self._delete(old.path)

    def checkpoints(self) -> Iterator[tuple[int, bytes]]:
        """The whole ones, latest first."""
        for stored in self._stored("checkpoint"):
            if payload := self._read(stored):
                yield stored.step, payload
            else:
                self._delete(stored.path)

    def save_weights(self, step: int, payload: bytes) -> None:
        self._write("weights", step, payload)

    def weights(self, step: int) -> bytes | None:
        return next((self._read(stored) for stored in self._stored("weights") if stored.step == step), None)

    def tidy(self, *, weights_of: int | None, checkpoints: bool) -> None:
        """Deletes everything but the weights of one step and, if asked, the checkpoints."""
        kept = {stored.path for stored in self._stored("weights") if stored.step == weights_of}
        kept |= {stored.path for stored in self._stored("checkpoint") if checkpoints}
        for file in self._files():
            if file.path not in kept:
                self._delete(file.path)
        if not kept and not checkpoints:
            with suppress(FileNotFoundError):
                self._filesystem.delete_dir(self._path)
