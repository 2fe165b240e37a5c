"""The values that a sweep may give a setting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from squadtune.errors import UserError
from squadtune.settings import Value

_STEPS_IN_A_RANGE = 300
MOST_LISTED = 16  # Up to so many whole numbers are each checked and prepared for.


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool

    def __str__(self) -> str:
        return f"{'loguniform' if self.log else 'uniform'}({self.low:.10g}, {self.high:.10g})"

    def __contains__(self, value: Any) -> bool:
        return self.low <= value <= self.high

    @property
    def count(self) -> float:
        return math.inf

    @property
    def samples(self) -> tuple[Value, ...]:
        """Values that a setting must accept if it is to accept them all."""
        return self.low, self.high, self.low + (self.high - self.low) / math.e

    def nearest(self, value: Any) -> Value:
        return float(min(max(value, self.low), self.high))

    def at(self, share: float) -> Value:
        """The value that this share of random draws is below."""
        if self.log:
            return self.low * (self.high / self.low) ** share
        return self.low + (self.high - self.low) * share

    def rounded(self, value: float) -> Value:
        """To a few digits, so that what is shown is what ran, and MLflow's columns do not cut off an exponent."""
        span = value * math.log(self.high / self.low) if self.log else self.high - self.low
        return self.nearest(round(value, math.ceil(-math.log10(span / _STEPS_IN_A_RANGE))))

    def check(self, name: str) -> None:
        if not all(isinstance(end, int | float) for end in (self.low, self.high)):
            raise UserError(f"The range of {name} needs two numbers. For other values use choice(...).")
        if not self.low < self.high:
            raise UserError(f"The range of {name}, {self}, is empty. Put the smaller number first.")
        if self.log and self.low <= 0:
            raise UserError(f"The range of {name}, {self}, must start above zero. Try 1e-8, or uniform(...).")


@dataclass(frozen=True)
class Integers:
    low: int
    high: int
    step: int
    log: bool

    def __str__(self) -> str:
        more = ", log=True" if self.log else f", step={self.step}" if self.step != 1 else ""
        return f"integer({self.low}, {self.high}{more})"

    def __contains__(self, value: Any) -> bool:
        return self.low <= value <= self.high and (value - self.low) % self.step == 0

    @property
    def count(self) -> float:
        return (self.high - self.low) // self.step + 1

    @property
    def samples(self) -> tuple[Value, ...]:
        if self.count > MOST_LISTED:
            return self.low, self.high
        return tuple(range(self.low, self.high + 1, self.step))

    def nearest(self, value: Any) -> Value:
        steps = round((min(max(value, self.low), self.high) - self.low) / self.step)
        return self.low + steps * self.step

    def at(self, share: float) -> Value:
        return self.nearest(Range(self.low, self.high, self.log).at(share))

    def check(self, name: str) -> None:
        if not all(type(number) is int for number in (self.low, self.high, self.step)) or self.step < 1:
            raise UserError(f"The range of {name}, {self}, needs whole numbers, and a step of at least 1.")
        if not self.low < self.high:
            raise UserError(f"The range of {name}, {self}, is empty. Put the smaller number first.")
        if self.log and (self.low < 1 or self.step != 1):
            raise UserError(f"With log=True, the range of {name} must start at 1 or more, and can have no step.")
        if self.high not in self:
            last = self.high - (self.high - self.low) % self.step
            raise UserError(f"The steps of {name}, {self}, pass over its end. End it at {last} or {last + self.step}.")


@dataclass(frozen=True)
class Choice:
    samples: tuple[Value, ...]
    branches: "tuple[Space, ...]" = ()  # If there are any, one for each value: what is searched only with it.

    def __str__(self) -> str:
        if not self.branches:
            return f"choice({', '.join(map(repr, self.samples))})"
        described = (
            f"{value!r} with {format_space(self.branch(value))}" if self.branch(value) else repr(value)
            for value in self.samples
        )
        return f"choice({'; '.join(described)})"

    def __contains__(self, value: Any) -> bool:
        return value in self.samples

    @property
    def count(self) -> float:
        return len(self.samples)

    def branch(self, value: Any) -> "Space":
        return self.branches[self.samples.index(value)] if self.branches and value in self else {}

    def without_branches(self) -> "Choice":
        return replace(self, branches=())

    def nearest(self, value: Any) -> Value:
        return self.samples[self.samples.index(value) if value in self else 0]

    def at(self, share: float) -> Value:
        return self.samples[int(share * len(self.samples))]

    def check(self, name: str) -> None:
        if not self.samples or any(self.samples.count(value) > 1 for value in self.samples):
            raise UserError(f"The choices of {name}, {self}, must be one or more different values.")


Dimension = Range | Integers | Choice
Space = dict[str, Dimension]


def format_space(space: Space) -> str:
    return ", ".join(f"{name} in {values}" for name, values in space.items())


def uniform(low: float, high: float) -> Range:
    """Any number from `low` to `high`, both included, each as likely as any other."""
    return Range(low, high, log=False)


def loguniform(low: float, high: float) -> Range:
    """Any number from `low`, which must be above zero, to `high`, with each power of ten as likely as any other."""
    return Range(low, high, log=True)


def integer(low: int, high: int, *, step: int = 1, log: bool = False) -> Integers:
    """A whole number from `low` to `high`, both included, in steps of `step`. `log` favours the small ones."""
    return Integers(low, high, step, log)


def _as_branch(settings: Any) -> Space:
    if not isinstance(settings, Mapping):
        raise UserError(f"A branch of a choice is a dict of settings, and may be {{}}. It cannot be {settings!r}.")
    return {name: values if isinstance(values, Dimension) else choice(values) for name, values in settings.items()}


def choice(*values: Any) -> Choice:
    """One of these numbers, names or booleans: `choice(1, 2)` or `choice([1, 2])`.

    A dict gives each value a branch, with settings that are searched or fixed only when that value is chosen:
    `choice({"adam": {"lr": loguniform(1e-4, 1e-2)}, "adadelta": {"lr": 0.5}})`.
    """
    if len(values) == 1 and isinstance(values[0], Mapping):
        return Choice(tuple(values[0]), tuple(map(_as_branch, values[0].values())))
    if len(values) == 1 and isinstance(values[0], list | tuple | range):
        return Choice(tuple(values[0]))
    return Choice(values)
