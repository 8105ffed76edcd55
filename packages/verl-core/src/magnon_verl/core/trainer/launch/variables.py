"""The environment of the processes that train."""

import netrc
import os
import secrets
from contextlib import suppress

from magnon_verl.core.trainer.launch.run_spec import Hardware, RunSpec

# What VeRL's own launcher gives its workers.
VERL_VARIABLES = {
    "NCCL_DEBUG": "WARN",
    "VLLM_LOGGING_LEVEL": "WARN",
    "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "true",
    "VLLM_DISABLE_COMPILE_CACHE": "1",
    "TRANSFER_QUEUE_ENABLE": "1",
}
_PASSED_ON = ("MAGNON_VERL_", "WANDB_")


def worker_variables(spec: RunSpec, hardware: Hardware) -> dict[str, str]:
    """For every process of a run, here or on a cluster. The user's own values win."""
    defaults = VERL_VARIABLES | {
        # At INFO, VeRL 0.9.1 crashes in a logging call when the rollout has its own GPUs.
        "VERL_LOGGING_LEVEL": "WARN",
        "TOKENIZERS_PARALLELISM": "false",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "VLLM_NO_USAGE_STATS": "1",
    }
    if spec.wandb:
        defaults |= {
            "WANDB_DIR": str(spec.run.directory),
            "WANDB_MODE": "online" if _has_wandb_key() else "offline",
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_RUN_GROUP": spec.run.run_id,
        }
    if hardware.device == "cpu":
        defaults |= {"OMP_NUM_THREADS": "1", "TQ_NUM_THREADS": "1"}
    chosen = {
        name: value
        for name, value in os.environ.items()
        if name in defaults or name.startswith(_PASSED_ON)
    }
    platform = {"VERL_PLATFORM": "cpu"} if hardware.device == "cpu" else {}
    return defaults | chosen | platform


def loopback_variables() -> dict[str, str]:
    """For a Ray of our own: listen on loopback, report to nobody, and start nothing idle."""
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Other users of this machine can reach loopback too.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_enable_metrics_collection": "0",
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        "RAY_task_events_report_interval_ms": "0",
        "RAY_event_stats": "0",
        "RAY_worker_niceness": "0",
        "RAY_BACKEND_LOG_LEVEL": "warning",
        # Without a dashboard, Ray's agent logs an error every second.
        "RAY_LOGGER_LEVEL": "critical",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "VLLM_HOST_IP": "127.0.0.1",
    }


def _has_wandb_key() -> bool:
    if os.environ.get("WANDB_API_KEY"):
        return True
    with suppress(OSError, netrc.NetrcParseError):
        return any("wandb" in host for host in netrc.netrc().hosts)
    return False
