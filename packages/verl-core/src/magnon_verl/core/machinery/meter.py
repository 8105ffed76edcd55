"""Lets code in a worker do work that is not the answer's fault outside the answer's budget."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_report: Callable[[bool], None] | None = None
_restart: Callable[[], None] | None = None
_running = False


def connect(report: Callable[[bool], None], restart: Callable[[], None] | None = None) -> None:
    """Show every start and stop of the meter, and every `restart`, to the worker's keeper."""
    global _report, _restart
    _report, _restart = report, restart


def restart() -> None:
    """Give the answer its whole budget again, for another attempt."""
    if _restart:
        _restart()


@contextmanager
def metered(running: bool = True) -> Iterator[None]:
    """Count the CPU time used inside the block against the answer."""
    before = _running
    _switch(running)
    try:
        yield
    finally:
        _switch(before)


@contextmanager
def unmetered() -> Iterator[None]:
    """Leave the block out of the answer's budget: restarting a warm checker, say."""
    with metered(False):
        yield


def _switch(running: bool) -> None:
    global _running
    if running != _running and _report:
        _report(running)
    _running = running
