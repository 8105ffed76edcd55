"""When to try again, for every client and worker. The loops themselves are tenacity's."""

import math
import random
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

import tenacity

_LONGEST_BACKOFF_S = 30


class Transient(Exception):
    """A request failed in a way that may pass: a lost connection, a 5xx, a broken reply."""


class Busy(Transient):
    """A server is up, and asks us to come back later: after `pause_s`, if it said when."""

    def __init__(self, message: str, pause_s: float | None = None) -> None:
        super().__init__(message)
        self.pause_s = pause_s


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    """The seconds that a `Retry-After` header asks for, whether as a number or as a date."""
    text = headers.get("retry-after", "")
    try:
        seconds = float(text)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(text).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def failure_of(state: tenacity.RetryCallState) -> BaseException | None:
    """What the latest attempt raised."""
    return state.outcome.exception() if state.outcome else None


def advised_or_growing(state: tenacity.RetryCallState) -> float:
    """A pause for tenacity: what a `Busy` server asked for, or else one that doubles.

    It is stretched at random, so that clients that failed together do not return together.
    """
    failure = failure_of(state)
    advised_s = failure.pause_s if isinstance(failure, Busy) else None
    growing_s = tenacity.wait_exponential(multiplier=0.25, max=_LONGEST_BACKOFF_S)(state)
    return (advised_s or growing_s) + random.uniform(0, min(growing_s, advised_s or growing_s) / 2)
