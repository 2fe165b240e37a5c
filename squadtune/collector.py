"""Python's garbage collector, for the processes that are ours."""

import atexit
import gc


def collect_rarely() -> None:
    """Searching torch's and MLflow's objects for cycles takes a fifth of importing them, and most of exiting."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
