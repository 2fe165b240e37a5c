"""Where a launch comes from: its file, its commit and its command."""

import getpass
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from squadtune.errors import redact
from squadtune.search.records import Provenance, Record


def _describe_commit(folder: Path) -> str:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(FileNotFoundError):  # Git is not installed.
        return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout.strip()
    return ""


def record_launch(record: Record, arguments: Sequence[str] | None) -> None:
    """`arguments` are the sweep's own flags. Another program's command line could hold its secrets."""
    file = getattr(sys.modules["__main__"], "__file__", None)  # A notebook has none, and no command.
    commit, _, dirty = _describe_commit(Path(file).absolute().parent if file else Path.cwd()).partition("-")
    launch = Provenance(
        since=time.time(),
        source=sys.argv[0] if file else "",
        commit=commit,
        has_changes=bool(dirty),
        command=shlex.join(["python", sys.argv[0], *map(redact, arguments)]) if file and arguments is not None else "",
        user=getpass.getuser(),
    )
    known = record.progress.launches
    if not known or known[-1].model_copy(update={"since": launch.since}) != launch:
        record.save_progress(launches=[*known, launch])
