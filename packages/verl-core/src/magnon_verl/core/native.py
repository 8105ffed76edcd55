"""For extensions: installing native tools, and running them in the sandbox under a budget."""

from magnon_verl.core.machinery import meter, sandbox
from magnon_verl.core.machinery.meter import unmetered
from magnon_verl.core.machinery.sandbox import kernel
from magnon_verl.core.machinery.toolchain import Tool

__all__ = ["Tool", "kernel", "meter", "sandbox", "unmetered"]
