"""A pretrained transformer as plain data, so that it can travel to workers and into a model folder."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from squadtune.data import demo
from squadtune.data.hub import fetch_model
from squadtune.errors import UserError, first_line
from squadtune.presets import DEMO_ENCODER

# Entries of a config that can make transformers fetch and run someone's code.
_CODE_HOOKS = ("_", "auto_map", "attn_implementation", "experts_implementation", "quantization_config", "custom_")


# ModernBERT has a layer between its body and its span head. We keep that on the body, under this name.
SPAN_TRANSFORM = "span_transform"


class PairLayout(NamedTuple):
    """The special tokens around a question and a context, and the token type of each."""

    before: list[int]
    between: list[int]
    after: list[int]
    question_type: int
    context_type: int

    @property
    def specials(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)


def _transformers() -> Any:
    import transformers  # It takes seconds, and word models never need it.

    return transformers


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """It would list the weights that a checkpoint lacks, which we check ourselves, and draw bars."""
    output = _transformers().logging
    verbosity = output.get_verbosity()
    output.set_verbosity_error()
    usual_hook = output.set_tqdm_hook(lambda make, args, options: make(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        output.set_verbosity(verbosity)
        output.set_tqdm_hook(usual_hook)


@_quiet_transformers()
def _config(values: dict[str, Any]) -> Any:
    safe = {name: value for name, value in values.items() if not name.startswith((*_CODE_HOOKS, SPAN_TRANSFORM))}
    return _transformers().AutoConfig.for_model(**safe)


def _without_pooler(network: Any) -> Any:
    if getattr(network, "pooler", None) is not None:
        network.pooler = None
    return network


def _span_layer(model: Any) -> torch.nn.Linear | None:
    """Of a question-answering model."""
    layer = model.classifier if model.config.model_type == "modernbert" else getattr(model, "qa_outputs", None)
    return layer if isinstance(layer, torch.nn.Linear) else None


def _body(model: Any, with_transform: bool) -> Any:
    body = _without_pooler(model.base_model)
    if with_transform:
        body.add_module(SPAN_TRANSFORM, model.head)
    return body


@dataclass(frozen=True)
class Encoder:
    config: dict[str, Any]
    tokenizer_json: str
    max_length: int
    weights: dict[str, np.ndarray] = field(repr=False)  # Empty when a trained model's weights will replace them.
    span_head: dict[str, np.ndarray] = field(repr=False, default_factory=dict)  # If it was trained to answer.

    @cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.tokenizer_json)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # "[SEP]" in a user's text is text.
        return tokenizer

    @cached_property
    def untrimmed_tokenizer(self) -> Tokenizer:
        """For offsets. Some post-processors trim a space that was never in them, and so a word's first letter."""
        tokenizer = Tokenizer.from_str(self.tokenizer.to_str())
        tokenizer.encode_special_tokens = True
        tokenizer.post_processor = None
        return tokenizer

    @cached_property
    def layout(self) -> PairLayout:
        pair = self.tokenizer.encode("a", "b")
        question, context = ([at for at, owner in enumerate(pair.sequence_ids) if owner == side] for side in (0, 1))
        specials = pair.ids[: question[0]], pair.ids[question[-1] + 1 : context[0]], pair.ids[context[-1] + 1 :]
        return PairLayout(*specials, pair.type_ids[question[0]], pair.type_ids[context[0]])

    @cached_property
    def unknown_piece(self) -> int | None:
        model = json.loads(self.tokenizer_json)["model"]
        return self.tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")

    @property
    def has_transform(self) -> bool:
        return self.config.get(SPAN_TRANSFORM, False)

    @property
    def fits_transformers(self) -> bool:
        """Whether, with a linear head, it computes what its question-answering class there does."""
        return self.has_transform or self.config["model_type"] != "modernbert"

    @cached_property
    def width(self) -> int:
        return _config(self.config).hidden_size

    @cached_property
    def layers(self) -> int:
        return _config(self.config).num_hidden_layers

    @cached_property
    def fingerprint(self) -> str:
        hashed = hashlib.sha256()
        for _, array in sorted((self.weights | self.span_head).items()):
            hashed.update(array.data)
        return hashed.hexdigest()[:24]

    def network(self, dropout: float = 0.0) -> Any:
        """A fresh copy, with every dropout rate of its config set to `dropout`."""
        rates = {name: dropout for name, value in self.config.items() if "dropout" in name and type(value) is float}
        auto = _transformers().AutoModelForQuestionAnswering if self.has_transform else _transformers().AutoModel
        network = _body(auto.from_config(_config(self.config | rates), dtype=torch.float32), self.has_transform)
        if self.weights:
            network.load_state_dict({name: torch.tensor(array) for name, array in self.weights.items()})
        return network


def _arrays(module: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.contiguous().numpy() for name, tensor in module.state_dict().items()}


def _as_data(network: Any, tokenizer: Tokenizer, max_length: int) -> Encoder:
    config = json.loads(network.config.to_json_string(use_diff=False))
    config = {name: value for name, value in config.items() if not name.startswith(_CODE_HOOKS)}
    if hasattr(network, SPAN_TRANSFORM):
        config[SPAN_TRANSFORM] = True
    return Encoder(config, tokenizer.to_str(), max_length, _arrays(_without_pooler(network)))


def _demo_encoder() -> Encoder:
    """A tiny BERT with random weights, so that the transformer presets run with no download."""
    letters = [prefix + letter for prefix in ("", "##") for letter in "abcdefghijklmnopqrstuvwxyz0123456789"]
    pieces = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *demo.vocabulary()])
    tokenizer = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = _config({"model_type": "bert", "vocab_size": len(pieces), **sizes})
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return _as_data(_transformers().AutoModel.from_config(config), tokenizer, config.max_position_embeddings)


@_quiet_transformers()
def _load(name: str, to_answer: bool, **options: Any) -> Encoder:
    folder = fetch_model(name)
    transformers = _transformers()
    try:
        config = _config(json.loads(Path(folder, "config.json").read_bytes()))
        options |= {"config": config, "dtype": torch.float32, "output_loading_info": True, "trust_remote_code": False}
        to_answer |= any(kind.endswith("ForQuestionAnswering") for kind in config.architectures or ())
        with_transform = config.model_type == "modernbert"
        auto = transformers.AutoModelForQuestionAnswering if to_answer or with_transform else transformers.AutoModel
        with torch.random.fork_rng(devices=[]):  # Weights that the checkpoint lacks are drawn at random.
            torch.default_generator.manual_seed(0)
            model, loading = auto.from_pretrained(folder, **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, config=config, trust_remote_code=False)
        length = min(tokenizer.model_max_length, config.max_position_embeddings)
        encoder = _as_data(_body(model, with_transform), tokenizer.backend_tokenizer, length)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise UserError(
            f"Cannot use {name}: {first_line(error)}\n"
            "It must be a model that transformers itself implements, with its weights and a fast tokenizer."
        ) from None
    if encoder.tokenizer.get_vocab_size() <= len(tokenizer.all_special_ids):
        raise UserError(f"{name} has no tokenizer files. Save the tokenizer into the same folder.")
    if not encoder.layout.before:
        raise UserError(f"{name} puts no [CLS]-like token first. Use an encoder such as BERT or RoBERTa.")
    head = _span_layer(model)
    if loading["missing_keys"] or head is None or not to_answer:
        return encoder
    return replace(encoder, span_head=_arrays(head))


def load_encoder(name: str) -> Encoder:
    return _demo_encoder() if name == DEMO_ENCODER else _load(name, to_answer=False)


def load_finetuned(name: str) -> Encoder:
    """A Hugging Face question-answering model."""
    if not (encoder := _load(name, to_answer=True, use_safetensors=True)).span_head:
        raise UserError(f"{name} has no trained span head. Train one: squadtune train bert-cased --set encoder={name}")
    return encoder


@_quiet_transformers()
def save_for_transformers(folder: Path, encoder: Encoder, body: dict[str, Any], head: dict[str, Any]) -> None:
    """The reverse of `load_finetuned`: files that AutoModelForQuestionAnswering and AutoTokenizer open."""
    transformers = _transformers()
    layout = encoder.layout
    token = encoder.tokenizer.id_to_token
    model = transformers.AutoModelForQuestionAnswering.from_config(_config(encoder.config))
    span_layer = _span_layer(model)
    assert span_layer
    _body(model, encoder.has_transform).load_state_dict(body)
    if encoder.has_transform:
        delattr(model.base_model, SPAN_TRANSFORM)  # The model has it under its own name too.
    span_layer.load_state_dict(head)
    model.save_pretrained(folder)
    for weights in folder.glob("model*.safetensors"):
        shutil.copymode(folder / "config.json", weights)  # safetensors lets only the owner read it.
    typed = layout.question_type != layout.context_type and encoder.config.get("type_vocab_size", 0) > 1
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(encoder.tokenizer_json),
        cls_token=token(layout.before[0]),
        sep_token=token(layout.after[-1]),
        pad_token=token(encoder.config.get("pad_token_id") or 0),
        model_max_length=encoder.max_length,
        model_input_names=["input_ids", *["token_type_ids"] * typed, "attention_mask"],
    ).save_pretrained(folder)
