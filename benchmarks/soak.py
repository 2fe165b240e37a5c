"""A demo sweep of 30 trials or more, through random kills, steering, pauses, and outages of MLflow and of S3.

It needs the `test` extra. Usage: python benchmarks/soak.py [SEED]
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from sweep.flaky_s3 import flaky_s3
from sweep.launching import NAME, Launch, check_mirror, free_port, mlflow_runs, mlflow_server, trials_of, wait_for

TRIALS = 30
KILLS = 24
OUTAGE = range(8, 14)
STORAGE_OUTAGE_AFTER = 16
STORAGE_OUTAGE_SECONDS = 75  # Longer than the lease.
SIGNALS = {"kill -9": signal.SIGKILL, "SIGTERM": signal.SIGTERM, "Ctrl-C": signal.SIGINT}


def check_nothing_was_lost_or_repeated(before, now):
    assert len(now) >= len(before)
    for old, new in zip(before, now, strict=False):
        assert new.params == old.params and new.curve[: len(old.curve)] == old.curve
        was_reopened = new.must_finish and new.requests != old.requests
        assert old.unfinished or was_reopened or new == old, f"trial {old.number} ran again"


def steer(folder, rng):
    """Sends a request that suits the moment. Returns it, unless the sweep has moved on and refused it."""
    trials = trials_of(folder)
    commands = [["add", NAME, f"lr={rng.uniform(1e-3, 9e-3):.6f}"]]
    commands += [["stop", NAME, trial.number] for trial in trials[1:] if trial.unfinished][:1]
    commands += [["finish", NAME, trial.number] for trial in trials if trial.state in ("paused", "stopped")][-1:]
    command = [sys.executable, "-m", "squadtune", *map(str, rng.choice(commands)), "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 2), done.stderr
    return None if done.returncode else json.loads(done.stdout)


def check_requests_were_met(requests, trials):
    on_record = Counter(request.id for trial in trials for request in trial.requests)
    for request in requests:
        # A trial may have ended by itself before the driver read the request.
        came_too_late = request["action"] != "add" and not trials[request["trial"]].unfinished
        assert on_record[request["id"]] == 1 or (came_too_late and not on_record[request["id"]]), request
    assert all(trial.state == "complete" for trial in trials if trial.must_finish)


def wait_for_training(launch, folder):
    def evaluations():
        time.sleep(0.5)
        return sum(len(trial.curve) for trial in trials_of(folder))

    before = evaluations()
    wait_for(lambda: launch.process.poll() is not None or evaluations() > before)
    assert launch.process.poll() is None, launch.err.read_text()


def ride_out_the_storage(s3, launch, folder):
    wait_for_training(launch, folder)
    s3.is_down = True
    time.sleep(STORAGE_OUTAGE_SECONDS)
    s3.is_down = False
    wait_for_training(launch, folder)
    print(f"S3 refused {s3.refusals} requests in {STORAGE_OUTAGE_SECONDS} s, and the sweep went on", flush=True)


def soak(folder, rng):
    port = free_port()
    kills = Counter()
    seen = []
    requests = []
    paused = set()
    uri = f"http://127.0.0.1:{port}"
    with ExitStack() as launches, ExitStack() as server, flaky_s3() as s3:

        def start(trials=10_000):  # Until the last kill, more than any machine gets through.
            flags = "--data", "demo", "--trials", trials, "--tracking-uri", uri, "--storage", s3.uri
            return launches.enter_context(Launch(folder, *flags))

        serving = False
        launch = None
        while kills.total() < KILLS:
            if serving == (kills.total() in OUTAGE):
                server.close() if serving else server.enter_context(mlflow_server(folder, port))
                serving = not serving
                print("MLflow is", "up" if serving else "down", flush=True)
            launch = launch or start()
            if rng.random() < 0.8:  # The other kills may come while it starts, however slow the machine.
                wait_for_training(launch, folder)
            time.sleep(rng.uniform(1, 10))
            if kills.total() == STORAGE_OUTAGE_AFTER:
                ride_out_the_storage(s3, launch, folder)
            if seen and rng.random() < 0.6:
                requests += filter(None, [steer(folder, rng)])
            assert launch.process.poll() is None, f"ended after {kills.total()} kills: {launch.err.read_text()}"
            if (workers := launch.workers()) and rng.random() < 0.6:
                rng.choice(workers).kill()
                fault = "worker"
            else:
                fault = rng.choice([*SIGNALS, "kill -9"])
                began = time.monotonic()
                (os.killpg if fault == "Ctrl-C" else os.kill)(launch.process.pid, SIGNALS[fault])
                status = launch.process.wait()
                assert status == (-9 if fault == "kill -9" else 130), launch.err.read_text()
                assert "Traceback" not in launch.err.read_text(), launch.err.read_text()
                print(f"  stopped in {time.monotonic() - began:.1f} s")
                launch = None
            kills[fault] += 1
            check_nothing_was_lost_or_repeated(seen, seen := trials_of(folder))
            paused |= {trial.number for trial in seen if trial.state == "paused"}
            if seen and launch is None and rng.random() < 0.3:
                requests += filter(None, [steer(folder, rng)])
            print(f"{kills.total()}: {fault}, with {sum(not t.unfinished for t in seen)} trials done", flush=True)
        if launch:
            launch.process.terminate()
            launch.finish(130)
        wanted = max(TRIALS, sum(trial.queue_id is None for trial in trials_of(folder)))
        start(wanted).finish()
        wanted += sum(request["action"] == "add" for request in requests)
        check_nothing_was_lost_or_repeated(seen, trials := trials_of(folder))
        check_requests_were_met(requests, trials)
        check_mirror(folder, uri=uri)
        children = mlflow_runs(folder, uri=uri)[2]
    assert len(trials) == len(children) == wanted and {trial.state for trial in trials} <= {"complete", "stopped"}
    print(f"{len(trials)} trials and {len(children)} child runs, none lost or repeated, after {dict(kills)}")
    assert paused
    print(f"{len(paused)} trials were seen paused. Requests: {dict(Counter(each['action'] for each in requests))}")


if __name__ == "__main__":
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with tempfile.TemporaryDirectory() as scratch:
        soak(Path(scratch), random.Random(int(sys.argv[1]) if sys.argv[1:] else 1))
