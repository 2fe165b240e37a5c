"""Confirming: the baseline and a search's best settings, each on fresh seeds or on folds."""

from squadtune.search.arms import Arm, confirming_arms, confirming_runs
from squadtune.search.records import UNTOUCHED, Record, Trial
from squadtune.search.schedulers.base import Resume, Scheduler, Start, TimeLeft


def _wanted_arms(record: Record) -> list[Arm]:
    return [arm for arm in confirming_arms(record) if arm.wanted]


def _work_of(arms: list[Arm]) -> list[Start | Resume]:
    work: list[Start | Resume] = [Resume(run.number) for arm in arms for run in arm.runs if run.state == "interrupted"]
    return work + [start for arm in arms for start in arm.missing]


class ConfirmingScheduler(Scheduler):
    def owns(self, trial: Trial) -> bool:
        return trial.confirms is not None

    def _ready(self, record: Record) -> list[Start | Resume]:
        if not any(trial.state == "complete" for trial in record.searched):
            return []
        arms = _wanted_arms(record)
        if any(trial.state == "running" for trial in record.searched):
            return _work_of(arms[:1])  # The best are not known yet, but the baseline can use the idle workers.
        return _work_of(arms)

    def next_work(self, record: Record, time_left: TimeLeft) -> Start | Resume | None:
        return next(iter(self._ready(record)), None)

    def count_ready(self, record: Record, time_left: TimeLeft) -> int:
        return len(self._ready(record))

    def count_left(self, record: Record) -> int:
        arms = _wanted_arms(record)
        if not record.searched or any(trial.unfinished for trial in record.searched):  # The best are not known yet.
            begun = sum(run.state != "interrupted" for arm in arms if arm.label != UNTOUCHED for run in arm.runs)
            return self.count_planned(record) - begun
        return len(_work_of(arms))

    def count_planned(self, record: Record) -> int:
        return confirming_runs(record.spec, record.progress.confirm)
