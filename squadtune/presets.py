"""The papers' models as plain settings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from squadtune.errors import UserError, unknown
from squadtune.settings import Settings, Value

DEMO_ENCODER = "demo"
PAPER_DATA = {"squad": "the SQuAD 1.1 test set", "squad2": "half of the SQuAD 2.0 dev set"}


@dataclass(frozen=True)
class Preset:
    about: str
    data: str
    paper: tuple[float, float] | None  # Exact match and F1.
    settings: Mapping[str, Value]


_BASELINE: dict[str, Value] = {"cell": "gru", "attention": "dot", "modelling_layers": 0, "conditioning": "none"}
_BIDAF: dict[str, Value] = {
    "vector_size": 300, "highway": 2, "hidden": 100, "attention": "bidaf-columns", "head": "flow", "max_question": 50,
    "optimizer": "adadelta", "lr": 0.5, "dropout": 0.2, "ema": 0.999, "batch_size": 64, "epochs": 30,
}  # fmt: skip
_DCN = {**_BIDAF, "attention": "coattention"}
_FROZEN: dict[str, Value] = {"embedding": "frozen", "scale_features": True}
_BASIC = {**_BIDAF, **_FROZEN, "highway": 0, "attention": "none", "modelling_layers": 0, "head": "linear"}
_BERT: dict[str, Value] = {
    "embedding": "finetuned", "head": "linear", "window": 384, "max_question": 64, "max_answer": 30, "lr": 5e-5,
    "warmup": 0.1, "decay": "linear", "weight_decay": 0.01, "dropout": 0.1, "clip": 1.0, "batch_size": 24, "epochs": 3,
}  # fmt: skip
_UNCASED = {**_BERT, "encoder": "google-bert/bert-base-uncased"}
_POINTER = {**_BERT, "head": "pointer", "pointer_cell": "rnn"}
_LINEAR_POINTER = {**_BERT, "head": "linear-pointer"}

PRESETS = {
    "bidaf-conditioned": Preset("BiDAF whose end head reads the start probabilities", "squad", (65.96, 75.76), {}),
    "baseline": Preset("GRU, dot-product attention and independent heads", "squad", None, _BASELINE),
    "bidaf": Preset("BiDAF with highway layers and a recurrent end head", "squad2", (55.0, 58.0), _BIDAF),
    "dcn": Preset("bidaf with coattention", "squad2", (54.1, 56.8), _DCN),
    "bert-bidaf": Preset("bidaf with frozen BERT features", "squad2", (56.4, 59.4), _BIDAF | _FROZEN),
    "bert-dcn": Preset("dcn with frozen BERT features", "squad2", (52.75, 56.14), _DCN | _FROZEN),
    "bert-basic": Preset("Frozen BERT features and two linear layers; blind to the question", "squad2", None, _BASIC),
    "bert-cased": Preset("Fine-tuned cased BERT-base, linear head", "squad2", (71.9, 75.3), _BERT),
    "bert-uncased": Preset("Fine-tuned uncased BERT-base, linear head", "squad2", (71.6, 74.7), _UNCASED),
    "bert-pointer": Preset("Fine-tuned BERT, RNN answer pointer", "squad2", (43.4, 49.7), _POINTER),
    "bert-linear-pointer": Preset("Fine-tuned BERT, GRU pointer plus linear", "squad2", (67.7, 71.1), _LINEAR_POINTER),
}

_DEMO_SIZE = {"hidden": 32, "vector_size": 32, "batch_size": 32, "epochs": 8, "encoder": DEMO_ENCODER}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return PRESETS[name]


def resolve(changes: Mapping[str, Any], *, demo: bool = False, own: Mapping[str, Value] | None = None) -> Settings:
    """The settings of the preset that `changes` names, made small on demo data, and then changed."""
    settings = Settings(own=dict(own or {}))
    settings = settings.changed(preset_named(changes.get("preset", settings.preset)).settings)
    return settings.changed(_DEMO_SIZE if demo else {}).changed(changes)


def refuse_idle(names: Collection[str], in_effect: Collection[str]) -> None:
    """Changing a part that no model has would show differences that are only noise, or none."""
    if idle := set(names) - set(in_effect):
        raise UserError(f"{min(idle)} has no effect on this model. Leave it out, or switch on the part that uses it.")
