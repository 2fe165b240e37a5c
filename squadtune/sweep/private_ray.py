"""Starting Ray on this machine so that it listens on loopback only and contacts nobody."""

import logging
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from squadtune.sweep.resources import Resources

# Ray reads several of these once, on import.
_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray to 127.0.0.1.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Otherwise `uv run` uploads the working folder and reinstalls in it.
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_DEDUP_LOGS": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_RESULT_BUFFER_LENGTH": "1",
}


@contextmanager
def private_ray(resources: Resources) -> Iterator[Path]:
    """Yields a scratch folder, which goes when Ray does."""
    os.environ.update(_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray

    # Ray's socket paths must fit in 107 bytes, which a long TMPDIR would not leave room for.
    scratch, home = Path(tempfile.mkdtemp(prefix="squadtune-", dir="/tmp")), str(Path.home())
    try:
        # Without this file in HOME, Ray asks the cloud providers' metadata addresses where it is running.
        (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ["HOME"] = str(scratch)
        try:
            ray.init(
                address="local",
                num_cpus=resources.slots,
                num_gpus=None if resources.device == "cuda" else 0,
                include_dashboard=False,
                logging_level=logging.CRITICAL,
                _temp_dir=str(scratch),
            )
        finally:
            os.environ["HOME"] = home
        yield scratch
    finally:
        ray.shutdown()
        shutil.rmtree(scratch, ignore_errors=True)
