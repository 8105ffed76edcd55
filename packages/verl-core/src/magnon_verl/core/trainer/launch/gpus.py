"""What kind of GPU a machine has, and whether it has the tools to compile kernels for it."""

import os
import shutil
import sysconfig
from pathlib import Path

from magnon_verl.core.protocol.run_hook import RunFact


class Gpu(RunFact):
    """The smallest GPU that a process can see."""

    name: str
    memory_gib: float
    capability: tuple[int, int]
    """CUDA's compute capability."""
    compiler_problem: str | None = None


def describe_gpu() -> Gpu | None:
    """This machine's GPU, or None if torch finds none."""
    import torch

    cards = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    if not cards:
        return None
    smallest = min(cards, key=lambda card: card.total_memory)
    return Gpu(
        name=smallest.name,
        memory_gib=smallest.total_memory / 2**30,
        capability=(smallest.major, smallest.minor),
        compiler_problem=compiler_problem(),
    )


def compiler_problem() -> str | None:
    """Why Triton could not build its launcher here. vLLM and torch.compile both need it."""
    named = os.environ.get("CC")
    if named and not shutil.which(named):
        return f"CC is {named}, which is not a program. Triton needs a C compiler."
    if not (named or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs a C compiler. Install gcc or clang, or name one in CC."
    # Debian's default scheme points at /usr/local, and Triton passes over it in the same way.
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")
    header = Path(sysconfig.get_paths(scheme)["include"]) / "Python.h"
    if not header.is_file():
        return f"Triton needs {header}. Install Python's headers, such as Debian's python3-dev."
    return None
