"""Runs a script, and returns what it printed."""

import tempfile

from pydantic import Field

from magnon_verl.core import BudgetExceeded, EnvSettings
from magnon_verl.envs.python import LIBRARIES
from magnon_verl.envs.python.inside.wire import Broken
from magnon_verl.envs.python.interpreter import Caps, shared_interpreter

_KEPT_BYTES = 900


class PythonSettings(EnvSettings):
    """What one script may use."""

    python_timeout_s: float = Field(default=5, gt=0)
    """The CPU seconds that one script may use."""
    python_memory_mb: int = Field(default=1024, ge=64)
    """The memory that one script may use."""
    libraries: tuple[str, ...] = LIBRARIES
    """What it can import besides the standard library."""


def run_script(source: str, settings: PythonSettings) -> str:
    """Both output streams, with the middle of long output left out. A failure is output too."""
    cpu_s = settings.python_timeout_s
    caps = Caps(cpu_s, settings.python_memory_mb, wall_s=10 + 4 * cpu_s)
    interpreter, ending = shared_interpreter(settings.libraries), ""
    with tempfile.TemporaryFile() as output:
        try:
            with interpreter.start("script", [source], caps, output=output.fileno()) as job:
                try:
                    job.channel.receive()
                except Broken:
                    ending = job.explain_end()
        except BudgetExceeded as error:
            ending = str(error)
        size = output.seek(0, 2)
        output.seek(0)
        if size <= 2 * _KEPT_BYTES:
            printed = output.read()
        else:
            printed = output.read(_KEPT_BYTES) + b"\n[...]\n"
            output.seek(size - _KEPT_BYTES)
            printed += output.read()
    text = "\n".join(filter(None, (printed.decode(errors="replace").rstrip(), ending)))
    return text or "The code printed nothing."
