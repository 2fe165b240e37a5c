"""Clears up after a driver, even a killed one: its scratch folder, and Ray's agents, which linger for a minute."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil


class Janitor:
    def __init__(self, scratch: Path) -> None:
        command = [sys.executable, "-P", "-m", __name__, str(scratch)]
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )
        self._others = {process.pid for process in psutil.Process().children(recursive=True)}

    def adopt_new_processes(self) -> None:
        """Those that the driver has started since the janitor."""
        assert self._process.stdin
        started = {process.pid for process in psutil.Process().children(recursive=True)} - self._others
        self._process.stdin.write("".join(f"{pid}\n" for pid in started).encode())
        self._process.stdin.flush()

    def clear_up(self) -> None:
        self._process.communicate()


if __name__ == "__main__":
    adopted = []
    for line in sys.stdin:  # Ends when the driver does.
        with suppress(psutil.Error):
            adopted.append(psutil.Process(int(line)))  # It will not mistake a later process with the same id.
    for process in adopted:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(adopted, timeout=1)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
