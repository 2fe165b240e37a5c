"""One launch's decisions: which trial runs next, and when each one ends. Any runner can drive it."""

import re
import time
from collections import Counter
from typing import Any

from squadtune.curves import Evaluation
from squadtune.errors import SweepError
from squadtune.search.records import Header, State, Trial
from squadtune.search.rungs import reason_to_stop
from squadtune.search.sampler import propose
from squadtune.search.space import size
from squadtune.search.study import Study
from squadtune.settings import Settings, Value

_CRASHES_WITHOUT_PROGRESS = 5
_FAILURES_THAT_END_A_SWEEP = 3


def _settings_for(header: Header, params: dict[str, Value]) -> Settings:
    changes = dict(params)
    name = changes.pop("variant") if header.grid else changes.get("preset", next(iter(header.models)))
    return header.models[str(name)].changed(changes)


class Search:
    def __init__(self, study: Study, trials: int) -> None:
        self.study = study
        self._crashes: Counter[int] = Counter()
        self._failures: list[Trial] = []
        # Inherited trials are free in a search. In a grid they fill cells that need not run again.
        free = 0 if study.header.grid else sum(trial.origin is not None for trial in study.trials)
        self.target = int(min(trials + free, float("inf") if study.header.grid else size(study.header.space)))

    def reopen(self) -> None:
        """Queues what the last launch left running, and everything if nothing has worked yet: it may be mended."""
        nothing_worked = not any(trial.curve or trial.state == "diverged" for trial in self.study.trials)
        for trial in list(self.study.trials):
            if trial.state == "running" or (trial.state == "failed" and nothing_worked):
                self._update(trial.number, state="interrupted", reason="", traceback="", ended=None)

    def _queued(self) -> list[Trial]:
        return [trial for trial in self.study.trials[: self.target] if trial.state == "interrupted"]

    @property
    def waiting(self) -> int:
        return len(self._queued()) + max(self.target - len(self.study.trials), 0)

    def _update(self, number: int, **changes: Any) -> Trial:
        trial = self.study.trials[number].model_copy(update=changes)
        self.study.save(trial)
        return trial

    def start_next(self) -> Trial:
        """Call this only when a worker is free, so that the proposal learns from every result so far."""
        if queued := self._queued():
            return self._update(queued[0].number, state="running", reason="")
        header, trials = self.study.header, self.study.trials
        params = propose(header, trials)
        trial = Trial(number=len(trials), params=params, settings=_settings_for(header, params), started=time.time())
        self.study.save(trial)
        return trial

    def record(self, number: int, point: Evaluation, *, last: bool, seconds: float = 0.0, device: str = "") -> Trial:
        """Stores an evaluation and ASHA's verdict on it together. The same step is never stored twice."""
        trial = self.study.trials[number]
        if trial.curve and point.step <= trial.curve[-1].step:
            return trial
        self._crashes.pop(number, None)
        changes: dict[str, Any] = {"curve": [*trial.curve, point], "seconds": trial.seconds + seconds, "device": device}
        if last:
            changes |= {"state": "complete", "ended": time.time()}
        elif reason := reason_to_stop(point, self.study.trials):
            changes |= {"state": "stopped", "reason": reason, "ended": time.time()}
        return self._update(number, **changes)

    def end(self, number: int, state: State, reason: str, *, traceback: str = "", seconds: float = 0.0) -> Trial:
        seconds += self.study.trials[number].seconds
        ended = None if state == "interrupted" else time.time()
        trial = self._update(number, state=state, reason=reason, traceback=traceback, seconds=seconds, ended=ended)
        self._failures += [trial] if state == "failed" else []
        return trial

    def lose_worker(self, number: int) -> Trial:
        self._crashes[number] += 1
        if self._crashes[number] < _CRASHES_WITHOUT_PROGRESS:
            return self.end(number, "interrupted", "its worker died; it will continue from its checkpoint")
        reason = f"its worker died {_CRASHES_WITHOUT_PROGRESS} times in a row, perhaps for lack of memory"
        return self.end(number, "failed", reason)

    def refuse_to_go_on_failing(self) -> None:
        if len(self._failures) < _FAILURES_THAT_END_A_SWEEP:
            return
        alike = len({re.sub(r"[\d.]+(e-?\d+)?", "", trial.reason) for trial in self._failures}) == 1
        # A trial that is well under way shows that the fault is not in all of them.
        if alike and not any(trial.best or trial.state == "diverged" for trial in self.study.trials):
            first = self._failures[0]
            raise SweepError(f"The first {len(self._failures)} trials failed alike: {first.reason}\n{first.traceback}")
