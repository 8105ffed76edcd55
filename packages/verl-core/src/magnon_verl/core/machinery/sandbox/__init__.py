"""Runs untrusted code with no network, no view of the user's files, and caps on what it uses."""

from magnon_verl.core.machinery.folders import scratch
from magnon_verl.core.machinery.sandbox.backends import backend
from magnon_verl.core.machinery.sandbox.endings import note_if_killed, raise_if_killed
from magnon_verl.core.machinery.sandbox.process import (
    Limits,
    Process,
    Result,
    python_paths,
    run,
    spawn,
)

__all__ = [
    "Limits",
    "Process",
    "Result",
    "backend",
    "note_if_killed",
    "python_paths",
    "raise_if_killed",
    "run",
    "scratch",
    "spawn",
]
