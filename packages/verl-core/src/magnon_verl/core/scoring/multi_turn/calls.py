"""The call that replays a finished episode's turns in a worker, to get its verdict."""

from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from magnon_verl.core.machinery import registry
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.backend import oversized
from magnon_verl.core.scoring.cache import key_of
from magnon_verl.core.scoring.calls import Call, verdict_of
from magnon_verl.core.scoring.multi_turn.play import replay
from magnon_verl.core.scoring.multi_turn.state import Episode
from magnon_verl.core.scoring.plan import EnvCase, Plan


def episode_calls(plan: Plan, turns: tuple[str, ...] | None) -> dict[str, Call | Verdict]:
    """The one call for a multi-turn row, or its verdict if that needs no worker.

    With no turns, the call only starts the environment.
    """
    case = plan.episode
    assert case is not None
    if turns and (refusal := oversized(turns)):
        return {case.env: _as_ending(case, refusal)}
    call = Call(
        function=replay,
        argument=(case, turns),
        lane=case.lane,
        budget=replace(case.budget, cpu_s=case.budget.cpu_s * max(len(turns or ()), 1)),
        affinity=case.affinity,
        outcome=partial(_outcome, case),
    )
    repeatable = all(part.reward.cacheable(part.task) for part in plan.components.values())
    if turns is not None and repeatable and registry.get_env(case.env).deterministic:
        rewards = [registry.versions("rewards", name) for name in case.rewards]
        call.key = key_of(registry.versions("envs", case.env), rewards, case, turns)
        call.cacheable = True
    return {case.env: call}


def episode_verdict(id: str, verdicts: dict[str, Verdict]) -> Verdict:
    """The verdict of that call, as the sample's."""
    (verdict,) = verdicts.values()
    return verdict.model_copy(update={"id": id})


def _outcome(case: EnvCase, call: Future[Any]) -> tuple[Verdict, bool]:
    if call.exception():
        return _as_ending(case, verdict_of(call, case.env)), False
    verdict, fit_to_cache = call.result()
    return verdict, fit_to_cache


def _as_ending(case: EnvCase, verdict: Verdict) -> Verdict:
    return Episode(case).ended(verdict).verdict or verdict
