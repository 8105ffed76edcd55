"""Estimates what one GPU must hold, and chooses the least offloading with which a run fits."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from omegaconf import OmegaConf

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.trainer.launch.model_shape import ModelShape

GIB = 2**30
# CUDA's contexts and NCCL's buffers, in the trainer's process and in vLLM's.
_OVERHEAD = 2 * GIB
# vLLM's activations and CUDA graphs, and the bucket in which VeRL sends it weights.
_SAMPLER_WORKSPACE, _WEIGHT_BUCKET = 2 * GIB, 2 * GIB
_MOST_FOR_SAMPLER = 0.9

_ENGINE = "actor_rollout_ref.actor.fsdp_config"
_SHARE = "actor_rollout_ref.rollout.gpu_memory_utilization"
_KEYS = {
    "optimizer_offload": f"{_ENGINE}.optimizer_offload",
    "param_offload": f"{_ENGINE}.param_offload",
    "sampler_share": _SHARE,
}


@dataclass(frozen=True)
class MemoryPlan:
    """A model, and the settings that decide where it is kept. Sizes are bytes on one GPU."""

    shape: ModelShape
    capacity: float
    shards: int
    tensor_parallel: int
    micro_batch_tokens: int
    longest: int
    """Tokens in a prompt and its response."""
    has_critic: bool
    shares_gpus: bool
    """Whether vLLM takes turns with the trainer, or has a pool of its own."""
    weight_bytes: int
    sampler_share: float
    optimizer_offload: bool
    param_offload: bool
    offload_policy: bool
    """FSDP2 keeps weights, gradients and Adam in the host's memory even during an update."""

    @classmethod
    def of(cls, config: Any, shape: ModelShape, gpu_gib: float) -> Self:
        """The plan that VeRL's configuration stands for."""
        actor, rollout = config.actor_rollout_ref.actor, config.actor_rollout_ref.rollout
        engine = actor.fsdp_config
        gpus = config.trainer.nnodes * config.trainer.n_gpus_per_node
        return cls(
            shape=shape,
            capacity=gpu_gib * GIB,
            shards=min(gpus, engine.fsdp_size) if engine.fsdp_size > 0 else gpus,
            tensor_parallel=rollout.tensor_model_parallel_size,
            micro_batch_tokens=actor.ppo_max_token_len_per_gpu,
            longest=config.data.max_prompt_length + config.data.max_response_length,
            has_critic=bool(config.critic.enable),
            shares_gpus=config.actor_rollout_ref.hybrid_engine,
            weight_bytes=4 if engine.model_dtype in ("fp32", "float32") else 2,
            sampler_share=rollout.gpu_memory_utilization,
            optimizer_offload=engine.optimizer_offload,
            param_offload=engine.param_offload,
            offload_policy=engine.offload_policy,
        )

    @property
    def updating(self) -> float:
        """During an update, while vLLM sleeps. The reference model stays in the host's memory."""
        trained = [self.shape.trained, *[self.shape.parameters] * self.has_critic]
        idle = [self._at_rest(count) for count in trained]
        peak = max(
            self._in_training(count) + sum(idle) - own
            for count, own in zip(trained, idle, strict=True)
        )
        return peak + self._forward_pass + _OVERHEAD

    @property
    def sampling(self) -> float:
        """While vLLM has its share."""
        taken = self.sampler_share * self.capacity + _WEIGHT_BUCKET + _OVERHEAD
        if not self.shares_gpus:
            return taken
        critic = self._at_rest(self.shape.parameters) if self.has_critic else 0
        return taken + self._at_rest(self.shape.trained) + critic

    @property
    def sampler_needs(self) -> float:
        """vLLM's 16-bit weights, and the keys and values of one longest sequence."""
        shape = self.shape
        kv_heads = math.ceil(shape.kv_heads / self.tensor_parallel)
        cache = self.longest * shape.layers * kv_heads * shape.head_size * 2 * 2
        return 2 * shape.parameters / self.tensor_parallel + cache + _SAMPLER_WORKSPACE

    @property
    def fits(self) -> bool:
        """Whether both phases fit on the GPU, and vLLM in its share."""
        within_share = self.sampler_needs <= self.sampler_share * self.capacity
        return within_share and max(self.updating, self.sampling) <= self.capacity

    def __str__(self) -> str:
        resting = {"the optimizer": self.optimizer_offload, "the weights": self.param_offload}
        offloaded = " and ".join(name for name, moved in resting.items() if moved) or "nothing"
        return (
            f"GPU memory, estimated: {_gib(self.updating)} to update and {_gib(self.sampling)} to "
            f"sample, of {_gib(self.capacity)}, with {offloaded} offloaded between updates."
        )

    def _at_rest(self, trained: int) -> float:
        weights = 0 if self.param_offload else self.shape.parameters
        moments = 0 if self.optimizer_offload else 2 * trained
        return 0 if self.offload_policy else self.weight_bytes * (weights + moments) / self.shards

    def _in_training(self, trained: int) -> float:
        """Weights, and for each trained one a gradient and Adam's two moments."""
        values = self.shape.parameters + 3 * trained
        return 0 if self.offload_policy else self.weight_bytes * values / self.shards

    @property
    def _forward_pass(self) -> float:
        shape = self.shape
        # Each layer's input is kept, one layer is computed again, and the logits have gradients.
        per_token = shape.hidden * (2 * shape.layers + 80) + 10 * shape.vocabulary
        # FSDP gathers the output layer and two others, in 16 bits, with their gradients.
        gathered = shape.vocabulary * shape.hidden + 2 * shape.parameters / shape.layers
        return self.micro_batch_tokens * per_token + 4 * gathered


def plan_memory(
    config: Any, shape: ModelShape, gpu_gib: float, given: Mapping[str, Any]
) -> tuple[MemoryPlan, dict[str, Any]]:
    """The first plan that fits, and its VeRL settings. Those in `given` are never changed."""
    start = MemoryPlan.of(config, shape, gpu_gib)
    free = {name for name, key in _KEYS.items() if key not in given}
    plan = _first_fit(start, free)
    if plan is None:
        raise InputError(_explain(start, free))
    settings = {key: getattr(plan, name) for name, key in _KEYS.items()}
    if plan.has_critic:
        for name in ("optimizer_offload", "param_offload", "offload_policy"):
            settings[f"critic.fsdp.{name}"] = getattr(plan, name)
    return plan, {key: v for key, v in settings.items() if v != OmegaConf.select(config, key)}


def _first_fit(start: MemoryPlan, free: set[str]) -> MemoryPlan | None:
    return next((plan for plan in _candidates(start, free) if plan.fits), None)


def _candidates(start: MemoryPlan, free: set[str]) -> Iterator[MemoryPlan]:
    """From the fastest on. vLLM gets room to cache many sequences before it gets only enough."""
    least = start.sampler_needs / start.capacity
    for wanted in (least + 0.15, least):
        share = min(math.ceil(wanted * 20) / 20, _MOST_FOR_SAMPLER)
        changes: dict[str, Any] = {"sampler_share": max(share, start.sampler_share)}
        for offload in ({}, {"optimizer_offload": True}, {"param_offload": True}):
            changes |= offload
            yield replace(start, **{name: changes[name] for name in changes.keys() & free})


def _explain(start: MemoryPlan, free: set[str]) -> str:
    *_, last = _candidates(start, free)
    if last.updating > last.capacity:
        where = f"each of {last.shards}" if last.shards > 1 else "one"
        problem = f"an update needs about {_gib(last.updating)} on {where}"
    elif last.sampler_needs > last.sampler_share * last.capacity:
        share = _gib(last.sampler_share * last.capacity)
        problem = f"vLLM needs about {_gib(last.sampler_needs)}, and its share is {share}"
    else:
        problem = f"vLLM and the resting trainer need about {_gib(last.sampling)} together"
    remedies = [words for words, plan in _remedies(start, free) if _first_fit(plan, set(_KEYS))]
    advice = "It would fit with " + ", or with ".join(remedies) if remedies else "Use larger GPUs"
    return (
        f"A model of {start.shape.parameters / 1e9:.1f} billion parameters does not fit in the "
        f"memory of {_gib(start.capacity)} GPUs: {problem}. {advice}. This is an estimate; to plan "
        "with another size, set cluster.gpu_memory_gib."
    )


def _remedies(start: MemoryPlan, free: set[str]) -> Iterator[tuple[str, MemoryPlan]]:
    """Changes that a user might make, in words, each with the plan that it leads to."""
    if _first_fit(start, set(_KEYS)):
        fixed = ", ".join(f"verl.{key}" for name, key in _KEYS.items() if name not in free)
        yield f"{fixed} left unset", start
        return
    shape = start.shape
    splits = [n for n in (1, 2, 4, 8) if n >= start.tensor_parallel and shape.heads % n == 0]
    larger = (
        replace(start, shards=start.shards * times, tensor_parallel=split)
        for times in (1, 2, 4, 8, 16, 32, 64)
        for split in splits or [start.tensor_parallel]
        if split == start.tensor_parallel or start.shards * times % split == 0
    )
    if plan := next((plan for plan in larger if _first_fit(plan, set(_KEYS))), None):
        split = plan.tensor_parallel > start.tensor_parallel
        also = f" and cluster.tensor_parallel={plan.tensor_parallel}" if split else ""
        yield f"{plan.shards} training GPUs{also}", plan
    shorter = replace(start, micro_batch_tokens=start.longest)
    yield f"training.micro_batch_tokens={start.longest}", shorter
    if shape.trained == shape.parameters:
        yield "lora.rank=16", replace(start, shape=replace(shape, trained=shape.parameters // 100))
    values = shape.parameters + 3 * shape.trained + 4 * shape.parameters * start.has_critic
    host = _gib(start.weight_bytes * values)
    on_host = replace(start, offload_policy=True)
    yield f"verl.{_ENGINE}.offload_policy=true (slow, in {host} of host memory)", on_host


def _gib(size: float) -> str:
    return f"{size / GIB:.0f} GiB"
