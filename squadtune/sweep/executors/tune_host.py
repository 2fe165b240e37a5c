"""The process in which Ray runs. It lives only as long as the driver does."""

import os
import signal
import sys
import threading
import traceback
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from squadtune.devices.garbage import collect_rarely
from squadtune.errors import SweepError, UserError, first_line, redact
from squadtune.sweep.executors import ray_startup
from squadtune.sweep.executors.reaper import reap
from squadtune.sweep.executors.tune_protocol import MeasureCluster, RunTune, receive_large


def _end_with_the_driver(scratch: Path) -> None:
    os.read(sys.stdin.fileno(), 1)
    reap(os.getsid(0), scratch)
    os.killpg(0, signal.SIGKILL)


def _serve(connection: Connection, scratch: Path, address: str) -> None:
    import numpy as np
    import ray

    from squadtune.sweep.executors.tune_loop import run_tune

    if address:
        from squadtune.sweep.executors.autoscaler import AutoscalerWatch, measure_cluster

    request = connection.recv()
    while isinstance(request, MeasureCluster):
        ray_startup.join_cluster(address)
        connection.send(measure_cluster())
        request = connection.recv()
    assert isinstance(request, RunTune)
    received = {kind: receive_large(connection) for kind in request.kinds}
    setup = request.setup
    if address:
        ray_startup.join_cluster(address)
    else:
        # Triton keeps compiled kernels in the real HOME.
        setup = replace(setup, environment=setup.environment | {"HOME": str(Path.home())})
        ray_startup.start_locally(scratch, request.slots, request.local_gpus)
    corpora = {}
    for kind in request.kinds:
        pickled = received.pop(kind)
        corpora[kind] = ray.put(pickled._replace(buffers=[np.frombuffer(each, np.uint8) for each in pickled.buffers]))
        del pickled  # The object store has its own copy.
    watch = AutoscalerWatch() if address else None
    run_tune(connection, replace(request, setup=setup), corpora, scratch, lambda: watch.scaling if watch else None)


def main() -> None:
    descriptor, scratch_name, address = sys.argv[1:]
    scratch = Path(scratch_name)
    os.set_inheritable(int(descriptor), False)
    connection = Connection(int(descriptor))
    watcher = threading.Thread(target=_end_with_the_driver, args=(scratch,))
    watcher.start()
    collect_rarely()
    ray_startup.configure(scratch, local=not address)
    try:
        _serve(connection, scratch, address)
    except (EOFError, BrokenPipeError, ConnectionResetError):  # The driver has gone.
        connection.close()
    except (UserError, OSError) as error:
        connection.send(error)
    except Exception as error:
        connection.send(SweepError(f"Ray failed: {first_line(error)}\n{redact(traceback.format_exc())}"))
    watcher.join()
