"""Every check that needs no training stack, so that most mistakes are reported at once."""

import hashlib
import os
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import metadata

from magnon_verl.core.episodes.search import require_snapshots
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InfrastructureError, InputError, TaskError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.protocol.run_hook import DataFile, RunInfo
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.runs.records import validation_sampling
from magnon_verl.core.scoring.connect import ROUTER_VARIABLE, connect
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.core.trainer.launch.base_model import find_model
from magnon_verl.core.trainer.launch.imported import check_importers
from magnon_verl.core.trainer.launch.steering_checks import read_validation_sets, stage_steering
from magnon_verl.core.trainer.launch.stored_tasks import stored_tasks
from magnon_verl.core.trainer.launch.tasks import Tasks, gather_tasks, needs_hub, needs_importing
from magnon_verl.core.trainer.rollout.training_data import stage_training_data

_STACK = {"verl", "torch", "transformers", "ray", "vllm", "transferqueue"}
_TRIED_TASKS = 3
_WEIGHTS_HINT = (
    "The weights in the recipe's reward_config choose the rewards of every task. To keep each "
    "task's own reward, use a recipe that gives no weight."
)
# A checkpoint restores these, whatever the configuration says.
_OPTIMIZER_STATE = (".optim.lr", ".optim.betas", ".optim.weight_decay")


def with_environment(recipe: Recipe) -> Recipe:
    """The recipe, with addresses that it leaves open taken from the environment."""
    address = recipe.ray_address or os.environ.get("RAY_ADDRESS") or None
    if address and address.startswith(("http://", "https://")):
        raise InputError(
            f"{address} is a Ray Jobs address. Give the cluster's ray://HOST:10001 address, or "
            "run this command inside a Ray job with ray_address=auto."
        )
    return recipe.model_copy(
        update={
            "ray_address": None if address == "local" else address,
            "reward_router": recipe.reward_router or os.environ.get(ROUTER_VARIABLE) or None,
        }
    )


def prepare(
    recipe: Recipe, directory: RunDirectory, *, dry_run: bool, accept_new_versions: bool = False
) -> RunInfo:
    """Check the recipe against its tasks, rewards, model and earlier attempt, and write the tasks.

    A dry run contacts nothing and installs nothing.
    """
    earlier = directory.info() if directory.exists() else None
    checkpoints = directory.checkpoints()
    resumed = earlier if checkpoints else None
    stored = stored_tasks(recipe, resumed, directory) if resumed else None
    if stored or not (dry_run and (needs_hub(recipe) or needs_importing(recipe))):
        tasks = stored or gather_tasks(recipe)
    else:
        tasks = None
        check_importers(recipe)
    versions = _check_rewards(recipe, tasks, dry_run)
    sets = read_validation_sets(recipe, dry_run=dry_run)
    for name, rows in sets.items():
        _check_rewards(recipe, Tasks({"test": list(rows)}, name), dry_run)
    same_model = resumed and resumed.base_model.name == recipe.base_model
    run = RunInfo(
        run_id=earlier.run_id if earlier else uuid.uuid4().hex,
        attempt=earlier.attempt + 1 if earlier else 1,
        started=datetime.now(UTC),
        directory=directory.path,
        recipe_name=recipe.name,
        recipe=recipe.model_dump(mode="json"),
        device="cpu",
        base_model=find_model(
            recipe.base_model,
            download=not dry_run,
            revision=resumed.base_model.revision if resumed and same_model else None,
        ),
        data=_data_files(tasks, directory) if tasks else (),
        packages=_packages(),
        rewards=versions,
        resumed_from=checkpoints[-1] if checkpoints else None,
    )
    if resumed:
        _refuse_changes(resumed, run, accept_new_versions)
    if tasks:
        stage_training_data(recipe, tasks.splits, directory, dry_run=dry_run)
        stage_steering(recipe, tasks.splits["train"], sets, directory)
        for data in run.data:
            with replacing(data.path) as file:
                file.write(tasks.text(data.split))
    return run


def _check_rewards(recipe: Recipe, tasks: Tasks | None, dry_run: bool) -> dict[str, dict[str, str]]:
    rows = [row for split in tasks.splits.values() for row in split] if tasks else []
    names = sorted({name for row in rows for name in _judges(row)} | set(recipe.reward_weights))
    if recipe.reward_router:
        if dry_run:
            return {}
        with connect(recipe.reward_router, settings=recipe.scoring_settings) as router:
            versions = router.versions(names)
            # Only the router knows its rewards' bounds, and so whether the weights are sound.
            for row in rows[-1:]:
                if (verdict := router.score(row.answered(""))).reason == "router_refused":
                    raise InputError(f"The task {row.id}: {verdict.feedback}")
            return versions
    with Scorer(workers=1, settings=recipe.scoring_settings) as scorer:
        by_judge: dict[str, list[TaskRow]] = {}
        for row in rows:
            try:
                scorer.plan(row)
                if recipe.env.search_calls and row.env:
                    require_snapshots(row)
            except (InputError, TaskError) as error:
                is_reassigned = isinstance(error, TaskError) and row.reward == recipe.reward_weights
                hint = f". {_WEIGHTS_HINT}" if is_reassigned else ""
                raise InputError(f"The task {row.id}: {error}{hint}") from None
            by_judge.setdefault(" ".join(_judges(row)), []).append(row)
        for similar in () if dry_run else by_judge.values():
            _try_tasks(scorer, similar[:_TRIED_TASKS])
        return scorer.versions(names)


def _judges(row: TaskRow) -> list[str]:
    if row.env is None:
        return list(row.weights)
    called = row.task.get("reward")
    return [
        row.env,
        *([called] if isinstance(called, str) else called if isinstance(called, dict) else ()),
    ]


def _try_tasks(scorer: Scorer, rows: list[TaskRow]) -> None:
    """This installs the native tools. One broken task is masked in training; all are a mistake."""
    for row in rows:
        if (verdict := scorer.check(row).result()).status != "error":
            return
    kind = InputError if verdict.reason == "broken_task" else InfrastructureError
    raise kind(f"None of the first tasks can be scored. {row.id}: {verdict.feedback}")


def _data_files(tasks: Tasks, directory: RunDirectory) -> tuple[DataFile, ...]:
    return tuple(
        DataFile(
            split=split,
            path=directory.data_folder / f"{split}.jsonl",
            sha256=hashlib.sha256(tasks.text(split).encode()).hexdigest(),
            rows=len(rows),
            source=tasks.source,
        )
        for split, rows in tasks.splits.items()
    )


def _packages() -> dict[str, str]:
    installed = {(found.name or "").lower(): found for found in metadata.distributions()}
    return {
        name: found.version
        for name, found in sorted(installed.items())
        if name in _STACK or name.startswith("magnon-verl")
    }


def _refuse_changes(earlier: RunInfo, run: RunInfo, accept_new_versions: bool) -> None:
    before, now = _fixed(earlier), _fixed(run)
    remedy = "Restore it, or start a new run with another --run-dir."
    settings, added = _settings_of(earlier), _settings_of(run)
    # An upgrade may add settings to a shipped recipe. Those that the run began with must stay.
    before["the setting of a reward"] = settings
    now["the setting of a reward"] = {key: added.pop(key) for key in settings if key in added}
    for what, value in before.items():
        if now.get(what, value) != value:
            raise InputError(
                f"Cannot resume {run.directory}: {what} changed from {value} to {now[what]}. "
                f"{remedy}"
            )
    if accept_new_versions:
        return
    if added:
        raise InputError(
            f"Cannot resume {run.directory}: the setting of a reward changed, since the recipe "
            f"now also sets {added}. {remedy} To go on with these, add --accept-new-versions."
        )
    for name, versions in earlier.rewards.items():
        if changed := _differences(versions, run.rewards.get(name, {})):
            raise InputError(
                f"Cannot resume {run.directory}: the reward {name} changed ({changed}). {remedy} "
                "To go on with the new version, add --accept-new-versions."
            )


def _settings_of(run: RunInfo) -> dict[str, object]:
    by_reward = Recipe.model_validate(run.recipe).scoring_settings
    return {f"{name}.{key}": own[key] for name, own in by_reward.items() for key in own}


def _fixed(run: RunInfo) -> dict[str, object]:
    """What must stay the same for a run's history to be of one experiment."""
    recipe = Recipe.model_validate(run.recipe)
    return {
        "algorithm": recipe.algorithm,
        "base_model": recipe.base_model,
        "lora": recipe.lora.model_dump(),
        "chat_template": recipe.chat_template,
        "warm_start": recipe.warm_start.model_dump(),
        "the weight of a reward": recipe.reward_weights,
        "training.truncated": recipe.training.truncated,
        "training.prompts_per_step": recipe.training.prompts_per_step,
        "training.learning_rate": recipe.training.learning_rate,
        "(validation.samples, validation.temperature)": validation_sampling(run.recipe),
        "critic.learning_rate": recipe.critic.learning_rate,
        "a setting of VeRL's optimizer": {
            key.lstrip("+"): value
            for key, value in recipe.verl.items()
            if key.endswith(_OPTIMIZER_STATE)
        },
        **{f"the {data.split} data": f"sha256:{data.sha256[:12]}" for data in run.data},
    }


def _differences(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    keys = [key for key in {**before, **now} if before.get(key) != now.get(key)]
    return ", ".join(f"{key} {before.get(key)} to {now.get(key)}" for key in keys)
