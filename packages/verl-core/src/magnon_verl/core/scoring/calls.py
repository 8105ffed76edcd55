"""What a worker must do to judge an answer, and when its verdict may be used again."""

import hashlib
import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from magnon_verl.core.machinery.supervisor import WorkerDied
from magnon_verl.core.protocol.errors import BudgetExceeded
from magnon_verl.core.protocol.reward import Budget
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring import judge
from magnon_verl.core.scoring.backend import oversized
from magnon_verl.core.scoring.plan import Component, Plan

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Call:
    """`function(argument)`, to be run in a worker. `lane` and `affinity` are as in `Pool`."""

    function: Callable[[Any], Any]
    argument: object
    lane: str
    budget: Budget
    affinity: str
    outcome: Callable[[Future[Any]], tuple[Verdict, bool]]
    """Reads the finished call: its verdict, and whether that is fit to be cached."""
    key: bytes | None = None
    """Equal for calls that must give equal verdicts. Without it, the call is always made."""
    cacheable: bool = False


def reward_calls(plan: Plan, response: str | None) -> dict[str, Call | Verdict]:
    """For each of a row's rewards, its call, or its verdict if that needs no worker.

    With no response, the calls only prepare the task.
    """
    return {name: _reward_call(part, response) for name, part in plan.components.items()}


def _reward_call(part: Component, response: str | None) -> Call | Verdict:
    if response is not None and (refusal := oversized(response)):
        return refusal
    if part.reward.inline:
        return _judge_inline(part, response)
    case = part.case
    call = Call(
        function=judge.judge_for_cache,
        argument=(case, response),
        lane=case.reward,
        budget=case.budget,
        affinity=part.affinity,
        outcome=partial(_reward_outcome, case.reward),
    )
    if response is not None and part.reward.deterministic:
        call.key = hashlib.sha256(part.identity + response.encode(errors="replace")).digest()
        call.cacheable = part.reward.cacheable(part.task)
    return call


def _judge_inline(part: Component, response: str | None) -> Verdict:
    try:
        prepared = part.reward.prepare(part.task)
        if response is None:
            return Verdict.passed()
        return judge.blame_answer(part.case.reward, lambda: part.reward.score(prepared, response))
    except Exception as error:
        return Verdict.error(getattr(error, "reason", "broken_task"), str(error))


def _reward_outcome(name: str, call: Future[Any]) -> tuple[Verdict, bool]:
    if call.exception():
        return verdict_of(call, name), False
    verdict, beyond_doubt = call.result()
    return verdict, beyond_doubt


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
