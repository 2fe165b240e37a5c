"""One driver at a time for a sweep in shared storage, which has no locks.

A driver writes a claim and then looks for others. Of two that start together, at least one sees the other's claim.
"""

import hashlib
import json
import random
import re
import threading
import time
from contextlib import suppress
from typing import Self

from squadtune.errors import StorageError, UserError
from squadtune.storage.store import Store

LEASE_SECONDS = 60.0
_RENEWALS_A_LEASE = 6
_ATTEMPTS = 3
_CLAIM = re.compile("[0-9a-f]{24}")


class Lease:
    """`holder` names a machine and a results folder. After a crash, the same holder may start again at once."""

    def __init__(self, sweep: Store, holder: str) -> None:
        self._label = sweep.label
        self._claims = sweep.under("drivers")
        self._holder = holder
        self._name = hashlib.sha256(holder.encode()).hexdigest()[:24]
        self._renewed = 0.0
        self._renewing = threading.Lock()
        self._released = threading.Event()

    def __enter__(self) -> Self:
        for attempt in range(_ATTEMPTS):
            # Two that saw each other both step back, for different times.
            time.sleep(random.SystemRandom().uniform(0, attempt / 2))
            self._write_claim(self._claims)
            if (rival := self._live_rival()) is None:
                threading.Thread(target=self._keep_renewing, daemon=True).start()
                return self
            self._claims.delete(self._name)
        raise UserError(f"{rival} is running the sweep in {self._label}. If it has died, try again in a minute.")

    def __exit__(self, *error: object) -> None:
        self._released.set()
        with self._renewing, suppress(StorageError):
            self._claims.impatient().delete(self._name)

    def check(self) -> None:
        """Call it before each write. A driver that was paused for long may have been taken for dead."""
        if time.time() - self._renewed > LEASE_SECONDS / 2:
            self._renew(self._claims)

    def _write_claim(self, claims: Store) -> None:
        now = time.time()
        claims.write(self._name, json.dumps([self._holder, now]).encode())
        self._renewed = now

    def _live_rival(self) -> str | None:
        """Deletes the claims that have lapsed, which is how their holders learn of it."""
        for name in filter(_CLAIM.fullmatch, self._claims.names()):
            if name == self._name or (claim := self._claims.read(name)) is None:
                continue
            holder, clock = json.loads(claim)
            if time.time() - clock < LEASE_SECONDS:
                return holder
            self._claims.delete(name)
        return None

    def _renew(self, claims: Store) -> None:
        with self._renewing:
            if self._released.is_set() or claims.read(self._name) is None:
                raise StorageError(f"Another driver took over the sweep in {self._label} while this one was silent.")
            self._write_claim(claims)

    def _keep_renewing(self) -> None:
        while not self._released.wait(LEASE_SECONDS / _RENEWALS_A_LEASE):
            with suppress(StorageError):  # `check` raises it where it can stop the sweep.
                self._renew(self._claims.impatient())
