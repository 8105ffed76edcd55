"""The taskset `magnon-verl-tasks`, under the name by which verifiers imports it."""

from magnon_verl.core.bridges.verifiers import ChatHarness, TaskFile, TaskFileEnv

__all__ = ["ChatHarness", "TaskFile", "TaskFileEnv"]
