"""Scores samples on this machine. `Scorer._submit` is a sample's whole path to its verdict."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TypeVar

from pydantic import JsonValue

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.pool import Pool
from magnon_verl.core.protocol.errors import InputError, MagnonError, PluginError, TaskError
from magnon_verl.core.protocol.rows import Sample, TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.backend import ScoringBackend
from magnon_verl.core.scoring.cache import VerdictCache
from magnon_verl.core.scoring.calls import reward_calls, verdict_of
from magnon_verl.core.scoring.dispatch import Dispatcher, settled
from magnon_verl.core.scoring.multi_turn.calls import episode_calls, episode_verdict
from magnon_verl.core.scoring.multi_turn.planning import EpisodePlanner, split_settings
from magnon_verl.core.scoring.plan import Component, Plan, RewardPlanner, unplannable

__all__ = ["Component", "Plan", "Scorer", "checked", "verdict_of"]

RowT = TypeVar("RowT", bound=TaskRow)


class Scorer(ScoringBackend):
    """Scores samples in a pool of warm workers.

    Args:
        workers: How many answers are judged at a time. By default, one for each usable core.
        timeout_s: The CPU budget of an answer, for every reward.
        settings: Options by the name of a reward or an environment. Besides its own, `timeout_s`
            and `memory_mb` set its budget.
        cache: Whether verdicts are kept on disk, and used again.
        pool: Workers to use in place of new ones.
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
        reward_settings, env_settings = split_settings(self._settings)
        self._rewards = RewardPlanner(timeout_s, reward_settings)
        self._episodes = EpisodePlanner(self._rewards, env_settings)
        self._dispatcher = Dispatcher(self.pool, VerdictCache() if cache else None)

    def submit(self, sample: Sample) -> Future[Verdict]:
        return self._submit(sample, sample.response)

    def check(self, row: TaskRow) -> Future[Verdict]:
        """Prepare a task without an answer: a `pass` if it is usable, else an `error`.

        This also installs the native tools that it needs.
        """
        return self._submit(row, None)

    def _submit(self, row: TaskRow, response: str | tuple[str, ...] | None) -> Future[Verdict]:
        # 1. Check the row, and parse its task for each of its rewards.
        try:
            plan = self.plan(row)
        except MagnonError as error:
            return settled(unplannable(row, error))

        # 2. Say what workers must do, and how their verdicts make the sample's.
        if plan.episode:
            turns = (response,) if isinstance(response, str) else response
            calls = episode_calls(plan, turns)
            merge = partial(episode_verdict, row.id)
        else:
            assert not isinstance(response, tuple)
            calls = reward_calls(plan, response)
            merge = partial(plan.combine, row.id)

        # 3. Get each verdict from an identical answer, the cache or a worker, and merge them.
        return self._dispatcher.submit(calls, merge)

    def plan(self, row: TaskRow) -> Plan:
        """Check a row without running anything.

        Raises `InputError` for an unknown reward or bad weights, `TaskError` for a task that does
        not fit its reward's schema, and `PluginError` for a reward that cannot be loaded.
        """
        if row.env is None:
            return self._rewards.plan(row)
        return self._episodes.plan(row, cache=self._dispatcher.cache is not None)

    def vet(self, row: TaskRow) -> None:
        # A broken task or plugin is a result, and gets its `error` verdict.
        with suppress(TaskError, PluginError):
            self.plan(row)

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
        other._dispatcher.cache = self._dispatcher.cache if cache else None
        return other

    def close(self) -> None:
        self._dispatcher.close()


def checked(rows: Iterable[tuple[str, RowT]], scorer: ScoringBackend) -> Iterator[RowT]:
    """The rows, up to one that names an unknown reward or bad weights: that is bad input."""
    for where, row in rows:
        try:
            scorer.vet(row)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        yield row
