"""The only downloads we make: named files and models on the Hugging Face hub, each announced and kept."""

import logging
import os
from pathlib import Path

from squadtune.errors import UserError, first_line
from squadtune.terminal import say

_TOKENIZER_AND_CONFIG = ["*.json", "*.txt", "*.model"]


def _silence_hub() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    logging.getLogger("huggingface_hub.utils._http").setLevel(logging.ERROR)


def fetch_file(repository: str, kind: str, name: str, remedy: str) -> Path:
    _silence_hub()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(kept := try_to_load_from_cache(repository, name, repo_type=kind), str):
        return Path(kept)
    say(f"Downloading {name} from {repository} on the Hugging Face hub, once.")
    try:
        return Path(hf_hub_download(repository, name, repo_type=kind))
    except Exception as error:
        raise UserError(f"Could not download {name} from {repository}: {first_line(error)}\n{remedy}") from None


def _has_weights(folder: Path) -> bool:
    return any(folder.glob("*.safetensors")) or any(folder.glob("pytorch_model*.bin"))


def fetch_model(name: str) -> Path:
    """The folder of a model, given that folder or its name on the hub."""
    if Path(name).is_dir():
        return Path(name)
    _silence_hub()
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
            folder = Path(config).parent
            if _has_weights(folder) and any(folder.glob("[tvs]*")):  # Some tokenizer, vocab or spiece file.
                return folder
        say(f"Downloading {name} from the Hugging Face hub, once.")
        for weights in ("model*.safetensors", "pytorch_model*.bin"):
            wanted = [*_TOKENIZER_AND_CONFIG, weights]
            folder = Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns="*/*"))
            if _has_weights(folder):
                break
        return folder
    except Exception as error:
        raise UserError(
            f"{name} is not a folder, and downloading it failed: {first_line(error)}\n"
            "Check the name, or give a folder that holds the model."
        ) from None
