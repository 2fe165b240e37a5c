"""Ctrl-C and SIGTERM both stop a sweep, as KeyboardInterrupt, whatever Ray is doing at the time."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_received: list[int] = []


def _interrupt(number: int, frame: object) -> None:
    _received.append(number)
    raise KeyboardInterrupt


def listen() -> None:
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, _interrupt)


def check() -> None:
    """Python drops an exception that is raised inside a finaliser or a callback, so ask again."""
    if _received:
        raise KeyboardInterrupt


@contextmanager
def despite_ray() -> Iterator[None]:
    """For ray.init, which puts in a SIGTERM handler of its own."""
    try:
        yield
    except SystemExit as ending:
        raise KeyboardInterrupt if ending.code == signal.SIGTERM else ending from None
    finally:
        listen()
