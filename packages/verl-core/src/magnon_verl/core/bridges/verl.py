"""A custom reward function for stock VeRL. It imports nothing of VeRL, so any version will do."""

import logging
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import JsonValue

from magnon_verl.core.bridges.samples import as_sample
from magnon_verl.core.bridges.scorers import shared_scorer
from magnon_verl.core.protocol.errors import InfrastructureError, InputError
from magnon_verl.core.protocol.verdict import Verdict

log = logging.getLogger(__name__)

MAX_ERRORS_IN_A_ROW = 256
"""More than the groups of a few broken tasks, so that only an outage reaches it."""

_errors_in_a_row = 0


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: Any,
    extra_info: Mapping[str, Any] | None = None,
    *,
    on_error: Literal["zero", "raise"] = "zero",
    router_url: str | None = None,
    workers: int | None = None,
    timeout_s: float | None = None,
    settings: Mapping[str, Mapping[str, JsonValue]] | None = None,
    cache: bool = True,
    reward_router_address: object = None,
    reward_model_tokenizer: object = None,
) -> dict[str, float | str]:
    """Score one response to a row of `magnon-verl data export`.

    Any thread or process may call it. Each process keeps its workers warm between calls. The
    arguments after `extra_info` come from VeRL's `custom_reward_function.reward_kwargs`.

    Args:
        data_source: A reward's name, or a data source that one claims, such as `openai/gsm8k`.
        solution_str: The model's whole response.
        ground_truth: The row's `reward_model.ground_truth`, which holds the task.
        extra_info: The row's `extra_info`, which holds the weights of its rewards.
        on_error: What an `error` verdict does. `zero` scores 0 and sets `error`; it raises once
            256 samples in a row have erred. `raise` always raises, which makes VeRL 0.9 drop the
            sample from its group, and ends the run in earlier versions.
        router_url: A reward router to score on. The default is `MAGNON_VERL_REWARD_ROUTER`.
        workers: How many answers this process scores at once. The default is one for each core.
        timeout_s: CPU seconds for each answer.
        settings: Settings by reward name.
        cache: Whether verdicts are read from, and kept in, the cache.
        reward_router_address: Passed by VeRL if it runs a reward model, and not used.
        reward_model_tokenizer: The same.

    Returns:
        The same keys for every sample, as VeRL needs: `score`; `acc`, `error` and `timeout`, which
        are 1 or 0; and the verdict's `status` and `reason`.
    """
    if on_error not in ("zero", "raise"):
        raise InputError(f"on_error is {on_error!r}; it can be zero or raise.")
    scorer = shared_scorer(
        router_url=router_url, workers=workers, timeout_s=timeout_s, settings=settings, cache=cache
    )
    row = {
        "data_source": data_source,
        "reward_model": {"ground_truth": ground_truth},
        "extra_info": None if extra_info is None else dict(extra_info),
        "response": solution_str,
    }
    sample = as_sample(row, 0)
    scorer.vet(sample)
    verdict = scorer.score(sample)
    _watch_for_errors(verdict, patience=1 if on_error == "raise" else MAX_ERRORS_IN_A_ROW)
    return {
        "score": verdict.score or 0.0,
        "acc": float(verdict.status == "pass"),
        "error": float(verdict.status == "error"),
        "timeout": float(verdict.status == "timeout"),
        "status": verdict.status,
        "reason": verdict.reason,
    }


def _watch_for_errors(verdict: Verdict, patience: int) -> None:
    global _errors_in_a_row
    if verdict.status != "error":
        _errors_in_a_row = 0
        return
    _errors_in_a_row += 1
    message = f"{verdict.id} could not be scored ({verdict.reason}): {verdict.feedback}"
    if _errors_in_a_row >= patience:
        raise InfrastructureError(f"{message} Errors in a row: {_errors_in_a_row}.", verdict.reason)
    log.warning("%s It scores 0.", message)
