"""Runs of which there is only one: the untouched reader's, and the winner's refit."""

from squadtune.data.splits import Split
from squadtune.search.records import REFIT, UNTOUCHED, Record, SweepSpec, Trial
from squadtune.search.schedulers.base import Resume, Scheduler, Start, TimeLeft, WorkToGo


class SingleRunScheduler(Scheduler):
    def __init__(self, start: Start) -> None:
        self._start = start

    def owns(self, trial: Trial) -> bool:
        start = self._start
        wanted = start.confirms, start.split, start.stop_at
        return (trial.confirms, trial.split, trial.stop_at) == wanted and trial.settings == start.settings

    def run_in(self, record: Record) -> Trial | None:
        return next(filter(self.owns, record.trials), None)

    def next_work(self, record: Record, time_left: TimeLeft) -> Start | Resume | None:
        run = self.run_in(record)
        if run is None:
            return self._start
        return Resume(run.number) if run.state == "interrupted" else None

    def count_ready(self, record: Record, time_left: TimeLeft) -> int:
        return self.next_work(record, time_left) is not None

    def work_to_go(self, record: Record) -> WorkToGo:
        left = self.count_left(record)
        return WorkToGo(left * (self._start.stop_at or 0), rung_evaluations=left)


def untouched_schedulers(spec: SweepSpec) -> list[Scheduler]:
    """One that scores the encoder with no training, if it already answers questions."""
    return [SingleRunScheduler(Start({}, spec.baseline, UNTOUCHED, stop_at=0.0))] if spec.starts_trained else []


def refit_scheduler(winner: Trial) -> SingleRunScheduler:
    split = Split(is_refit=True)
    return SingleRunScheduler(Start(winner.params, winner.settings, REFIT, split=split, stop_at=winner.best_fraction))
