"""Checks a row, and settles how answers to it are scored, without running anything."""

import json
import math
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from pydantic import JsonValue, ValidationError

from magnon_verl.core.machinery import registry
from magnon_verl.core.protocol.environment import AnyEnv
from magnon_verl.core.protocol.errors import (
    InputError,
    MagnonError,
    PluginError,
    TaskError,
    explain,
)
from magnon_verl.core.protocol.reward import AnyReward, Bounds, Budget, Settings
from magnon_verl.core.protocol.rows import Message, Task, TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.cache import key_of
from magnon_verl.core.scoring.judge import Case
from magnon_verl.core.scoring.weights import (
    ONLY_IF,
    Gates,
    check_lead,
    check_weights,
    combine,
    gates_of,
    heaviest,
)

SettingsByName = Mapping[str, Mapping[str, JsonValue]]

_KEPT_PLANS = 1024


@dataclass(frozen=True)
class Component:
    """One of a row's rewards, with the task parsed for it."""

    reward: AnyReward
    task: Task
    case: Case

    @cached_property
    def affinity(self) -> str:
        """Equal for components that share their preparation."""
        return str(hash(self.case))

    @cached_property
    def identity(self) -> bytes:
        """The digest of all that a verdict depends on, other than the response."""
        return key_of(registry.versions("rewards", self.case.reward), self.case)


@dataclass(frozen=True)
class EnvCase:
    """An environment, its settings and a task: with the turns, all that a verdict depends on."""

    env: str
    settings_json: str
    budget: Budget
    task_json: str
    prompt: tuple[Message, ...]
    rewards: tuple[str, ...]
    """The rewards that the task names."""
    scoring_json: str
    """The options with which `MultiTurnEnv.judge` scores."""

    @property
    def lane(self) -> str:
        """Cases of one lane share workers, and so a memory budget."""
        return " ".join(("env", self.env, *self.rewards))

    @property
    def affinity(self) -> str:
        """Equal for cases that share their preparation."""
        return str(hash((self.env, self.task_json)))


@dataclass(frozen=True)
class Plan:
    """How answers to one row are scored."""

    weights: Mapping[str, float]
    components: Mapping[str, Component]
    bounds: Bounds
    episode: EnvCase | None = None
    """For a multi-turn row. The other fields are then of the reward that its task names, if any."""
    gates: Gates = field(default_factory=dict)

    @property
    def lead(self) -> Component:
        """The component that decides the status."""
        return self.components[heaviest(self.weights)]

    def combine(self, id: str, verdicts: Mapping[str, Verdict]) -> Verdict:
        """The sample's verdict, from those of its components."""
        return combine(id, self.weights, verdicts, self.bounds, self.gates)


class RewardPlanner:
    """Plans single-turn rows. `timeout_s` and `settings` are those of `Scorer`."""

    def __init__(self, timeout_s: float | None, settings: SettingsByName) -> None:
        self.timeout_s = timeout_s
        self.settings = settings
        self._rewards: dict[str, tuple[AnyReward, str]] = {}
        self._plans: dict[bytes, Plan] = {}
        for name in settings:
            self._configured(name)

    def plan(self, row: TaskRow) -> Plan:
        """The row's plan. It raises what `Scorer.plan` does."""
        # The answers to a task come together, so it is parsed once for them all. Equal dicts may
        # hold different JSON, such as 1 and true, so the key is their bytes.
        key = pickle.dumps((row.reward, row.task))
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= _KEPT_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._plan(row)
        return plan

    def _plan(self, row: TaskRow) -> Plan:
        weights = row.weights
        task_json = json.dumps(row.task)
        components = {name: self._component(name, task_json) for name in weights}
        lead = components[heaviest(weights)]
        bounds = lead.reward.bounds(lead.task)
        gates = gates_of(weights, row.task, self.settings)
        if isinstance(gated := row.task.get(ONLY_IF), dict):
            # A recipe may take a reward's weight away, but a misspelt name would lose its gate.
            for name in gated.keys() - weights.keys():
                registry.entry_point("rewards", name)
        check_weights(weights, bounds, gates)
        check_lead(weights, {name for name in weights if components[name].reward.secondary})
        return Plan(weights, components, bounds, gates=gates)

    def _component(self, name: str, task_json: str) -> Component:
        reward, settings_json = self._configured(name)
        try:
            task = reward.task_type.model_validate_json(task_json)
        except ValidationError as error:
            raise TaskError(f"The task does not fit {name}: {explain(error)}") from None
        return Component(reward, task, Case(name, settings_json, reward.budget, task_json))

    def _configured(self, name: str) -> tuple[AnyReward, str]:
        if name not in self._rewards:
            kind = registry.get_reward(name)
            given = {k: v for k, v in self.settings.get(name, {}).items() if k != ONLY_IF}
            settings, budget = parse_options(name, kind, given, self.timeout_s)
            self._rewards[name] = kind(settings, budget), settings.model_dump_json()
        return self._rewards[name]


def parse_options(
    name: str,
    kind: type[AnyReward] | type[AnyEnv],
    options: Mapping[str, JsonValue],
    timeout_s: float | None,
) -> tuple[Settings, Budget]:
    """The settings and the budget that a user's options give a reward or an environment."""
    given = dict(options)
    default = kind.default_budget
    cpu_s = given.pop("timeout_s", default.cpu_s if timeout_s is None else timeout_s)
    memory_mb = given.pop("memory_mb", default.memory_mb)
    budget = replace(
        default,
        cpu_s=_positive(cpu_s, f"{name}: timeout_s"),
        memory_mb=math.ceil(_positive(memory_mb, f"{name}: memory_mb")),
    )
    try:
        return kind.settings_type.model_validate(given), budget
    except ValidationError as error:
        known = ", ".join([*kind.settings_type.model_fields, "timeout_s", "memory_mb"])
        raise InputError(f"Settings of {name}: {explain(error)}. It has {known}.") from None


def unplannable(row: TaskRow, error: MagnonError) -> Verdict:
    """The `error` verdict for a row that could not be planned."""
    reason = getattr(error, "reason", "bad_row")
    if isinstance(error, PluginError):
        reason = "broken_plugin"
    return Verdict.error(reason, str(error)).model_copy(update={"id": row.id})


def _positive(value: object, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"{what} must be a number above zero, not {value!r}.")
    return float(value)
