"""Clears up after a driver, even a killed one: its scratch folder, and Ray's agents, which linger for a minute."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


def _descendants() -> set[int]:
    return {process.pid for process in psutil.Process().children(recursive=True)}


class Janitor:
    def __init__(self, scratch: Path) -> None:
        command = [sys.executable, "-P", "-m", __name__, str(scratch)]
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )

    @contextmanager
    def adopting(self) -> Iterator[None]:
        """Takes on the processes that the block starts, even if it is interrupted."""
        assert self._process.stdin
        others = _descendants()
        try:
            yield
        finally:
            self._process.stdin.write("".join(f"{pid}\n" for pid in _descendants() - others).encode())
            self._process.stdin.flush()

    def clear_up(self) -> None:
        self._process.communicate()


if __name__ == "__main__":
    adopted = []
    for line in sys.stdin:  # Ends when the driver does.
        with suppress(psutil.Error):
            adopted.append(psutil.Process(int(line)))  # It will not mistake a later process with the same id.
    for process in list(adopted):
        with suppress(psutil.Error):
            adopted += process.children(recursive=True)  # Ray may still have been starting.
    for process in adopted:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(adopted, timeout=1)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
