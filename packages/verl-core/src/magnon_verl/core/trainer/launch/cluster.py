"""Connecting to a Ray cluster that someone else started."""

import logging
import os
import socket
from urllib.parse import urlsplit

import ray
import tenacity
from ray._private import ray_constants

from magnon_verl.core.machinery.retries import failure_of
from magnon_verl.core.protocol.errors import InfrastructureError, InputError

log = logging.getLogger(__name__)

# A head forks a server for each Ray Client, and a race in gRPC kills some of those forks:
# https://github.com/ray-project/ray/issues/63202
_ATTEMPTS = 5
_PATIENCE_S = 30
_UV_HOOK = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
_ADVICE = (
    "The address is ray://HOST:10001 for Ray Client, or HOST:6379 on one of the cluster's nodes. "
    "The cluster's token goes in RAY_AUTH_TOKEN."
)


def join_cluster(address: str, logging_level: int = logging.INFO) -> None:
    """Connect this process to the cluster, or raise an error that says why not."""
    _await_listener(address)
    # Under `uv run`, Ray would upload the working folder and have uv make another environment on
    # each node. This process read the variable on import; a head's client server reads it later.
    if _UV_HOOK not in os.environ:
        ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    runtime_env = {"env_vars": {_UV_HOOK: "0"}}
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(ConnectionAbortedError),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        after=_note_refusal,
        reraise=True,
    )
    try:
        retrying(ray.init, address, logging_level=logging_level, runtime_env=runtime_env)
    except ConnectionAbortedError as error:
        refused = f"refused {_ATTEMPTS} connections in a row: {_last_line(error)}"
        raise InfrastructureError(f"The Ray cluster at {address} {refused}") from None
    except Exception as error:
        raise _unreachable(address, error) from None


def _note_refusal(state: tenacity.RetryCallState) -> None:
    cause = _last_line(failure_of(state))
    log.warning("Ray refused connection %d of %d: %s", state.attempt_number, _ATTEMPTS, cause)


def _last_line(error: BaseException | None) -> str:
    return str(error).strip().rpartition("\n")[2]


def _await_listener(address: str) -> None:
    """Ray itself tries a dead HOST:PORT for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError as error:
        raise InputError(f"{address} is not a Ray address: {error}. {_ADVICE}") from None
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(OSError),
        stop=tenacity.stop_after_delay(_PATIENCE_S),
        wait=tenacity.wait_fixed(0.5),
        reraise=True,
    )
    try:
        if host and port:
            retrying(socket.create_connection, (host, port), timeout=5).close()
    except OSError as error:
        raise _unreachable(address, error) from None


def _unreachable(address: str, error: Exception) -> InfrastructureError:
    return InfrastructureError(f"Cannot reach the Ray cluster at {address}: {error}\n{_ADVICE}")
