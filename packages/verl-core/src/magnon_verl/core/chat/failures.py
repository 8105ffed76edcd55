"""How a request to a chat server can fail, and what each failure calls for."""

import re
from collections.abc import Mapping

from magnon_verl.core.machinery.retries import Busy, Transient, retry_after_s
from magnon_verl.core.protocol.errors import InfrastructureError, InputError

NO_ROOM = re.compile(
    r"context[ _](length|size|window)|max(imum)?[ _]model[ _]len|too long|tokens\W* is too large",
    re.IGNORECASE,
)


class PromptRefused(InfrastructureError):
    """The server works, but will not answer this prompt. Asking again does not help."""

    def __init__(self, message: str, reason: str = "prompt_refused") -> None:
        super().__init__(message, reason)


class ContextFull(PromptRefused):
    """The prompt leaves no room for a reply in the model's context."""

    def __init__(self, message: str, reason: str = "prompt_too_long") -> None:
        super().__init__(message, reason)


def failure_for(server: str, status: int, headers: Mapping[str, str], body: str) -> Exception:
    """The exception for a reply whose status is not a success."""
    problem = f"status {status}: {' '.join(body[:600].split())}"
    refusal = f"{server} refused the request with {problem}"
    pause_s = retry_after_s(headers)
    if status == 429 and "insufficient_quota" in body:
        return InputError(refusal)
    if status == 429 or (status == 503 and pause_s is not None):
        return Busy(problem, pause_s)
    if status in (408, 409, 425) or status >= 500:
        return Transient(problem)
    if status in (401, 403):
        refusal += " Check its key. `eval` reads it from the variable that --api-key-env names."
    if status in (401, 402, 404, 405):
        return InputError(refusal)
    if status == 413 or NO_ROOM.search(body):
        return ContextFull(refusal)
    if "continue_final_message" in body:
        refusal += " Tasks with a `prefill` need a server that can continue a turn, such as vLLM."
    return PromptRefused(refusal)
