"""The driver does what any scheduler says."""

from search.studies import point, spec, start, tell

from squadtune.search.budget import Budget
from squadtune.search.schedulers.base import Decision, Resume, Scheduler, Start
from squadtune.search.study import Study
from squadtune.settings import Settings
from squadtune.sweep.driver import Driver


class Scripted(Scheduler):
    """Its one trial pauses at step 1 and stops at step 2, and goes on after both."""

    def owns(self, trial):
        return True

    def next_work(self, record, time_left):
        return Resume(0) if record.trials else Start({"lr": 1e-3}, Settings())

    def count_ready(self, record, time_left):
        return not any(trial.state in ("running", "complete") for trial in record.trials)

    def on_result(self, record, trial, time_left):
        return Decision("pause" if trial.curve[-1].step == 1 else "stop")


def test_a_trial_goes_on_after_a_pause_and_after_a_stop_with_any_driver(tmp_path):
    Study.create(tmp_path, spec())
    states = []
    for step in (1, 2, 3):
        study = Study(tmp_path / "study.db")
        driver = Driver(study, [Scripted()], Budget(study))
        driver.requeue()
        assert len(start(driver).curve) == step - 1
        tell(driver, 0, point(step, 50), last=step == 3)
        (trial,) = Study(tmp_path / "study.db").trials
        states.append((trial.state, trial.ended is None))
    assert states == [("paused", True), ("stopped", False), ("complete", False)] and driver.is_done()
