"""A grid: every variant on the same seeds, each to its end. Stopping early would be unfair to slow starters."""

import itertools
from collections.abc import Mapping

from squadtune.search.records import QueueId, Record
from squadtune.search.schedulers.base import Start
from squadtune.search.schedulers.budgeted import BudgetedScheduler
from squadtune.settings import Value


class GridScheduler(BudgetedScheduler):
    def new_trial(self, record: Record, given: Mapping[str, Value], queue_id: QueueId | None) -> Start:
        """Every variant gets its first seed before any gets its second."""
        done = {(trial.params["variant"], trial.settings.seed) for trial in record.searched}
        models = {name: fixed for name, fixed in record.spec.models.items() if given.get("variant", name) == name}
        cells = ((name, fixed.seed + offset) for offset in itertools.count() for name, fixed in models.items())
        variant, seed = next(cell for cell in cells if cell not in done)
        params: dict[str, Value] = {"variant": variant, "seed": seed, **given}
        return Start(params, self._settings_for(params), queue_id=queue_id)
