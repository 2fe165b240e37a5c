"""What a running sweep shows: a live table on a terminal, and a line for each finished trial in a log."""

import math
import statistics
import time
from collections import Counter

from rich.console import Group
from rich.live import Live

from squadtune.report.leaderboard import trial_table
from squadtune.search.records import Trial, ranked
from squadtune.search.search import Search
from squadtune.sweep.budget import Budget
from squadtune.terminal import brief, duration, notices, say

_BEST_SHOWN = 8


def seconds_to_go(search: Search, slots: int) -> float:
    """From what the finished trials took; infinite while there are none."""
    trials = search.study.trials
    if not (spent := [trial.seconds for trial in trials if trial.state in ("complete", "stopped")]):
        return math.inf
    typical = statistics.mean(spent)
    under_way = sum(max(typical - trial.seconds, typical / 2) for trial in trials if trial.state == "running")
    return (search.waiting * typical + under_way) / slots


class Display:
    def __init__(self, search: Search, budget: Budget, slots: int) -> None:
        self._search, self._budget, self._slots = search, budget, slots
        self.epochs_now: dict[int, float] = {}
        self._live = Live(console=notices, transient=True, auto_refresh=False, redirect_stdout=False)
        self._drawn = 0.0

    def __enter__(self) -> "Display":
        if notices.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def _status(self) -> str:
        trials = self._search.study.trials
        states = Counter(trial.state for trial in trials if not trial.unfinished)
        parts = [f"{states.total()} of {self._search.target} trials done"]
        if trials and (best := (leader := ranked(trials)[0]).best):
            parts.append(f"best F1 {best.dev['f1']:.2f} (trial {leader.number})")
        if 0 < (left := min(seconds_to_go(self._search, self._slots), self._budget.seconds_left)) < math.inf:
            parts.append(f"about {duration(left)} left")
        return ", ".join(parts)

    def tick(self) -> None:
        if notices.is_terminal and time.monotonic() - self._drawn > 0.5:
            study, self._drawn = self._search.study, time.monotonic()
            shown = [t for place, t in enumerate(ranked(study.trials)) if place < _BEST_SHOWN or t.state == "running"]
            self._live.update(Group(trial_table(study.header, shown, self.epochs_now), self._status()), refresh=True)

    def ended(self, trial: Trial) -> None:
        self.epochs_now.pop(trial.number, None)
        params = " ".join(f"{name}={brief(value)}" for name, value in trial.params.items())
        if trial.state not in ("complete", "stopped"):
            say(f"Trial {trial.number} ({params}) {trial.state}: {trial.reason}")
        elif trial.best and not notices.is_terminal:
            outcome = f"{trial.state} at epoch {trial.epochs:.3g} with F1 {trial.best.dev['f1']:.2f}"
            say(f"Trial {trial.number} ({params}) {outcome}. {self._status()}.")
