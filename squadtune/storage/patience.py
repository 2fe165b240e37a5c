"""Riding out an object store's bad minutes. pyarrow's own retries last seconds, and are lost when it is pickled."""

import logging
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from squadtune.errors import StorageError

logger = logging.getLogger(__name__)

T = TypeVar("T")

PATIENCE_SECONDS = 300.0
_LONGEST_PAUSE = 5.0
# No wait mends these.
_LASTING = re.compile("ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH")


@dataclass
class Patience:
    """Only a store that has answered is waited for, so that a wrong address is refused at once."""

    has_answered: bool = False

    def run(self, attempt: Callable[[], T]) -> T:
        began = time.monotonic()
        pause = 0.25
        has_said_so = False
        while True:
            try:
                result = attempt()
            except StorageError as error:
                cause = error.__cause__
                is_our_disk = isinstance(cause, OSError) and cause.errno is not None
                if not self.has_answered or is_our_disk or _LASTING.search(str(error)):
                    raise
                if time.monotonic() - began > PATIENCE_SECONDS:
                    self.has_answered = False  # Or each step of shutting down would wait as long again.
                    raise
                if not has_said_so:
                    logger.warning(f"The storage is failing, and is tried for {PATIENCE_SECONDS / 60:g} minutes more.")
                    has_said_so = True
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self.has_answered = True
                return result
