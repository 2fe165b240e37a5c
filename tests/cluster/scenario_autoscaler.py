"""A head with no GPU and no worker, under Ray's fake multi-node autoscaler."""

import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

HERE = Path.cwd()
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_TOKEN=secrets.token_hex(32))
(HERE / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")

import ray  # noqa: E402
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID  # noqa: E402
from sweep.launching import TINY, Launch, trials_of, wait_for  # noqa: E402

from squadtune.search.study import Study  # noqa: E402

SWEEP = """
from pretend_gpu import Builder
from squadtune import Sweep, loguniform
Sweep("scaling", space={"lr": loguniform(1e-4, 1e-2)}, model=Builder()).main()
"""
(HERE / "mine").mkdir()
(script := HERE / "mine" / "scaling.py").write_text(SWEEP)
shutil.copy(Path(__file__).with_name("pretend_gpu.py"), HERE / "mine")
ON_THE_HEAD = {"RAY_ADDRESS": "auto", "SQUADTUNE_DEVICE": "", "SQUADTUNE_PRICE": "1"}

FAKE_PROVIDER = "cluster.stingy_provider.StingyProvider"
COMMANDS = "initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"
config = {f"{name}_commands": [] for name in COMMANDS} | {
    "file_mounts": {},
    "cluster_synced_files": [],
    "upscaling_speed": 1,
    "docker": {},
    "cluster_name": "fake",
    "max_workers": 1,
    "idle_timeout_minutes": 0.05,
    "provider": {"type": "external", "module": FAKE_PROVIDER, "use_node_id_as_ip": True, "disable_node_updaters": True},
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 2, "GPU": 2}, "node_config": {}, "min_workers": 0, "max_workers": 1},
    },
    "auth": {},
}
config["provider"] |= {"disable_launch_config_check": True, "launch_multiple": True, "head_node_id": FAKE_HEAD_NODE_ID}
(HERE / "fake.json").write_text(json.dumps(config))
faking = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_enable_autoscaler_v2": "1"}
faking |= dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), FAKE_HEAD_NODE_ID)
head = ["ray", "start", "--head", "--num-cpus=0", "--include-dashboard=false", f"--autoscaling-config={HERE}/fake.json"]
subprocess.run(head, env=os.environ | faking, check=True)
ray.init("auto")


def gpus_up():
    return ray.cluster_resources().get("GPU", 0)


_, errors = Launch(HERE, "--plan", script=script, HF_HUB_OFFLINE="1", **ON_THE_HEAD).finish(2)
assert "Data: SQuAD 1.1" in errors and "--train" in errors and not gpus_up()

with Launch(HERE, *TINY, "--trials", "200", script=script, **ON_THE_HEAD) as launch:
    wait_for(lambda: "All G and VT Spot Instance Requests" in launch.err.read_text())
    assert Study.open(HERE / "results", "scaling-demo").progress.seconds < 0.1
    (HERE / "quota").touch()
    wait_for(gpus_up)
    wait_for(lambda: sum(not trial.unfinished for trial in trials_of(HERE, "scaling-demo")) > 5)
    wait_for(lambda: sum(trial.state == "running" for trial in trials_of(HERE, "scaling-demo")) == 2)
    assert "with 1 GPU each" in launch.err.read_text()
    wait_for(lambda: Study.open(HERE / "results", "scaling-demo").progress.workers == 2)
    assert Study.open(HERE / "results", "scaling-demo").progress.dollars > 0
    launch.process.kill()
    launch.finish(-9)
trials = trials_of(HERE, "scaling-demo")
# Fifty trials were asked of the autoscaler, but none was proposed before it had a GPU.
assert sum(trial.unfinished for trial in trials) <= 2
assert {trial.state for trial in trials} <= {"complete", "stopped", "interrupted"}
wait_for(lambda: not gpus_up())
