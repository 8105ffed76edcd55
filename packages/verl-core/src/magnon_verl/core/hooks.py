"""For extensions: following training runs, and reading what they leave on disk."""

from magnon_verl.core.protocol.run_hook import Checkpoint, RunEnd, RunHook, RunInfo
from magnon_verl.core.runs import RunDirectory

__all__ = ["Checkpoint", "RunDirectory", "RunEnd", "RunHook", "RunInfo"]
