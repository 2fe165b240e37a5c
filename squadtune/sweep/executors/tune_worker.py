"""The Tune trainable: a warm process that runs whichever trial it is assigned. The host imports this without torch."""

import logging
import os
import pickle
import sys
import time
from collections.abc import Iterator
from logging.handlers import BufferingHandler
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from squadtune.settings import InputKind
from squadtune.sweep.executors.tune_protocol import WorkerSetup

if TYPE_CHECKING:
    from squadtune.sweep.messages import WorkerReport
    from squadtune.sweep.trial_runner import TrialRunner

_SECONDS_BETWEEN_IDLE_STEPS = 0.05


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any], setup: WorkerSetup, corpora: dict[InputKind, Any]) -> None:
        self._began = time.monotonic()
        os.environ.update(setup.environment)
        sys.path += [path for path in setup.import_paths if path not in sys.path and os.path.exists(path)]

        import torch

        from squadtune.devices.process import dedicate_process

        dedicate_process()
        torch.set_num_threads(setup.threads)
        self._setup = setup
        self._corpora = corpora
        self._runner: TrialRunner | None = None
        self._reports: Iterator[WorkerReport] | None = None
        self._has_introduced_itself = False
        self._log = BufferingHandler(capacity=sys.maxsize)
        logging.getLogger("squadtune").addHandler(self._log)
        logging.getLogger("squadtune").propagate = False

    def assign(self, assignment: bytes | None) -> None:
        self._reports = self._run(assignment) if assignment else None

    def allow(self, seconds: float) -> None:
        if self._runner:
            self._runner.allow(seconds)

    def step(self) -> dict[str, Any]:
        if not self._has_introduced_itself:
            self._has_introduced_itself = True
            return {"actor": ray.get_runtime_context().current_actor, "startup_seconds": time.monotonic() - self._began}
        if self._reports is None:
            time.sleep(_SECONDS_BETWEEN_IDLE_STEPS)
            return {"idle": True}
        report = next(self._reports)
        report.warnings = [entry.getMessage() for entry in self._log.buffer]
        self._log.flush()
        return {"report": report.model_dump_json()}

    def _run(self, assignment: bytes) -> "Iterator[WorkerReport]":
        from squadtune.sweep.trial_runner import TrialRunner, report_of

        if self._runner is None:
            try:
                job = pickle.loads(self._setup.job)
            except Exception as error:  # The user's model may need a package that this node lacks.
                yield report_of(error)
                return
            self._runner = TrialRunner(job, lambda kind: ray.get(self._corpora[kind]).load())
        yield from self._runner.run(pickle.loads(assignment))
