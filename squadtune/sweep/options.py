"""How one launch of a sweep is to run: the flags of its command line, which are also the keywords of `run`."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from squadtune.errors import UserError, unknown
from squadtune.evaluation.scoring_rules import ScoringRule

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}
# What an option is if it is left out and its variable is set.
_VARIABLES = {
    "device": "SQUADTUNE_DEVICE",
    "address": "RAY_ADDRESS",
    "price": "SQUADTUNE_PRICE",
    "storage": "SQUADTUNE_STORAGE",
    "tracking_uri": "MLFLOW_TRACKING_URI",
}


def parse_duration(text: str) -> float:
    """In seconds."""
    part = r"(\d+(?:\.\d+)?)([smhd])"
    if not re.fullmatch(f"(?:{part})+", text) or not re.search("[1-9]", text):
        raise ValueError(f"expected a time such as 90s, 30m or 1h30m, not {text!r}")
    return sum(float(amount) * _SECONDS_IN[unit] for amount, unit in re.findall(part, text))


def _seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
Dollars = Annotated[float, Field(gt=0, allow_inf_nan=False)]
PathText = Annotated[str, BeforeValidator(_text)]


class RunOptions(BaseModel):
    """docs/sweeps.md explains each."""

    model_config = ConfigDict(frozen=True)

    data: Literal["squad", "squad2", "demo", "demo2"] | None = None
    train: Any = None  # Like the next two: a path or a list of them, a DataFrame or a list of dicts.
    dev: Any = None
    test: Any = None
    vectors: PathText | None = None
    limit: PositiveInt | None = None
    set: dict[str, Any] = {}
    trials: PositiveInt | None = None
    time: Seconds | None = None
    cost: Dollars | None = None
    price: Dollars | None = None
    confirm: NonNegativeInt | None = None
    folds: NonNegativeInt | None = None
    refit: bool = False
    scoring: ScoringRule | None = None
    device: Literal["cpu", "cuda"] | None = None
    parallel: PositiveInt | None = None
    gpus_per_trial: float | None = None
    stall: Seconds = 900.0
    name: str | None = None
    results: Path = Path("results")
    from_: str | None = None
    address: str | None = None  # None: Ray is started on this machine.
    storage: PathText | None = None
    tracking_uri: str | None = None
    plan: bool = False
    argv: list[str] | None = None  # The flags that these were parsed from, for the record.

    @classmethod
    def of(cls, **given: Any) -> Self:
        """An option that is None takes its default. Raises UserError."""
        for name in given.keys() - cls.model_fields.keys():
            raise unknown("option", name, cls.model_fields)
        values = {name: os.environ[variable] for name, variable in _VARIABLES.items() if os.environ.get(variable)}
        values |= {name: value for name, value in given.items() if value is not None}
        if values.get("address") in ("", "local"):
            del values["address"]
        try:
            options = cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ")
            raise UserError(f"{fault['loc'][0]}={repr(fault['input'])[:80]} is not allowed: {cause}.") from None
        options._refuse_conflicts()
        return options

    def _refuse_conflicts(self) -> None:
        if self.data and (self.train is not None or self.dev is not None):
            raise UserError("Pass either --data or --train, not both.")
        if self.dev is not None and self.train is None:
            raise UserError("--dev needs --train. Pass both, or --train alone.")
        if self.folds == 1:
            raise UserError("--folds needs at least 2, or 0 to confirm on fresh seeds.")
        if self.folds and self.confirm == 0:
            raise UserError("--folds says how to confirm, and --confirm 0 not to. Leave out one.")
        if self.gpus_per_trial is not None and not 0.01 <= self.gpus_per_trial <= 1:
            raise UserError("--gpus-per-trial must be from 0.01 to 1, since a trial uses one GPU at most.")
        if self.address and "://" in self.address:
            raise UserError(
                "--address takes auto or HOST:PORT on a node of the cluster. From outside, use `ray job submit`."
            )
