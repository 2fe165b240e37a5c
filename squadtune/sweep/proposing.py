"""Proposals in a thread of their own, since one can take a second, in which other workers would wait for the driver."""

from concurrent import futures

from squadtune.search.records import QueueId
from squadtune.search.schedulers.base import Proposal, Start

_SECONDS_OF_PATIENCE = 0.02  # Enough for a quick sampler, whose worker then need not ask twice.


class ProposalThread:
    """One at a time, so that each knows of the trial before it."""

    def __init__(self) -> None:
        self._thread = futures.ThreadPoolExecutor(max_workers=1)
        self._pending: futures.Future[Start] | None = None
        self._queue_id: QueueId | None = None

    def result_of(self, proposal: Proposal, *, wait: bool) -> Start | None:
        """That of an earlier call for the same purpose, if there was one. None while it is being worked out."""
        if self._pending is None and wait:
            return proposal.compute()
        if self._pending is None or self._queue_id != proposal.queue_id:
            self._pending = self._thread.submit(proposal.compute)
            self._queue_id = proposal.queue_id
            futures.wait([self._pending], _SECONDS_OF_PATIENCE)
        if not (wait or self._pending.done()):
            return None
        start = self._pending.result()
        self._pending = None
        return start

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
