"""The worker's side of scoring: keeps rewards warm, and turns each failure into its verdict."""

import logging
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

from magnon_verl.core.machinery import faults, registry
from magnon_verl.core.machinery.meter import metered
from magnon_verl.core.machinery.pool import PREPARED_TASKS
from magnon_verl.core.protocol.errors import (
    BudgetExceeded,
    InfrastructureError,
    MagnonError,
    TaskError,
)
from magnon_verl.core.protocol.reward import AnyReward, Budget
from magnon_verl.core.protocol.verdict import Verdict

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Case:
    """A reward, its settings and a task: all that `Reward.prepare` depends on."""

    reward: str
    settings_json: str
    budget: Budget
    task_json: str


_prepared: OrderedDict[Case, object] = OrderedDict()


@lru_cache(maxsize=16)
def instantiate(name: str, settings_json: str, budget: Budget) -> AnyReward:
    """This process's instance of a reward."""
    kind = registry.get_reward(name)
    return kind(kind.settings_type.model_validate_json(settings_json), budget)


def prepare(case: Case) -> tuple[AnyReward, object]:
    """The reward and its prepared task. Raises `TaskError` or `InfrastructureError`."""
    reward = instantiate(case.reward, case.settings_json, case.budget)
    if case not in _prepared:
        _prepared[case] = _attempt_to_prepare(reward, case)
        if len(_prepared) > PREPARED_TASKS:
            _release(_prepared.popitem(last=False)[1])
    _prepared.move_to_end(case)
    if isinstance(prepared := _prepared[case], TaskError):
        raise prepared.with_traceback(None)
    return reward, prepared


def judge(request: tuple[Case, str | None]) -> Verdict:
    """Score a response, or with None only check the task. A fault of the machine is retried."""
    return judge_for_cache(request)[0]


def judge_for_cache(request: tuple[Case, str | None]) -> tuple[Verdict, bool]:
    """As `judge`, and whether the verdict is beyond doubt."""
    case, response = request
    try:
        attempt = faults.undisturbed(
            partial(_judge, case, response),
            is_pass=lambda verdict: verdict.status == "pass",
            reset=lambda: _release(_prepared.pop(case, None)),
        )
    except (TaskError, InfrastructureError) as error:
        return Verdict.error(error.reason, str(error)), False
    return attempt.result, attempt.doubt is None


def blame_answer(name: str, score: Callable[[], Verdict]) -> Verdict:
    """Run a verifier. An answer must not escape a zero by crashing it, so a crash is a `fail`."""
    try:
        verdict = score()
        if not isinstance(verdict, Verdict):
            raise TypeError(f"a reward must return a Verdict, not {type(verdict).__name__}")
        return verdict
    except InfrastructureError:
        raise
    except BudgetExceeded as error:
        return Verdict.timeout(error.reason, str(error))
    except MemoryError:
        return Verdict.timeout("memory_limit", "Checking it ran out of memory.")
    except (Exception, SystemExit) as error:
        faults.raise_if_shortage(error)
        log.exception("The reward %s crashed on an answer", name)
        # The message could quote the task, so the model gets the type alone.
        return Verdict.fail("verifier_crash", f"The verifier crashed ({type(error).__name__}).")


def _judge(case: Case, response: str | None) -> Verdict:
    reward, prepared = prepare(case)
    if response is None:
        return Verdict.passed()
    with metered():
        return blame_answer(case.reward, lambda: reward.score(prepared, response))


def _attempt_to_prepare(reward: AnyReward, case: Case) -> object:
    try:
        return reward.prepare(reward.task_type.model_validate_json(case.task_json))
    except InfrastructureError:
        raise
    except TaskError as error:
        return error
    except MagnonError as error:
        return TaskError(str(error))
    except Exception as error:
        faults.raise_if_shortage(error)
        log.exception("The reward %s crashed on a task", case.reward)
        return TaskError(f"Preparing the task raised {type(error).__name__}: {error}")


def _release(prepared: object) -> None:
    if callable(close := getattr(prepared, "close", None)):
        with suppress(OSError):
            close()
