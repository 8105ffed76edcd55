"""The settings of VeRL that follow from the model and the GPUs, and not from the recipe."""

from typing import Any

from magnon_verl.core.recipes import Recipe
from magnon_verl.core.trainer.launch.memory import plan_memory
from magnon_verl.core.trainer.launch.model_shape import ModelShape, empty_model
from magnon_verl.core.trainer.launch.packing import packing_settings
from magnon_verl.core.trainer.launch.run_spec import Hardware
from magnon_verl.core.trainer.launch.vllm_checks import check_division

_USUAL_GPU_GIB = 80


def model_settings(recipe: Recipe, hardware: Hardware, config: Any, model: Any) -> dict[str, Any]:
    """What to change in `config`. Raises `InputError` if the model cannot run on these GPUs.

    `model` is VeRL's model configuration, loaded.
    """
    if not hardware.sharded:
        return {}
    empty = empty_model(model)
    settings = packing_settings(config, empty)
    rollout = config.actor_rollout_ref.rollout
    if rollout.name != "vllm":
        return settings
    shape = ModelShape.of(empty, model)
    check_division(rollout, shape)
    if config.actor_rollout_ref.actor.strategy != "fsdp2":
        return settings
    measured = hardware.gpu.memory_gib if hardware.gpu else _USUAL_GPU_GIB
    given = {key.lstrip("+"): value for key, value in recipe.verl.items()}
    plan, offloading = plan_memory(config, shape, recipe.cluster.gpu_memory_gib or measured, given)
    print(plan)
    return settings | offloading
