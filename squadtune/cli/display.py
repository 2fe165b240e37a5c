"""What running trials show: a live table or bar on a terminal, and plain lines in a log or a notebook."""

import math
import shlex
import time
from pathlib import Path

from rich.console import Group
from rich.live import Live

from squadtune.cli.terminal import notices, progress_bar, results, say, table
from squadtune.cli.views import leaderboard_view
from squadtune.errors import redact
from squadtune.report.leaderboard import trial_cells
from squadtune.search.budget import describe_spending, format_dollars, format_duration
from squadtune.search.conclusion import Conclusion
from squadtune.search.records import UNTOUCHED, Trial, ranked
from squadtune.search.sweep_files import SweepFiles
from squadtune.settings import format_params
from squadtune.sweep.driver import Driver
from squadtune.sweep.messages import WorkerReport
from squadtune.sweep.observer import Observer
from squadtune.sweep.options import RunOptions

_BEST_SHOWN = 8
_SECONDS_BETWEEN_DRAWS = 0.5


class SweepDisplay(Observer):
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._is_showing = False
        self._has_run = False
        self._epochs_now: dict[int, float] = {}
        self._live = Live(console=notices, transient=True, auto_refresh=False, redirect_stdout=False)
        self._drawn = 0.0

    def on_trials_begin(self, driver: Driver) -> None:
        self._driver = driver
        self._is_showing = True
        if not self._has_run and any(not trial.unfinished for trial in driver.record.searched):
            say(f"Continuing: {self._count_done()}.")
        self._has_run = True
        if notices.is_terminal:
            self._live.start()

    def on_trials_end(self) -> None:
        self._is_showing = False
        self._live.stop()

    def _count_done(self) -> str:
        record = self._driver.record
        done = sum(not trial.unfinished for trial in record.searched)
        running = sum(trial.state == "running" for trial in record.searched)
        return f"{done} of {done + running + self._driver.count_unstarted()} trials done"

    def _status(self) -> str:
        driver = self._driver
        parts = [self._count_done()]
        leader = next(iter(ranked(driver.record.searched)), None)
        if leader and leader.best:
            parts.append(f"best {driver.record.spec.objective.label} {leader.score:.2f} (trial {leader.number})")
        if driver.record.progress.price:
            parts.append(f"{format_dollars(driver.record.progress.dollars)} spent")
        left = min(driver.seconds_to_go(), driver.seconds_left)
        if 0 < left < math.inf:
            parts.append(f"about {format_duration(left)} left")
        return ", ".join(parts)

    def on_report(self, trial: Trial, report: WorkerReport) -> None:
        self._epochs_now[trial.number] = report.epoch

    def on_tick(self) -> None:
        now = time.monotonic()
        if notices.is_terminal and now - self._drawn > _SECONDS_BETWEEN_DRAWS:
            self._drawn = now
            record = self._driver.record
            best = ranked(record.searched)[:_BEST_SHOWN]
            shown = best + [trial for trial in record.trials if trial.state == "running" and trial not in best]
            cells = trial_cells(record.spec, shown, self._epochs_now)
            self._live.update(Group(table(*cells), self._status()), refresh=True)

    def on_trial_ended(self, trial: Trial) -> None:
        if not self._is_showing:
            return
        self._epochs_now.pop(trial.number, None)
        if trial.confirms:
            name = f"{trial.run_name[0].upper()}{trial.run_name[1:]}:"
        else:
            name = f"Trial {trial.number} ({format_params(trial.params)})"
        if trial.state not in ("complete", "stopped", "paused") or trial.best is None:
            say(f"{name} {trial.state}: {trial.reason}")
        elif trial.split.is_refit:
            say(f"{name} complete at epoch {trial.epochs:.3g}.")
        elif not notices.is_terminal:
            score = f"{self._driver.record.spec.objective.label} {trial.score:.2f}"
            say(f"{name} {trial.state} at epoch {trial.epochs:.3g} with {score}. {self._status()}.")

    def on_concluded(self, files: SweepFiles, conclusion: Conclusion) -> None:
        assert conclusion.winner
        options = self._options
        elsewhere = [] if options.results == Path("results") else ["--results", str(options.results)]
        ui_command = shlex.join(["squadtune", "ui", files.study.folder.name, *elsewhere])
        results.print(leaderboard_view(files.study, conclusion))
        print("\nBest settings:", format_params(conclusion.winner.params) or "no training")
        is_untouched = conclusion.winner.confirms == UNTOUCHED
        print(f"Model: {files.model} ({UNTOUCHED if is_untouched else f'trial {conclusion.winner.number}'})")
        progress = files.study.progress
        if progress.refit and not progress.stopped_by:
            about = (
                "the same, since no training won" if is_untouched else "trained on the dev questions too, so unscored"
            )
            print(f"Refit: {files.refit} ({about})")
        if spent := describe_spending(progress):
            print(f"Spent: {spent}")
        print(f"Report: {files.report}")
        print("MLflow:", redact(options.tracking_uri) if options.tracking_uri else ui_command, flush=True)


class TrainingDisplay(Observer):
    """For the one trial of `squadtune train`."""

    def on_trials_begin(self, driver: Driver) -> None:
        self._epochs = driver.record.spec.preset.epochs
        if driver.record.trials:
            say("Continuing from the last checkpoint.")
        self._bar = progress_bar()
        self._task = self._bar.add_task("Training", total=self._epochs)
        self._bar.start()

    def on_trials_end(self) -> None:
        self._bar.stop()

    def on_report(self, trial: Trial, report: WorkerReport) -> None:
        self._bar.update(
            self._task, completed=report.epoch, description=f"Epoch {report.epoch:.2f} of {self._epochs:g}"
        )
        if point := report.point:
            scores = "dev loss {loss:.3f}, F1 {f1:.2f}, EM {exact:.2f}".format_map(point.dev)
            say(f"Epoch {point.epoch:.3g}: train loss {point.train_loss:.3f}, {scores}")
