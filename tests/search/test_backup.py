"""A sweep's copy in storage, with a folder as the storage."""

import random

import pytest
from search.studies import header, point, run_all, run_one

from squadtune.errors import UserError
from squadtune.search.backup import copy_study, restore_study, start_backing_up
from squadtune.search.search import Budget, Search
from squadtune.search.study import Study
from squadtune.storage import Store


@pytest.fixture
def backed_up(tmp_path):
    study, remote = Study.create(tmp_path / "head" / "test", header()), Store.at(tmp_path / "storage")
    start_backing_up(study, remote)
    return study, remote


def restored(remote, folder):
    assert restore_study(remote, folder / "test", to_drive=False)
    return Study.open(folder, "test")


@pytest.mark.parametrize("seed", range(2))
def test_the_storage_gives_back_the_study_at_any_moment(seed, backed_up, tmp_path):
    (study, remote), rng = backed_up, random.Random(seed)
    search = Search(study, Budget(99))
    for step in range(1, 25):
        running = [trial.number for trial in study.trials if trial.state == "running"]
        match rng.choice(["start", "launch", "clock", *["report", "report", "lose", "fail"] * bool(running)]):
            case "start":
                search.start_next()
            case "launch":
                start_backing_up(study, remote)
            case "clock":
                study.save_progress(seconds=step)
            case "report":
                search.record(rng.choice(running), point(step, rng.random(), rung=0), last=rng.random() < 0.3)
            case "lose":
                search.lose_worker(rng.choice(running))
            case "fail":
                search.end(rng.choice(running), "failed", "ValueError")
        assert [t.curve for t in restored(remote, tmp_path / "laptop").trials] == [t.curve for t in study.trials]
        copy = restored(remote, tmp_path / f"new head {step}")
        assert (copy.trials, copy.searched, copy.progress) == (study.trials, study.searched, study.progress)


def test_a_change_sends_no_more_late_in_a_sweep_than_early(backed_up, monkeypatch):
    (study, _), sent, write = backed_up, [], Store.write
    monkeypatch.setattr(Store, "write", lambda *call: (sent.append(len(call[2])), write(*call)))
    run_all(study, 40)
    assert max(sent[-10:]) < 1.2 * max(sent[:10]) < 5000


def test_copies_that_have_gone_different_ways_are_refused(backed_up, tmp_path):
    study, remote = backed_up
    run_all(study, 2)
    copy_study(study, remote)
    other = Search(restored(remote, tmp_path / "laptop"), Budget(9))
    other.record(other.start_next().number, point(1, 99), last=True)
    run_one(Search(study, Budget(9)))
    with pytest.raises(UserError, match="each hold work"):
        restored(remote, tmp_path / "laptop")
