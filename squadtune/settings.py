"""Everything that decides what a trial computes."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)

from squadtune.errors import UserError, unknown

Value = bool | int | float | str
Fraction = Annotated[float, Field(ge=0, lt=1)]

# Past these, a value overflows float32 or fills any memory. They bind what users ask for, and not what is stored.
LIMITS: dict[str, float] = {
    **dict.fromkeys(("hidden", "vector_size"), 4096),
    **dict.fromkeys(("highway", "modelling_layers"), 32),
    **dict.fromkeys(("window", "overlap", "max_question", "max_answer"), 5_000_000),
    **dict.fromkeys(("batch_size", "accumulation", "epochs", "eval_every", "final_lr_scale"), 1_000_000),
    **dict.fromkeys(("dropout", "final_dropout"), 0.999),
    **dict.fromkeys(("lr", "l2", "weight_decay", "clip"), 1e30),
}
# Whether any other setting has an effect depends on these alone.
SWITCHES = "embedding", "attention", "modelling_layers", "head", "conditioning", "optimizer", "l2", "final_phase"
# Models that differ in these read the data in different ways.
SHAPING_THE_INPUT = "embedding", "encoder", "vector_size", "window", "overlap", "max_question"


def _refuse_past_limit(name: str, value: Any) -> None:
    if name in LIMITS and value > LIMITS[name]:
        raise UserError(f"{name}={value} is not allowed. It may be at most {LIMITS[name]:.10g}.")
    if name == "encoder" and not (value.strip() and value.isprintable()):
        raise UserError(f"encoder={value!r} is not allowed. Give a Hugging Face name or a folder.")


class Settings(BaseModel):
    """The defaults are those of `bidaf-conditioned`. docs/settings.md explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: str = "bidaf-conditioned"

    embedding: Literal["words", "frozen", "finetuned"] = "words"
    encoder: str = "google-bert/bert-base-cased"
    scale_features: bool = False
    vector_size: PositiveInt = 100
    characters: bool = False
    highway: int = Field(default=0, ge=0)
    hidden: PositiveInt = 200
    cell: Literal["lstm", "gru"] = "lstm"
    attention: Literal["none", "dot", "bidaf", "bidaf-columns", "coattention"] = "bidaf"
    fuse_context: bool = False
    mask_question: bool = True
    mask_context: bool = True
    self_attention: bool = False
    modelling_layers: int = Field(default=2, ge=0)
    head: Literal["mlp", "flow", "linear", "pointer", "linear-pointer"] = "mlp"
    conditioning: Literal["none", "probability", "cumulative", "summary", "pointer"] = "probability"
    pointer_cell: Literal["rnn", "gru"] = "gru"

    window: int = Field(default=400, ge=8)
    overlap: int = Field(default=128, ge=0)
    max_question: PositiveInt = 30
    max_answer: PositiveInt = 15

    optimizer: Literal["adam", "adadelta"] = "adam"
    lr: PositiveFloat = 1e-3
    warmup: Fraction = 0.0
    decay: Literal["none", "linear", "cosine"] = "none"
    dropout: Fraction = 0.25
    l2: NonNegativeFloat = 0.0
    l2_squared: bool = True
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat = 5.0
    ema: Fraction = 0.0
    final_phase: Fraction = 0.0
    final_dropout: Fraction = 0.2
    final_lr_scale: PositiveFloat = 0.1
    batch_size: PositiveInt = 100
    accumulation: PositiveInt = 1
    epochs: PositiveFloat = 8.0
    eval_every: PositiveFloat = 1.0
    seed: int = Field(default=0, ge=0, lt=2**32)

    own: dict[str, Value] = {}  # The settings of a researcher's own model.

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with flat `changes`, whose values may be text from a command line."""
        values = self.model_dump()
        own = dict(self.own)
        for name, value in changes.items():
            if name not in self.flat():
                raise unknown("setting", name, self.flat())
            try:
                if name in own:
                    own[name] = TypeAdapter(type(own[name])).validate_python(value)
                else:
                    values[name] = getattr(self.model_validate({name: value}), name)
                    _refuse_past_limit(name, values[name])
            except ValidationError as error:
                raise UserError(f"{name}={value!r} is not allowed. {error.errors()[0]['msg']}.") from None
        return self.model_validate(values | {"own": own})

    def flat(self) -> dict[str, Value]:
        return self.model_dump(exclude={"own"}) | self.own

    def in_effect(self) -> dict[str, Value]:
        """The flat settings, less those that cannot change what this model computes."""
        reads_words = self.embedding != "finetuned"
        attends = reads_words and self.attention != "none"
        has_pointer = "pointer" in self.head or (self.head, self.conditioning) == ("mlp", "pointer")
        has_effect = {
            "encoder": self.embedding != "words",
            "scale_features": self.embedding == "frozen" and self.optimizer == "adam",
            "vector_size": reads_words,
            "characters": reads_words,
            "highway": reads_words,
            "hidden": reads_words or self.head != "linear",
            "cell": attends or (reads_words and self.modelling_layers > 0) or self.head == "flow",
            "attention": reads_words,
            "fuse_context": reads_words and self.attention == "coattention",
            "mask_question": attends,
            "mask_context": attends and self.attention != "dot",
            "self_attention": reads_words,
            "modelling_layers": reads_words,
            "conditioning": self.head == "mlp",
            "pointer_cell": has_pointer,
            "max_question": attends or not reads_words,
            "l2_squared": self.l2 > 0,
            "final_dropout": self.final_phase > 0,
            "final_lr_scale": self.final_phase > 0,
        }
        return {name: value for name, value in self.flat().items() if has_effect.get(name, True)}

    @property
    def rows_per_step(self) -> int:
        return self.batch_size * self.accumulation

    @property
    def input_shape(self) -> tuple:
        """Models of one shape read the very same batches."""
        return InputKind.of(self), self.window, self.overlap, self.max_question


class InputKind(NamedTuple):
    """Models of one kind read the same tokens, vectors and encoder."""

    vector_size: int
    encoder: str

    @classmethod
    def of(cls, settings: Settings) -> Self:
        size = 0 if settings.embedding == "finetuned" else settings.vector_size
        return cls(size, "" if settings.embedding == "words" else settings.encoder)


def format_value(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def format_params(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={format_value(value)}" for name, value in params.items())
