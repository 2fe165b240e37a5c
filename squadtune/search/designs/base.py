"""What a kind of sweep must say: how it is planned, scheduled, compared and shown."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from squadtune.errors import UserError, unknown
from squadtune.search.arms import Arm
from squadtune.search.comparison import ArmScore, Comparison
from squadtune.search.records import Record, SweepSpec, Trial
from squadtune.search.schedulers.base import Scheduler
from squadtune.search.space import Choice, Space
from squadtune.settings import SHAPING_THE_INPUT, Settings, Value


class Wording(NamedTuple):
    arm: str  # The heading over the arms' names.
    runs: str  # Over the count of their runs.
    gain: str
    comparison: str  # The title of their table.
    curves: str  # The caption of the learning curves.
    all_broken: str


class Design(ABC):
    def __init__(self, spec: SweepSpec) -> None:
        self.spec = spec

    # Planning

    @abstractmethod
    def trial_budget(self, asked: int | None, trials: int, seeds: int) -> int:
        """From --trials, or else from the sweep file's `trials` or `seeds`."""

    @abstractmethod
    def confirm_count(self, asked: int | None) -> int:
        """How many of the best settings are run again on fresh seeds."""

    @abstractmethod
    def useful_workers(self, trials: int) -> int:
        """How many to ask of a cluster that can grow."""

    @abstractmethod
    def plan_lines(self) -> Iterator[str]: ...

    # Running

    @property
    @abstractmethod
    def param_space(self) -> Space:
        """The values of the params that tell its trials apart."""

    @property
    def param_names(self) -> list[str]:
        return list(self.param_space)

    @abstractmethod
    def settings_for(self, params: Mapping[str, Value]) -> Settings:
        """Any param that is left out has the preset's value."""

    @abstractmethod
    def schedulers(self, trials: int, first: Sequence[dict[str, Value]] = (), sampler: Any = None) -> list[Scheduler]:
        """Each gets a free worker only if those before it have no work. `first` and `sampler` are the Sweep's."""

    @abstractmethod
    def params_to_inherit(self, trial: Trial) -> dict[str, Value] | None:
        """The params with which this sweep would have run another sweep's trial, if it can use that."""

    def checked_params(self, params: Mapping[str, Any]) -> dict[str, Value]:
        """Those of a trial that the user queues. A number may lie outside its range."""
        for name, value in params.items():
            if name not in self.param_names and name in self.spec.preset.flat():
                varied = ", ".join(self.param_names)
                raise UserError(f"{name} is the same in every trial of this sweep. A trial can differ in: {varied}.")
            if name not in self.param_names:
                raise unknown("param", name, self.param_names)
            if name in ("variant", "preset") and value not in self.param_space[name]:
                raise unknown(name, str(value), self.spec.models)
        typed = self.settings_for(params).flat()
        checked = {name: typed.get(name, value) for name, value in params.items()}
        for name, values in self.param_space.items():
            # The workers hold the data only in the shapes that the space has.
            is_closed = isinstance(values, Choice) or name in SHAPING_THE_INPUT
            if name in checked and is_closed and checked[name] not in values:
                raise UserError(f"{name}={checked[name]!r} is not in {values}.")
        return checked

    # Comparing

    @abstractmethod
    def arms(self, record: Record) -> list[Arm]:
        """The settings that are run on several seeds."""

    @abstractmethod
    def comparable_arms(self, record: Record, arms: Sequence[Arm]) -> list[Arm]:
        """Those among which the winner is decided; none until a comparison is whole. More work takes none away."""

    @abstractmethod
    def scores(self, arms: Sequence[Arm], comparison: Comparison) -> list[ArmScore]: ...

    @abstractmethod
    def verdict(
        self, record: Record, scores: Sequence[ArmScore], best_first: Sequence[Arm], comparison: Comparison
    ) -> Iterator[str]:
        """Sentences on who won, by how much, and what took no part."""

    @abstractmethod
    def why_undecided(self, arms: Sequence[Arm]) -> str:
        """A sentence for when no arms are comparable yet."""

    # Showing

    @property
    @abstractmethod
    def wording(self) -> Wording: ...

    @abstractmethod
    def curve_groups(self, trials: Sequence[Trial]) -> dict[str, list[Trial]]:
        """The trials whose learning curves share a colour, by the label of that colour."""

    def paper_preset(self, winner: Trial) -> str | None:
        """The preset whose published score belongs beside the whole sweep's."""
        return None
