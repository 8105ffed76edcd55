"""The environment of the processes that train."""

import os
import secrets

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.trainer.launch.run_spec import Hardware, RunSpec
from magnon_verl.core.trainer.rollout.settings import SHARDED_ENGINES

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
        # By default vLLM's sockets go in TMPDIR, where their paths can pass the 107-byte limit.
        "VLLM_RPC_BASE_PATH": "/tmp",
    }
    if spec.wandb:
        key = _wandb_key()
        if key and spec.recipe.ray_address:
            defaults["WANDB_API_KEY"] = key  # a cluster's nodes may have another home folder
        defaults |= {
            "WANDB_DIR": str(spec.run.directory),
            "WANDB_MODE": "online" if key else "offline",
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_RUN_GROUP": spec.run.run_id,
        }
    if hardware.sharded:
        # Huge pages for torch's large tensors. A step's are otherwise paged in 4 KiB at a time.
        defaults["THP_MEM_ALLOC_ENABLE"] = "1"
    if hardware.device == "cpu":
        defaults |= {"OMP_NUM_THREADS": "1", "TQ_NUM_THREADS": "1"}
    chosen = {
        name: value
        for name, value in os.environ.items()
        if name in defaults or name.startswith(_PASSED_ON)
    }
    platform = {"VERL_PLATFORM": "cpu"} if hardware.device == "cpu" else {}
    if platform and hardware.sharded:
        platform["VERL_ENGINE_VENDOR"] = SHARDED_ENGINES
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


def _wandb_key() -> str | None:
    """The key in the environment, or the one that `wandb login` has stored."""
    from wandb import Settings
    from wandb.errors import AuthenticationError
    from wandb.sdk.lib.wbauth import read_netrc_auth

    host = os.environ.get("WANDB_BASE_URL") or Settings().base_url
    try:
        key: str | None = os.environ.get("WANDB_API_KEY") or read_netrc_auth(host=host)
    except AuthenticationError as error:
        raise InputError(f"The key that `wandb login` stored is not valid: {error}") from None
    return key
