"""What a running sweep shows: a live table on a terminal, and a line for each finished trial in a log."""

import math
import time

from rich.console import Group
from rich.live import Live

from squadtune.report.leaderboard import trial_table
from squadtune.search.records import Trial, ranked
from squadtune.search.search import Search
from squadtune.terminal import describe, duration, notices, say

_BEST_SHOWN = 8
_SECONDS_BEFORE_SAYING_WE_WAIT = 30


class Display:
    def __init__(self, search: Search) -> None:
        self._search, self._workers = search, 1
        self.epochs_now: dict[int, float] = {}
        self._live = Live(console=notices, transient=True, auto_refresh=False, redirect_stdout=False)
        self._drawn, self._busy = 0.0, time.monotonic()

    def __enter__(self) -> "Display":
        if notices.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def _status(self) -> str:
        search, trials = self._search, self._search.study.searched
        parts = [f"{sum(not trial.unfinished for trial in trials)} of {search.target} trials done"]
        if trials and (best := (leader := ranked(trials)[0]).best):
            parts.append(f"best F1 {best.dev['f1']:.2f} (trial {leader.number})")
        if 0 < (left := min(search.seconds_to_go(self._workers), search.seconds_left)) < math.inf:
            parts.append(f"about {duration(left)} left")
        return ", ".join(parts)

    def tick(self, workers: int) -> None:
        now = time.monotonic()
        if workers:
            self._workers, self._busy = max(workers, self._workers), now
        elif now - self._busy > _SECONDS_BEFORE_SAYING_WE_WAIT:
            say("Waiting for a worker. A cloud node takes some minutes to start; `ray status` shows how it is going.")
            self._busy = math.inf
        if notices.is_terminal and now - self._drawn > 0.5:
            study, self._drawn = self._search.study, now
            best = ranked(study.searched)[:_BEST_SHOWN]
            shown = best + [trial for trial in study.trials if trial.state == "running" and trial not in best]
            self._live.update(Group(trial_table(study.header, shown, self.epochs_now), self._status()), refresh=True)

    def ended(self, trial: Trial) -> None:
        self.epochs_now.pop(trial.number, None)
        params = describe(trial.params)
        name = (
            f"Confirming {trial.confirms}, seed {trial.settings.seed}:"
            if trial.confirms
            else f"Trial {trial.number} ({params})"
        )
        if trial.state not in ("complete", "stopped"):
            say(f"{name} {trial.state}: {trial.reason}")
        elif trial.best and not notices.is_terminal:
            outcome = f"{trial.state} at epoch {trial.epochs:.3g} with F1 {trial.best.dev['f1']:.2f}"
            say(f"{name} {outcome}. {self._status()}.")
