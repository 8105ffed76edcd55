"""Finds the model that a recipe names, downloading it if need be."""

import json
from pathlib import Path

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.run_hook import BaseModelInfo
from magnon_verl.core.runs.weights import tensor_headers

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]


def find_model(name: str, *, download: bool, revision: str | None = None) -> BaseModelInfo:
    """A folder, or a hub id. Without `download`, a hub id is taken on trust."""
    folder = Path(name).expanduser()
    if folder.exists() or name.startswith(("/", ".", "~")) or name.count("/") > 1:
        if not (folder / "config.json").is_file():
            raise InputError(f"base_model: {name} is not a folder with a config.json in it.")
        if not any(_weights(folder)):
            raise InputError(f"base_model: {name} holds no *.safetensors or *.bin weights.")
        _check_weights(name, folder)
        return BaseModelInfo(name=name, path=folder.resolve())
    if not download:
        return BaseModelInfo(name=name, path=Path(name))
    try:
        for weights in ("*.safetensors", "pytorch_model*.bin"):
            folder = _snapshot(name, revision, [*_SMALL_FILES, weights])
            if any(_weights(folder)) and (folder / "config.json").is_file():
                return BaseModelInfo(name=name, path=folder, revision=folder.name)
    except Exception as error:
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise InputError(
            f"base_model: {name} is neither a folder nor a model that the hub will give: {cause} "
            "For a private model, set HF_TOKEN."
        ) from None
    raise InputError(f"base_model: {name} has no transformers weights.")


def _snapshot(name: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import HfHubHTTPError

    def fetch(revision: str | None) -> Path:
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]
            )
        )

    try:
        return fetch(revision)
    except HfHubHTTPError:
        # A mirror's record of a model can name another commit than the one whose files it has.
        return fetch(Path(hf_hub_download(name, "config.json", revision=revision)).parent.name)


def _check_weights(name: str, folder: Path) -> None:
    index = folder / "model.safetensors.index.json"
    files = list(folder.glob("model.safetensors"))
    try:
        if index.exists() and not files:
            shards = set(json.loads(index.read_bytes())["weight_map"].values())
            files = [folder / shard for shard in sorted(shards)]
        for file in files:
            tensor_headers(file)
    except InputError as error:
        raise InputError(
            f"base_model: in {name}, {error} Is it a Git LFS pointer, or half a download?"
        ) from None
    except OSError as error:
        raise InputError(f"base_model: cannot read {error.filename}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"base_model: {index} is damaged.") from None


def _weights(folder: Path) -> list[Path]:
    return [*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")]
