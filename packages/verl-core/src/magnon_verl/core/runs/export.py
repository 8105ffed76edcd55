"""Writes a checkpoint's model as a Hugging Face folder, with a model card."""

import secrets
import shutil
from pathlib import Path
from typing import Literal

from magnon_verl.core.machinery.extras import require_extra
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.run_hook import Checkpoint
from magnon_verl.core.runs.directory import RunDirectory
from magnon_verl.core.runs.model_card import model_card
from magnon_verl.core.runs.weights import make_loadable, tensor_headers, update_json

Dtype = Literal["float32", "bfloat16", "float16"]

_INDEX = "model.safetensors.index.json"


def export_model(
    run: RunDirectory,
    folder: Path,
    step: int | Literal["best"] | None = None,
    dtype: Dtype | None = None,
) -> Checkpoint:
    """Copy out the latest checkpoint, the best or a step's. `folder` appears whole or never."""
    checkpoint = _choose(run, step)
    source = checkpoint.path / "actor" / "huggingface"
    if not (any(source.glob("*.safetensors")) and (source / "config.json").is_file()):
        raise InputError(
            f"{source} holds no model. The run must keep hf_model among "
            "verl.actor_rollout_ref.actor.checkpoint.save_contents."
        )
    if dtype:
        require_extra("train", "Changing the dtype")
    folder = folder.expanduser().resolve()
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another with -o.")
    card = model_card(run, checkpoint.step, folder.name)
    staged = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.tmp")
    try:
        skipped = shutil.ignore_patterns("*.safetensors") if dtype else None
        shutil.copytree(source, staged, ignore=skipped)
        if dtype:
            _convert(source, staged, dtype)
        make_loadable(staged)
        (staged / "README.md").write_text(card, encoding="utf-8")
        staged.rename(folder)
    except InputError as error:
        raise InputError(f"The checkpoint's {error} Choose another with --step.") from None
    except OSError as error:
        raise InputError(f"Cannot export {source} to {folder}: {error}") from None
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    return checkpoint


def _choose(run: RunDirectory, step: int | Literal["best"] | None) -> Checkpoint:
    run.info()
    kept = {checkpoint.step: checkpoint for checkpoint in run.checkpoints()}
    if not kept:
        raise InputError(f"{run.path} has no checkpoint yet. One comes every training.save_every.")
    if step == "best":
        if best := run.best_checkpoint():
            return best
        raise InputError(f"{run.path} has no checkpoint of a validated step, so none is the best.")
    if step is not None and step not in kept:
        steps = ", ".join(map(str, kept))
        raise InputError(f"{run.path} has no checkpoint of step {step}. It has: {steps}.")
    return kept[max(kept) if step is None else step]


def _convert(source: Path, target: Path, dtype: Dtype) -> None:
    import torch
    from safetensors.torch import load_file, save_file

    size = 0
    for file in source.glob("*.safetensors"):
        tensor_headers(file)
        tensors = {
            name: tensor.to(getattr(torch, dtype)) if tensor.is_floating_point() else tensor
            for name, tensor in load_file(file).items()
        }
        save_file(tensors, target / file.name, metadata={"format": "pt"})
        size += sum(tensor.nbytes for tensor in tensors.values())
    if (target / _INDEX).exists():
        update_json(target / _INDEX, metadata={"total_size": size})
