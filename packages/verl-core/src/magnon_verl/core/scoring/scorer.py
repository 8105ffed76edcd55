"""Scores samples on this machine: dispatch, sharing of identical answers, cache and weights."""

import hashlib
import json
import logging
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar, cast

from pydantic import JsonValue, ValidationError

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.pool import Pool
from magnon_verl.core.machinery.supervisor import WorkerDied
from magnon_verl.core.protocol.environment import AnyEnv
from magnon_verl.core.protocol.errors import (
    BudgetExceeded,
    InputError,
    MagnonError,
    PluginError,
    TaskError,
    explain,
)
from magnon_verl.core.protocol.reward import AnyReward, Bounds, Budget, Settings
from magnon_verl.core.protocol.rows import Sample, Task, TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring import judge
from magnon_verl.core.scoring.backend import ScoringBackend, oversized
from magnon_verl.core.scoring.cache import VerdictCache
from magnon_verl.core.scoring.multi_turn import play
from magnon_verl.core.scoring.multi_turn.planning import judged_row, split_settings
from magnon_verl.core.scoring.multi_turn.state import EnvCase, Episode
from magnon_verl.core.scoring.weights import check_lead, check_weights, combine, heaviest

log = logging.getLogger(__name__)

RowT = TypeVar("RowT", bound=TaskRow)


@dataclass(frozen=True)
class Component:
    """One of a row's rewards, with the task parsed for it."""

    reward: AnyReward
    task: Task
    case: judge.Case


@dataclass(frozen=True)
class Plan:
    """How answers to one row are scored."""

    weights: Mapping[str, float]
    components: Mapping[str, Component]
    bounds: Bounds
    episode: EnvCase | None = None
    """For a multi-turn row. The other fields are then of the reward that its task names, if any."""

    @property
    def lead(self) -> Component:
        """The component that decides the status."""
        return self.components[heaviest(self.weights)]


class Scorer(ScoringBackend):
    """Scores samples in a pool of warm workers.

    `timeout_s` is the CPU budget of an answer, for all rewards or by name. `settings` are by
    reward name; besides a reward's own, `timeout_s` and `memory_mb` set its budget.
    """

    def __init__(
        self,
        *,
        workers: int | None = None,
        timeout_s: float | None = None,
        settings: Mapping[str, Mapping[str, JsonValue]] | None = None,
        cache: bool = True,
        pool: Pool | None = None,
    ) -> None:
        self.pool = pool or Pool(workers)
        self.window = max(self.window, 32 * self.pool.workers)
        self._timeout_s = timeout_s
        self._settings = settings or {}
        self._reward_settings, self._env_settings = split_settings(self._settings)
        self._cache = VerdictCache() if cache else None
        self._rewards: dict[str, tuple[AnyReward, str]] = {}
        self._running: dict[bytes, Future[Verdict]] = {}
        self._lock = threading.Lock()
        for name in self._reward_settings:
            self._configured(name)
        for name, given in self._env_settings.items():
            self._options(name, registry.get_env(name), given)

    def plan(self, row: TaskRow) -> Plan:
        """Check a row without running anything.

        Raises `InputError` for an unknown reward or bad weights, `TaskError` for a task that does
        not fit its reward's schema, and `PluginError` for a reward that cannot be loaded.
        """
        if row.env is not None:
            return self._plan_episode(row, registry.env_name(row.env))
        weights = row.weights
        task_json = json.dumps(row.task)
        components = {}
        for name in weights:
            reward, settings_json = self._configured(name)
            try:
                task = reward.task_type.model_validate_json(task_json)
            except ValidationError as error:
                raise TaskError(f"The task does not fit {name}: {explain(error)}") from None
            case = judge.Case(name, settings_json, reward.budget, task_json)
            components[name] = Component(reward, task, case)
        lead = components[heaviest(weights)]
        bounds = lead.reward.bounds(lead.task)
        check_weights(weights, bounds)
        check_lead(weights, {name for name in weights if components[name].reward.secondary})
        return Plan(weights, components, bounds)

    def vet(self, row: TaskRow) -> None:
        # A broken task or plugin is a result, and gets its `error` verdict.
        with suppress(TaskError, PluginError):
            self.plan(row)

    def submit(self, sample: Sample) -> Future[Verdict]:
        return self._submit(sample, sample.response)

    def check(self, row: TaskRow) -> Future[Verdict]:
        """Prepare a task without an answer: a `pass` if it is usable, else an `error`.

        This also installs the native tools that it needs.
        """
        return self._submit(row, None)

    def versions(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        rewards, envs = registry.names("rewards"), registry.names("envs")
        return {
            name: registry.versions("envs", env)
            if name not in rewards and (env := registry.env_name(name)) in envs
            else registry.versions("rewards", name)
            for name in names
        }

    def variant(
        self,
        *,
        timeout_s: float | None,
        settings: Mapping[str, Mapping[str, JsonValue]],
        cache: bool,
    ) -> "Scorer":
        """A scorer on the same workers, with these options over this one's. Do not close it."""
        other = Scorer(
            timeout_s=timeout_s or self._timeout_s,
            settings={
                name: {**self._settings.get(name, {}), **settings.get(name, {})}
                for name in (*self._settings, *settings)
            },
            cache=False,
            pool=self.pool,
        )
        other._cache = self._cache if cache else None
        return other

    def close(self) -> None:
        self.pool.close()
        if self._cache:
            self._cache.close()

    def _submit(self, row: TaskRow, response: str | tuple[str, ...] | None) -> Future[Verdict]:
        try:
            plan = self.plan(row)
        except MagnonError as error:
            reason = getattr(error, "reason", "bad_row")
            reason = "broken_plugin" if isinstance(error, PluginError) else reason
            return _done(Verdict.error(reason, str(error)).model_copy(update={"id": row.id}))
        if plan.episode:
            turns = (response,) if isinstance(response, str) else response
            episode = {"": self._start_episode(plan, plan.episode, turns)}
            return _when_all(episode, lambda found: found[""].model_copy(update={"id": row.id}))
        assert response is None or isinstance(response, str)
        parts = {name: self._start(part, response) for name, part in plan.components.items()}
        return _when_all(parts, lambda found: combine(row.id, plan.weights, found, plan.bounds))

    def _configured(self, name: str) -> tuple[AnyReward, str]:
        if name not in self._rewards:
            kind = registry.get_reward(name)
            settings, budget = self._options(name, kind, self._reward_settings.get(name, {}))
            self._rewards[name] = kind(settings, budget), settings.model_dump_json()
        return self._rewards[name]

    def _options(
        self, name: str, kind: type[AnyReward] | type[AnyEnv], options: Mapping[str, JsonValue]
    ) -> tuple[Settings, Budget]:
        given, budget = dict(options), kind.default_budget
        cpu_s = given.pop("timeout_s", budget.cpu_s if self._timeout_s is None else self._timeout_s)
        memory_mb = given.pop("memory_mb", budget.memory_mb)
        budget = replace(
            budget,
            cpu_s=_positive(cpu_s, f"{name}: timeout_s"),
            memory_mb=math.ceil(_positive(memory_mb, f"{name}: memory_mb")),
        )
        try:
            return kind.settings_type.model_validate(given), budget
        except ValidationError as error:
            known = ", ".join([*kind.settings_type.model_fields, "timeout_s", "memory_mb"])
            raise InputError(f"Settings of {name}: {explain(error)}. It has {known}.") from None

    def _plan_episode(self, row: TaskRow, name: str) -> Plan:
        kind = registry.get_env(name)
        settings, budget = self._options(name, kind, self._env_settings.get(name, {}))
        plan = self.plan(judged) if (judged := judged_row(row)) else Plan({}, {}, Bounds())
        # The rewards' workers run under the environment's, and count towards its memory.
        nested_mb = sum(part.case.budget.memory_mb for part in plan.components.values())
        scoring = {
            "timeout_s": self._timeout_s,
            "settings": {reward: dict(given) for reward, given in self._reward_settings.items()},
            "cache": self._cache is not None,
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

    def _start_episode(
        self, plan: Plan, case: EnvCase, turns: tuple[str, ...] | None
    ) -> Future[Verdict]:
        if turns and (verdict := oversized(turns)):
            return _done(Episode(case).ended(verdict).verdict or verdict)

        def dispatch(remember: Callable[[Verdict], None] = lambda _: None) -> Future[Verdict]:
            budget = replace(case.budget, cpu_s=case.budget.cpu_s * max(len(turns or ()), 1))
            call = self.pool.submit(
                play.replay, (case, turns), lane=case.lane, budget=budget, affinity=case.affinity
            )
            future: Future[Verdict] = Future()

            def finish(_: object) -> None:
                if call.exception():
                    failed = Episode(case).ended(verdict_of(cast(Future[Verdict], call), case.env))
                    verdict, cacheable = cast(Verdict, failed.verdict), False
                else:
                    verdict, cacheable = call.result()
                if cacheable:
                    remember(verdict)
                future.set_result(verdict)

            call.add_done_callback(finish)
            return future

        parts = plan.components.values()
        repeatable = all(part.reward.cacheable(part.task) for part in parts)
        if turns is None or not repeatable or not registry.get_env(case.env).deterministic:
            return dispatch()
        versions = registry.versions("envs", case.env), self.versions(case.rewards)
        return self._shared((versions, case, turns), self._cache, dispatch)

    def _start(self, part: Component, response: str | None) -> Future[Verdict]:
        if response is not None and (verdict := oversized(response)):
            return _done(verdict)
        if part.reward.inline:
            return _done(_inline(part, response))
        if response is None or not part.reward.deterministic:
            return self._dispatch(part.case, response)
        versions = registry.versions("rewards", part.case.reward)
        cache = self._cache if part.reward.cacheable(part.task) else None
        dispatch = partial(self._dispatch, part.case, response)
        return self._shared((versions, part.case, response), cache, dispatch)

    def _shared(
        self,
        identity: object,
        cache: VerdictCache | None,
        dispatch: Callable[[Callable[[Verdict], None]], Future[Verdict]],
    ) -> Future[Verdict]:
        """A verdict from the cache, from an identical answer that is running, or else anew."""
        key = hashlib.sha256(repr(identity).encode()).digest()
        with self._lock:
            if running := self._running.get(key):
                return running
            if cache and (known := cache.get(key)):
                return _done(known)

            def remember(verdict: Verdict) -> None:
                if cache:
                    cache.put(key, verdict)

            future = self._running[key] = dispatch(remember)
        future.add_done_callback(lambda _: self._running.pop(key, None))
        return future

    def _dispatch(
        self,
        case: judge.Case,
        response: str | None,
        remember: Callable[[Verdict], None] = lambda verdict: None,
    ) -> Future[Verdict]:
        call = self.pool.submit(
            judge.judge,
            (case, response),
            lane=case.reward,
            budget=case.budget,
            affinity=str(hash(case)),
        )
        future: Future[Verdict] = Future()

        def finish(_: object) -> None:
            verdict = verdict_of(call, case.reward)
            remember(verdict)
            future.set_result(verdict)

        call.add_done_callback(finish)
        return future


def checked(rows: Iterable[tuple[str, RowT]], scorer: ScoringBackend) -> Iterator[RowT]:
    """The rows, up to one that names an unknown reward or bad weights: that is bad input."""
    for where, row in rows:
        try:
            scorer.vet(row)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        yield row


def verdict_of(call: Future[Verdict], name: str) -> Verdict:
    """The verdict for a finished call to the pool, however it ended."""
    error = call.exception()
    if error is None:
        return call.result()
    if isinstance(error, BudgetExceeded):
        return Verdict.timeout(error.reason, str(error))
    if isinstance(error, WorkerDied) and error.metered:
        log.error("An answer crashed the reward %s twice. %s", name, error)
        return Verdict.fail("verifier_crash", "The verifier crashed.")
    return Verdict.error(getattr(error, "reason", "infrastructure"), f"{name}: {error}")


def _inline(part: Component, response: str | None) -> Verdict:
    try:
        prepared = part.reward.prepare(part.task)
        if response is None:
            return Verdict.passed()
        return judge.blame_answer(part.case.reward, lambda: part.reward.score(prepared, response))
    except Exception as error:
        return Verdict.error(getattr(error, "reason", "broken_task"), str(error))


def _positive(value: object, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"{what} must be a number above zero, not {value!r}.")
    return float(value)


def _done(verdict: Verdict) -> Future[Verdict]:
    future: Future[Verdict] = Future()
    future.set_result(verdict)
    return future


def _when_all(
    parts: Mapping[str, Future[Verdict]], then: Callable[[dict[str, Verdict]], Verdict]
) -> Future[Verdict]:
    result: Future[Verdict] = Future()
    # Identical answers share their parts, so a caller that gives up must not cancel anything.
    result.set_running_or_notify_cancel()
    waiting = list(parts.values())

    def advance(_: object = None) -> None:
        if waiting:
            waiting.pop().add_done_callback(advance)
        else:
            result.set_result(then({name: part.result() for name, part in parts.items()}))

    advance()
    return result
