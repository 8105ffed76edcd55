"""Checks a multi-turn row, and settles how its episodes are played, without running anything."""

import json
from dataclasses import replace

from pydantic import ValidationError

from magnon_verl.core.machinery import registry
from magnon_verl.core.protocol.errors import TaskError, explain
from magnon_verl.core.protocol.reward import Bounds
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.scoring.plan import (
    EnvCase,
    Plan,
    RewardPlanner,
    SettingsByName,
    parse_options,
)

_BUDGET_KEYS = ("timeout_s", "memory_mb")


class EpisodePlanner:
    """Plans multi-turn rows. `settings` are by the environments' full names."""

    def __init__(self, rewards: RewardPlanner, settings: SettingsByName) -> None:
        self._rewards = rewards
        self._settings = settings
        for name, given in settings.items():
            parse_options(name, registry.get_env(name), given, rewards.timeout_s)

    def plan(self, row: TaskRow, *, cache: bool) -> Plan:
        """The row's plan. With `cache`, the rewards that its episodes call use the cache."""
        assert row.env is not None
        name = registry.env_name(row.env)
        timeout_s = self._rewards.timeout_s
        given = self._settings.get(name, {})
        settings, budget = parse_options(name, registry.get_env(name), given, timeout_s)
        judged = judged_row(row)
        plan = self._rewards.plan(judged) if judged else Plan({}, {}, Bounds())
        # The rewards' workers run under the environment's, and count towards its memory.
        nested_mb = sum(part.case.budget.memory_mb for part in plan.components.values())
        scoring = {
            "timeout_s": timeout_s,
            "settings": {reward: dict(own) for reward, own in self._rewards.settings.items()},
            "cache": cache,
        }
        case = EnvCase(
            env=name,
            settings_json=settings.model_dump_json(),
            budget=replace(budget, memory_mb=budget.memory_mb + nested_mb),
            task_json=json.dumps(row.task),
            prompt=row.messages,
            rewards=tuple(plan.weights),
            scoring_json=json.dumps(scoring),
        )
        return replace(plan, episode=case)


def split_settings(settings: SettingsByName) -> tuple[SettingsByName, SettingsByName]:
    """The settings of rewards, and those of environments.

    Where the two share a name, each takes the keys that it declares.
    """
    of_rewards, of_envs = {}, {}
    for name, given in settings.items():
        env = registry.env_name(name)
        if env not in registry.names("envs") or (env != name and name in registry.names("rewards")):
            of_rewards[name] = given
        elif env not in registry.names("rewards"):
            of_envs[env] = given
        else:
            own = {*registry.get_env(env).settings_type.model_fields, *_BUDGET_KEYS}
            shared = {*registry.get_reward(env).settings_type.model_fields, *_BUDGET_KEYS}
            of_envs[env] = {key: value for key, value in given.items() if key in own}
            of_rewards[env] = {k: v for k, v in given.items() if k in shared or k not in own}
    return of_rewards, of_envs


def judged_row(row: TaskRow) -> TaskRow | None:
    """The single-turn row behind `judge` in a multi-turn row's episodes, if it has a reward."""
    assert row.env is not None
    kind = registry.get_env(row.env)
    try:
        kind.task_type.model_validate_json(json.dumps(row.task))
        if reward := kind.reward_for(row.task):
            return TaskRow.model_validate({"id": row.id, "reward": reward, "task": row.task})
    except ValidationError as error:
        raise TaskError(f"The task does not fit {row.env}: {explain(error)}") from None
    if kind.needs_reward():
        raise TaskError(f"{row.env} needs a `reward` key in the task, to judge the answer with.")
    return None


def in_env(row: TaskRow, env: str) -> TaskRow:
    """A row as a task of an environment. A single-turn row's reward goes on judging it."""
    name = registry.env_name(env)
    registry.get_env(name)
    if row.env is not None:
        return row.model_copy(update={"env": name})
    changes = {
        "env": name,
        "reward": None,
        "task": {**row.task, "reward": row.reward},
        "solution": (row.solution,) if isinstance(row.solution, str) else row.solution,
    }
    return row.model_copy(update=changes)
