"""`list`, `add`, `stop`, `finish` and `export --trial`, and what a sweep says about its bill."""

import getpass
import itertools
import json
import re
import shutil
from pathlib import Path

import pytest
from search.studies import driver_of, point, spec, start, tell
from support import command_json, refusal
from sweep.in_process import SMALL, launch
from sweep.launching import NAME, TINY, Launch, check_mirror, trials_of, wait_for

from squadtune import ASHA, Sweep, choice, cli, load, loguniform
from squadtune.errors import UserError
from squadtune.search.requests import send_request
from squadtune.search.study import Study
from squadtune.sweep import plan
from squadtune.sweep.executors.base import ClusterSize
from squadtune.sweep.options import RunOptions

SPACE = {"lr": loguniform(1e-4, 1e-1), "characters": choice(False, True)}
SWEEP = Sweep("s", space=SPACE, scheduler=ASHA(rungs=[0.4]))
RUN = "--name=s", "--trials=3", "--price=3600"


@pytest.fixture(scope="module")
def finished_once(tmp_path_factory):
    results = tmp_path_factory.mktemp("steered") / "results"
    assert launch(SWEEP, *RUN, "--results", results)
    return results


@pytest.fixture
def finished(finished_once, tmp_path, monkeypatch):
    shutil.copytree(finished_once, tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def a_stopped_trial(folder):
    return next(trial for trial in trials_of(folder, "s") if trial.state == "stopped")


def test_requests_between_launches_are_met_once_wherever_the_next_is_killed(finished, capsys):
    stopped = a_stopped_trial(finished)
    cli.main(["add", "s", "--like", "0", "lr=0.2", "characters=true"])
    cli.main(["finish", "s", str(stopped.number)])
    assert "will take it in when you run its command again" in capsys.readouterr().out
    assert len(command_json(capsys, "list")[0]["waiting"]) == 2

    for kill in itertools.count(1):
        if launch(SWEEP, *RUN, killed_when=lambda name, count, kill=kill: count == kill):
            break
    *old, added = trials_of(finished, "s")
    assert len(old) == 3 and added.params == {"lr": 0.2, "characters": True}
    assert added.asked_by.startswith(f"add: {getpass.getuser()}@")
    again = old[stopped.number]
    assert again.state == "complete" and again.curve[: len(stopped.curve)] == stopped.curve
    assert [request.action for request in again.requests] == ["finish"]
    capsys.readouterr()
    (row,) = command_json(capsys, "list")
    assert (row["name"], row["state"], row["trials"], row["waiting"]) == ("s", "finished", 4, [])


def test_any_kept_trial_is_exported_and_does_not_pass_for_the_winner(finished, capsys):
    winner = command_json(capsys, "list")[0]["winner"]
    other = next(trial for trial in trials_of(finished, "s") if trial.number != winner)
    exported = command_json(capsys, "export", "s", "other", "--trial", other.number)
    assert exported["trials"] == [other.number] and exported["f1"] == other.best.dev["f1"]
    assert load("other").settings == other.settings
    assert "not the sweep's winner" in Path("other/README.md").read_text()
    shutil.rmtree(f"results/s/trials/{other.number}")
    assert "are not kept here. Those of" in refusal(capsys, cli.main, "export", "s", "x", "--trial", other.number)


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("add s", "KEY=VALUE"),
        ("add s hidden=3", "the same in every trial"),
        ("add s lrr=3", "Did you mean 'lr'"),
        ("add s lr=fast", "not allowed"),
        ("add s --like 0", "these very settings"),
        ("add s --like 9", "Its trials are 0 to 2"),
        ("stop s 0", "already complete"),
        ("stop s", "already finished"),
        ("finish s 0", "already complete"),
        ("finish t 0", "Unknown sweep"),
        ("export s x --trial 0 --top 2", "Leave out one"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused_at_once(command, says, finished, capsys):
    assert says in refusal(capsys, cli.main, *command.split())
    assert not Study.open(Path("results"), "s").waiting_requests()


def test_a_trial_that_is_stopped_and_finished_at_once_is_never_on_two_workers(tmp_path):
    study = Study.create(tmp_path, spec())
    driver = driver_of(study, 1)
    start(driver)
    send_request(tmp_path, action="stop", trial=0)
    send_request(tmp_path, action="finish", trial=0)
    driver.follow_requests()
    assert study.trials[0].state == "stopped" and start(driver) is None
    tell(driver, 0, point(1, 50))
    driver.follow_requests()
    assert start(driver).number == 0 and not study.progress.requests


def test_a_stop_outlives_a_kill_and_ends_one_launch_only(finished, capsys):
    assert not launch(SWEEP, *RUN, "--trials=6", killed_when=lambda name, count: count == 25)
    cli.main(["stop", "s"])
    before = len(trials_of(finished, "s"))
    assert launch(SWEEP, *RUN, "--trials=6", "--refit")
    assert "stopped the sweep" in capsys.readouterr().err and len(trials_of(finished, "s")) == before < 6
    assert command_json(capsys, "list")[0]["state"] == "stopped"
    assert launch(SWEEP, *RUN, "--trials=6")
    capsys.readouterr()
    (row,) = command_json(capsys, "list")
    assert (row["state"], row["trials"]) == ("finished", 6) and Path("results/s/refit").is_dir()


def test_a_damaged_sweep_does_not_hide_the_others(finished, capsys):
    Path("results/broken").mkdir()
    Path("results/broken/study.db").write_text("not a database")
    assert [row["state"] for row in command_json(capsys, "list")] == ["unreadable", "finished"]


def test_cost_ends_a_sweep_with_a_model_and_counts_over_launches(finished, capsys):
    spent = Study.open(Path("results"), "s").progress.dollars
    assert spent > 0
    assert launch(SWEEP, "--name=s", "--trials=9999", f"--cost={spent + 1}")
    printed = capsys.readouterr()
    assert "Raise --cost to go on" in printed.err and re.search(r"Spent: \$\d.*at \$3600 an hour", printed.out)
    assert Study.open(Path("results"), "s").progress.dollars >= spent + 1
    for storage in ([], ["--storage=shared"]):
        assert "needs what a worker costs" in refusal(capsys, lambda flags: launch(SWEEP, *flags), "--cost=5", *storage)
    assert [path.parent.name for path in Path().rglob("study.db")] == ["s"]


def test_the_plan_gives_steps_time_money_and_disk_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    SWEEP.main([*SMALL, "--plan", "--price=3600", "--trials=4"])
    printed = capsys.readouterr().out
    assert "Steps: 3 in a full trial" in printed and "Disk: about" in printed and "this machine's CPU" in printed
    seconds = int(re.search(r"Time: about (\d+)s to go, with 1 worker", printed)[1])
    assert float(re.search(r"Cost: about \$([\d.]+)", printed)[1]) == pytest.approx(seconds, abs=0.51)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("size", "flags", "device"),
    [
        (ClusterSize(4, 16), {}, "cuda"),
        (ClusterSize(0, 0), {"device": "cuda"}, "cuda"),
        (ClusterSize(0, 8), {"data": "demo"}, "cpu"),
        (ClusterSize(0, 0), {}, None),
        (ClusterSize(0, 8), {}, None),
        (ClusterSize(4, 16), {"device": "cpu"}, None),
    ],
)
def test_a_cluster_never_runs_the_demo_unasked(size, flags, device):
    options = RunOptions(address="auto", **flags)
    if device:
        assert plan._choose_device(options, size) == device
    else:
        with pytest.raises(UserError, match="--device cuda"):
            plan._choose_device(options, size)


def test_a_running_sweep_is_steered_from_another_process(tmp_path, capsys):
    results = "--results", tmp_path / "results"
    endless = *TINY, "--set", "epochs=100000", "--set", "eval_every=1", "--parallel", "1"
    with Launch(tmp_path, *endless) as running:
        wait_for(lambda: (trials := trials_of(tmp_path)) and trials[0].curve)
        assert command_json(capsys, "list", *results)[0]["state"] == "running"
        assert command_json(capsys, "export", NAME, tmp_path / "early", "--trial", 0, *results)["trials"] == [0]
        command_json(capsys, "add", NAME, "lr=0.003", *results)
        command_json(capsys, "stop", NAME, 0, *results)
        wait_for(lambda: (trials := trials_of(tmp_path))[1:] and trials[1].curve)
        command_json(capsys, "stop", NAME, *results)
        printed, errors = running.finish()
    first, added = trials_of(tmp_path)
    assert (first.state, added.state, added.params["lr"]) == ("stopped", "interrupted", 0.003)
    assert first.reason.startswith(f"{getpass.getuser()}@") and "stopped the sweep" in added.reason
    assert "Best settings" in printed and "cloud node" not in errors
    assert json.loads((tmp_path / "results" / NAME / "model" / "squadtune.json").read_text())
    check_mirror(tmp_path)
