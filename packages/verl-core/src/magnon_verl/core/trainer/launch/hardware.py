"""Fits a recipe's `cluster` section to the GPUs that are there."""

from collections.abc import Sequence

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.trainer.launch.run_spec import Hardware

_USUAL_GPUS = 8


def choose_hardware(recipe: Recipe, gpus_by_node: Sequence[int] | None) -> Hardware:
    """`gpus_by_node` is None in a dry run, which takes the recipe's word for what exists."""
    cluster = recipe.cluster
    pool = cluster.rollout_gpus_per_node
    wants_gpus = cluster.nodes > 1 or cluster.tensor_parallel > 1 or cluster.gpus_per_node or pool
    found = sorted(filter(None, gpus_by_node or ()), reverse=True)
    no_gpus = gpus_by_node is not None and not found
    if cluster.device == "cpu" or (cluster.device == "auto" and no_gpus and not wants_gpus):
        _check_samples(recipe, cluster.cpu_ranks, "ranks", "cluster.cpu_ranks")
        return Hardware(device="cpu", gpus_per_node=cluster.cpu_ranks)
    if cluster.cpu_ranks > 1:
        raise InputError("cluster.cpu_ranks is for a CPU. Set cluster.device=cpu as well.")
    if no_gpus:
        raise InputError("The recipe asks for GPUs, and none is visible. Set cluster.device=cpu.")
    per_node = found[: cluster.nodes][-1] if found else _USUAL_GPUS
    # A pool goes on nodes of its own if there are any, and else beside the training GPUs.
    beside = pool if max(len(found), cluster.nodes) < cluster.nodes + cluster.rollout_nodes else 0
    training = cluster.gpus_per_node or max(per_node - beside, 1)
    needed = training * cluster.nodes + pool * cluster.rollout_nodes
    if found and (len(found) < cluster.nodes or per_node < training or sum(found) < needed):
        raise InputError(
            f"The recipe needs {needed} GPUs, with {training} on each of {cluster.nodes} nodes "
            f"for training, but the nodes have {found}. Check `cluster`, CUDA_VISIBLE_DEVICES "
            "and RAY_ADDRESS."
        )
    _check_division(recipe, training * cluster.nodes)
    return Hardware(device="gpu", gpus_per_node=training)


def _check_division(recipe: Recipe, training_gpus: int) -> None:
    cluster = recipe.cluster
    generating = cluster.rollout_gpus_per_node * cluster.rollout_nodes or training_gpus
    if generating % cluster.tensor_parallel:
        raise InputError(
            f"cluster.tensor_parallel is {cluster.tensor_parallel}, which does not divide the "
            f"{generating} GPUs that generate."
        )
    _check_samples(recipe, training_gpus, "GPUs", "cluster.gpus_per_node")


def _check_samples(recipe: Recipe, ranks: int, unit: str, key: str) -> None:
    samples = recipe.training.prompts_per_step * recipe.training.rollout_n
    if samples % ranks:
        raise InputError(
            f"A step's {samples} samples do not divide among {ranks} {unit}. Change "
            f"training.prompts_per_step or {key}."
        )
