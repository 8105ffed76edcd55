"""Warm scorers for trainers that call a function, and give us no object to keep."""

import atexit
import json
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from magnon_verl.core.scoring.backend import ScoringBackend
from magnon_verl.core.scoring.connect import connect

# A forked child has its parent's scorers without their threads. It must neither use nor close them.
_scorers: dict[tuple[int, str], ScoringBackend] = {}
_locks: dict[int, threading.Lock] = {}


def shared_scorer(**options: Any) -> ScoringBackend:
    """This process's scorer for the given arguments of `connect`. It is closed at exit."""
    process = os.getpid()
    options_json = json.dumps(options, sort_keys=True, default=_plain)
    with _locks.setdefault(process, threading.Lock()):
        if (process, options_json) not in _scorers:
            _scorers[process, options_json] = connect(**json.loads(options_json))
        return _scorers[process, options_json]


@atexit.register
def close_shared_scorers() -> None:
    """End the workers of this process's scorers. A later call starts new ones."""
    for key in [key for key in _scorers if key[0] == os.getpid()]:
        _scorers.pop(key).close()


def _plain(container: Iterable[Any]) -> Any:
    """Hydra hands over mappings and lists of its own types."""
    return dict(container) if isinstance(container, Mapping) else list(container)
