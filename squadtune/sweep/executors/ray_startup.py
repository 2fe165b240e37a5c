"""Joining a Ray cluster, or starting Ray here so that it listens on loopback only and contacts nobody.

These change the process for good, so only one of our own may call them.
"""

import logging
import os
import secrets
from pathlib import Path

from squadtune.devices.garbage import collect_rarely
from squadtune.errors import UserError, first_line

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Otherwise `uv run` uploads the working folder and reinstalls in it.
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_DEDUP_LOGS": "0",
    "RAY_SCHEDULER_EVENTS": "0",  # They would go to standard output.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_RESULT_BUFFER_LENGTH": "1",
}
_LOCAL_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray to 127.0.0.1.
    "RAY_worker_niceness": "0",  # At Ray's own 15, any other busy program would starve the trials.
    "RAY_enable_worker_prestart": "0",  # Tune would use none of those workers.
    "RAY_prestart_worker_first_driver": "0",
}


def configure(scratch: Path, *, local: bool) -> None:
    """Call this before importing Ray, which reads several of these only then."""
    os.environ.update(_ENVIRONMENT)
    if local:
        os.environ.update(_LOCAL_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32), RAY_TMPDIR=str(scratch))


def join_cluster(address: str) -> None:
    import ray

    if ray.is_initialized():
        return
    try:
        ray.init(address=address, logging_level=logging.CRITICAL)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        remedy = "Check --address and RAY_ADDRESS, or pass --address local."
        raise UserError(f"Cannot join the Ray cluster at {address}: {first_line(error)}\n{remedy}") from None


def start_locally(scratch: Path, cpus: int, gpus: int) -> None:
    """Its workers get `scratch` as their HOME."""
    import ray

    # Without this file in HOME, Ray asks the cloud providers' metadata addresses where it is running.
    (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ["HOME"] = str(scratch)
    ray.init(
        address="local",
        num_cpus=cpus,
        num_gpus=gpus,
        include_dashboard=False,
        logging_level=logging.CRITICAL,
        runtime_env={"worker_process_setup_hook": f"{collect_rarely.__module__}.{collect_rarely.__name__}"},
    )
