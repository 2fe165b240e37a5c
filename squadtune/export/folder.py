"""The model folder: JSON, safetensors and Arrow, so that opening one runs nobody's code."""

import json
import shutil
from pathlib import Path
from typing import Any

import safetensors.numpy
from pydantic import BaseModel, ValidationError

from squadtune.curves import Evaluation
from squadtune.data.encoders import Encoder
from squadtune.data.lexicon import Lexicon
from squadtune.errors import UserError, first_line
from squadtune.files import appearing_whole
from squadtune.settings import Settings

FORMAT = 1
MANIFEST, WEIGHTS = "squadtune.json", "weights.safetensors"
_VECTORS, _VOCABULARY, _TOKENIZER, _FROZEN = "vectors.arrow", "vocabulary.json", "tokenizer.json", "frozen.safetensors"


class Manifest(BaseModel):
    format: int = FORMAT
    settings: Settings
    builder: str | None  # The name of a researcher's own builder, which loading needs again.
    data: str
    evaluation: Evaluation  # On dev, with the abstention threshold chosen there.
    vector_size: int = 0
    encoder_config: dict[str, Any] | None = None
    encoder_max_length: int = 0


def write_model(folder: Path, manifest: Manifest, lexicon: Lexicon, weights: bytes) -> None:
    manifest = manifest.model_copy(update={"vector_size": lexicon.vector_size})
    with appearing_whole(folder) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(weights)
        # Every pretrained vector goes in, for the words that training never saw.
        if lexicon.vectors:
            shutil.copyfile(lexicon.vectors, draft / _VECTORS)
        elif lexicon.vector_size:
            (draft / _VOCABULARY).write_text(json.dumps(lexicon.vocabulary))
        if encoder := lexicon.encoder:
            manifest.encoder_config, manifest.encoder_max_length = encoder.config, encoder.max_length
            (draft / _TOKENIZER).write_bytes(encoder.tokenizer_json.encode())
            if manifest.settings.embedding == "frozen":
                (draft / _FROZEN).write_bytes(safetensors.numpy.save(encoder.weights))
        (draft / MANIFEST).write_bytes(manifest.model_dump_json(indent=2).encode())


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format"] > FORMAT:
            raise UserError(f"{folder} was saved by a newer squadtune (format {fields['format']}). Upgrade to open it.")
        return Manifest.model_validate(fields)
    except (ValueError, ValidationError, KeyError, TypeError) as error:
        raise UserError(f"{folder / MANIFEST} is damaged ({first_line(error)}). Copy the folder again.") from None


def read_lexicon(folder: Path, manifest: Manifest) -> Lexicon:
    encoder = None
    if manifest.encoder_config is not None:
        weights = safetensors.numpy.load_file(folder / _FROZEN) if manifest.settings.embedding == "frozen" else {}
        tokenizer = (folder / _TOKENIZER).read_bytes().decode()
        encoder = Encoder(manifest.encoder_config, tokenizer, manifest.encoder_max_length, weights)
    if (folder / _VECTORS).exists():
        return Lexicon(manifest.vector_size, folder / _VECTORS, encoder=encoder)
    vocabulary = json.loads((folder / _VOCABULARY).read_bytes()) if manifest.vector_size else ()
    return Lexicon(manifest.vector_size, None, tuple(vocabulary), encoder)
