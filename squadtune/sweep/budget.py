"""The time that a sweep has used, over all its launches."""

import time

from squadtune.search.study import Study

_SECONDS_BETWEEN_SAVES = 2.0


class Budget:
    def __init__(self, study: Study, limit: float) -> None:
        self._study, self._limit = study, limit
        self._zero = time.monotonic() - study.progress.seconds

    @property
    def seconds_used(self) -> float:
        return time.monotonic() - self._zero

    @property
    def seconds_left(self) -> float:
        return self._limit - self.seconds_used

    def tick(self) -> None:
        if self.seconds_used - self._study.progress.seconds > _SECONDS_BETWEEN_SAVES:
            self._study.save_progress(seconds=self.seconds_used)
