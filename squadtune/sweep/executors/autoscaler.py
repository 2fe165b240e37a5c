"""What the Tune host can learn from a cluster's autoscaler. Ray has no public interface for any of it."""

import heapq
import re
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml
from ray.autoscaler.v2.sdk import get_cluster_status

from squadtune.errors import redact
from squadtune.sweep.executors.base import ClusterSize
from squadtune.sweep.executors.tune_protocol import Scaling

_SECONDS_BETWEEN_LOOKS = 3.0
_SECONDS_A_FAILURE_IS_NEWS = 120
_LOG_BYTES_READ = 1 << 17


def _logs() -> Path:
    return Path(ray._private.worker.global_worker.node.get_logs_dir_path())


def _autoscaling_config() -> dict[str, Any]:
    """That of this cluster's autoscaler, if it runs on this machine."""
    for process in psutil.process_iter(["cmdline"]):
        flags = dict(word.partition("=")[::2] for word in process.info["cmdline"] or ())
        if flags.get("--logs-dir") == str(_logs()) and flags.get("--autoscaling-config"):
            return yaml.safe_load(Path(flags["--autoscaling-config"]).expanduser().read_bytes())
    return {}


def _most_to_come(config: dict[str, Any], resource: str) -> float:
    most_workers = config.get("max_workers", 0)
    amounts = []
    for name, node_type in config.get("available_node_types", {}).items():
        count = 0 if name == config["head_node_type"] else node_type.get("max_workers", most_workers)
        amounts += [node_type.get("resources", {}).get(resource, 0)] * min(count, most_workers)
    return sum(heapq.nlargest(most_workers, amounts))


def measure_cluster() -> ClusterSize:
    now = ray.cluster_resources()
    config = _autoscaling_config()
    return ClusterSize(*(max(now.get(name, 0), _most_to_come(config, name)) for name in ("GPU", "CPU")))


def _clouds_words(node_type: str) -> str:
    """The autoscaler's status says only that a launch failed. The cause is in its log, on the head."""
    log = _logs() / "monitor.log"
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _LOG_BYTES_READ, 0))
        tail = file.read().decode(errors="replace")
    causes = re.findall(rf"-- Failed to launch \d+ nodes of type {re.escape(node_type)}: (.+)", tail)
    return causes[-1] if causes else ""


def _look() -> Scaling:
    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    recent = time.time() - _SECONDS_A_FAILURE_IS_NEWS
    failed = {launch.ray_node_type_name for launch in status.failed_launches if launch.failed_ts_s > recent}
    causes = (f"{name}: {_clouds_words(name) or '`ray status` has more'}" for name in sorted(failed))
    return Scaling(len(status.pending_nodes), redact("; ".join(causes)))


class AutoscalerWatch:
    """It looks from a thread of its own, since a busy head can take seconds to answer."""

    def __init__(self) -> None:
        self.scaling: Scaling | None = None
        threading.Thread(target=self._keep_looking, daemon=True).start()

    def _keep_looking(self) -> None:
        while True:
            with suppress(ray.exceptions.RayError):
                self.scaling = _look()
            time.sleep(_SECONDS_BETWEEN_LOOKS)
