"""The task of `metic.asm`."""

from typing import Annotated

from pydantic import Field

from magnon_verl.core import Task

REWARD = "metic.asm"


class AsmTask(Task):
    """A C function to translate."""

    source: str = Field(min_length=1, max_length=2**18)
    """C (gnu17), with any standard headers."""
    function: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=200)
    """The name of the function to translate."""
    buffers: dict[str, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    """Elements behind each pointer parameter, where the source does not say so as `p[16]`."""
    disjoint: bool = False
    """Take it that no buffers overlap, as if each pointer were `restrict`."""
