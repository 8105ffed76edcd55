"""The CPU as a VeRL platform, chosen by `VERL_PLATFORM=cpu`."""

import os
import socket
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch
from verl.plugin.platform.platform_base import PlatformBase
from verl.plugin.platform.platform_manager import PlatformRegistry


def _nothing(*_: object, **__: object) -> None:
    return None


def _zero(*_: object) -> int:
    return 0


# What VeRL expects of `torch.cuda`, and `torch.cpu` lacks.
_DEVICE = SimpleNamespace(
    **{name: getattr(torch.cpu, name) for name in torch.cpu.__all__},
    empty_cache=_nothing,
    reset_peak_memory_stats=_nothing,
    manual_seed=torch.manual_seed,
    get_rng_state=torch.get_rng_state,
    set_rng_state=torch.set_rng_state,
    get_device_name=lambda *_: "CPU",
    mem_get_info=lambda *_: (0, 0),
    memory_allocated=_zero,
    memory_reserved=_zero,
    max_memory_allocated=_zero,
    max_memory_reserved=_zero,
)


def _store(rank: int, size: int) -> Any:
    """Where the ranks meet. Left to itself, torch would listen on every interface."""
    if size == 1:
        return torch.distributed.HashStore()
    address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    listener = socket.create_server(address).detach() if rank == 0 else None
    return torch.distributed.TCPStore(*address, size, rank == 0, master_listen_fd=listener)


@PlatformRegistry.register(platform="cpu")
class CpuPlatform(PlatformBase):
    """To Ray, each process that trains is one logical GPU."""

    device_name = "cpu"
    vendor_name = "cpu"
    device_module = _DEVICE

    set_device = synchronize = set_allocator_settings = empty_cache = _nothing
    profiler_start = profiler_stop = cudart = _nothing

    def is_available(self) -> bool:
        return True

    def current_device(self) -> str:
        return "cpu"

    def device_count(self) -> int:
        return 1

    def manual_seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    manual_seed_all = manual_seed

    def get_device_capability(self, device_index: int = 0) -> tuple[None, None]:
        return None, None

    def communication_backend_name(self) -> str:
        # VeRL is about to ask torch for "cpu:gloo,cpu:gloo", which it rejects, unless a group
        # exists.
        if os.environ.get("WG_BACKEND") == "ray" and not torch.distributed.is_initialized():
            rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
            store = _store(rank, size)
            torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
        return "gloo"

    def visible_devices_envvar(self) -> str:
        return "CUDA_VISIBLE_DEVICES"

    def nvtx_range(self, msg: str) -> AbstractContextManager[Any]:
        return nullcontext()

    def ray_resource_name(self) -> str:
        return "GPU"

    def ray_noset_envvars(self) -> list[str]:
        return []

    def is_ipc_supported(self) -> bool:
        return False
