"""A Ray of the run's own, on loopback, with only the processes that training needs."""

import importlib
import os
import secrets
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private.node import Node
from ray._private.parameter import RayParams

from magnon_verl.core.trainer.launch import fork_server, worker_stub
from magnon_verl.core.trainer.launch.run_spec import Hardware, RunSpec

_LOOPBACK = "127.0.0.1"
# VeRL reserves three logical CPUs for each GPU, and one for each of its queue's processes.
_CPUS_PER_GPU, _OTHER_CPUS = 3, 12
_CPU_OBJECT_STORE = 256 * 2**20
# Imported on first use, and so otherwise in each worker that needs them.
_ALSO_IMPORTED = ("ray._private.workers.default_worker", "transformers.modeling_utils")


class _QuietNode(Node):
    def start_api_server(self, **_: Any) -> None:
        """Ray starts it even with the dashboard off, and it probes cloud metadata addresses."""


class EmbeddedRay:
    """Build it straight after importing VeRL, before this process has started any thread."""

    def __init__(self, spec: RunSpec, hardware: Hardware, folder: Path) -> None:
        self._folder = folder
        self._sockets = _short_name(folder / "sockets")
        cluster = spec.recipe.cluster
        gpus = hardware.gpus_per_node
        self._options: dict[str, Any] = {}
        if hardware.device == "cpu":
            # CUDA cannot be used after a fork, so workers for GPUs start in Ray's usual way.
            for name in _ALSO_IMPORTED:
                importlib.import_module(name)
            os.environ[worker_stub.SOCKET_VARIABLE] = fork_server.start(self._sockets)
            self._options = {
                "setup_worker_path": worker_stub.__file__,
                "object_store_memory": _CPU_OBJECT_STORE,
            }
            # The logical GPU must not be checked against a list of real ones.
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        else:
            gpus += cluster.rollout_gpus_per_node
        self._options |= {"num_gpus": gpus, "num_cpus": _CPUS_PER_GPU * gpus + _OTHER_CPUS}

    def start(self) -> None:
        """Start Ray and connect to it. It ends with this process's session."""
        os.environ.pop("RAY_ADDRESS", None)
        parameters = RayParams(
            node_ip_address=_LOOPBACK,
            temp_dir=str(self._folder / "ray"),
            raylet_socket_name=str(self._sockets / "raylet"),
            plasma_store_socket_name=str(self._sockets / "plasma_store"),
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            log_to_stderr=True,
            dashboard_agent_listen_port=0,
            **self._options,
        )
        self._node = _QuietNode(parameters, head=True, shutdown_at_exit=False, spawn_reaper=False)
        # VeRL names the sockets that carry weights to vLLM by the job's id, in /tmp. Every new Ray
        # would call its first job 1, and two runs on a machine would delete each other's sockets.
        job = ray.JobID.from_int(2**16 + secrets.randbelow(2**30))
        with patch("ray._private.state.next_job_id", return_value=job):
            ray.init(self._node.gcs_address, _node_ip_address=_LOOPBACK, log_to_driver=False)


def _short_name(folder: Path) -> Path:
    """Create a folder, and name it briefly: a socket's path has 107 bytes, whatever TMPDIR is."""
    folder.mkdir()
    return Path(f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_RDONLY)}")
