"""Refuses what vLLM would refuse only after Ray and the trainer had started.

The rules need no vLLM, so that a dry run applies them too. `nox -s vllm` holds them to vLLM's own.
"""

import dataclasses
import difflib
from importlib.util import find_spec
from typing import Any

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.trainer.launch.gpus import Gpu
from magnon_verl.core.trainer.launch.model_shape import ModelShape

_ROLLOUT = "verl.actor_rollout_ref.rollout"
_FIRST_WITH_BFLOAT16 = (8, 0)
_DTYPES = ("bfloat16", "float16", "float32", "auto", "half", "float")


def check_rollout(rollout: Any) -> None:
    """Check VeRL's `rollout` section by itself."""
    # vLLM would quietly sample at 0.01, while the trainer scored tokens at what was asked for.
    _require(rollout.temperature >= 0.01, "training.temperature", "0.01 or more")
    for prefix, sampling in {
        _ROLLOUT: rollout,
        f"{_ROLLOUT}.val_kwargs": rollout.val_kwargs,
    }.items():
        section = "training" if sampling is rollout else "validation"
        _require(0 <= sampling.temperature <= 2, f"{section}.temperature", "2 at most")
        _require(0 < sampling.top_p <= 1, f"{prefix}.top_p", "above 0, and 1 at most")
        whole = isinstance(sampling.top_k, int) and sampling.top_k >= -1
        _require(whole, f"{prefix}.top_k", "a whole number, or -1 for all tokens")
    share = rollout.gpu_memory_utilization
    _require(0 < share <= 1, f"{_ROLLOUT}.gpu_memory_utilization", "above 0, and 1 at most")
    _require(rollout.dtype in _DTYPES, f"{_ROLLOUT}.dtype", f"one of {', '.join(_DTYPES)}")
    _require(rollout.max_num_seqs >= 1, f"{_ROLLOUT}.max_num_seqs", "1 or more")
    _require(
        rollout.max_num_batched_tokens >= rollout.max_num_seqs,
        f"{_ROLLOUT}.max_num_batched_tokens",
        f"max_num_seqs ({rollout.max_num_seqs}) or more",
    )
    _require(
        rollout.max_model_len is None or rollout.max_model_len > rollout.prompt_length,
        f"{_ROLLOUT}.max_model_len",
        f"above training.max_prompt_tokens ({rollout.prompt_length})",
    )
    longest = rollout.prompt_length + rollout.response_length
    if (rollout.max_model_len or longest) < longest:
        raise InputError(
            f"{_ROLLOUT}.max_model_len is below the {longest} tokens of a prompt and its response, "
            "so answers that vLLM cut short would count as finished. Leave it unset, and lower "
            "training.max_response_tokens."
        )
    if rollout.engine_kwargs.vllm and find_spec("vllm"):
        _check_engine_arguments(rollout.engine_kwargs.vllm)


def check_division(rollout: Any, shape: ModelShape) -> None:
    """Tensor parallelism gives each GPU whole attention heads, and shares or repeats KV heads."""

    def divides(size: int) -> bool:
        return shape.heads % size == 0 and not (shape.kv_heads % size and size % shape.kv_heads)

    if not divides(rollout.tensor_model_parallel_size):
        sizes = ", ".join(str(size) for size in range(1, 9) if divides(size))
        raise InputError(
            f"cluster.tensor_parallel is {rollout.tensor_model_parallel_size}, and vLLM cannot "
            f"divide {shape.heads} attention heads and {shape.kv_heads} key-value heads among so "
            f"many GPUs. It can be {sizes}."
        )


def check_context(rollout: Any, hf_config: Any) -> None:
    """VeRL's server does not start with a longer context than the model's."""
    context = getattr(hf_config.get_text_config(), "max_position_embeddings", None)
    if context and rollout.max_model_len:
        at_most = f"{context} at most, which is the model's context"
        _require(rollout.max_model_len <= context, f"{_ROLLOUT}.max_model_len", at_most)


def check_gpu(rollout: Any, gpu: Gpu) -> None:
    """Check that this GPU, and its machine, can run vLLM as configured."""
    if gpu.compiler_problem:
        raise InputError(gpu.compiler_problem)
    if rollout.dtype == "bfloat16" and gpu.capability < _FIRST_WITH_BFLOAT16:
        engines = (f"+verl.actor_rollout_ref.{role}.fsdp_config" for role in ("actor", "ref"))
        halves = " ".join(f"{engine}.mixed_precision.param_dtype=fp16" for engine in engines)
        raise InputError(f"A {gpu.name} has no bfloat16. Set {_ROLLOUT}.dtype=float16 {halves}")


def _check_engine_arguments(given: Any) -> None:
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.entrypoints.openai.cli_args import FrontendArgs

    known = [f.name for kind in (AsyncEngineArgs, FrontendArgs) for f in dataclasses.fields(kind)]
    for name in given:
        if name.partition(".")[0].replace("-", "_") not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise InputError(f"{_ROLLOUT}.engine_kwargs.vllm: vLLM has no argument {name}.{hint}")


def _require(holds: bool, key: str, what: str) -> None:
    if not holds:
        raise InputError(f"vLLM needs {key} to be {what}.")
