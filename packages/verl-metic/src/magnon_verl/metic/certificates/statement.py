"""What a certificate says: an in-toto statement about one source and one binary."""

import hashlib
from importlib.metadata import version
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from magnon_verl.metic.proof.inputs import ADDRESS_BITS
from magnon_verl.metic.proof.reference import TRAPPING, Reference
from magnon_verl.metic.proof.refinement import Proof
from magnon_verl.metic.toolchain import COMMON_FLAGS, COMPILER
from magnon_verl.metic.x86.execute import MAX_TRIPS, STACK_BYTES

SOURCE, BINARY = "source.c", "binary.o"

_LIBRARIES = ("magnon-verl-metic", "pypcode", "iced-x86", "bitwuzla", "cvc5")
_ALWAYS = (
    "The source means what gcc compiles it to with `reference_flags`. Inputs for which that code "
    "traps, overflows a signed integer or leaves a buffer are excluded.",
    "The caller keeps the System V ABI, and `stack_bytes` of stack are free.",
    "The processor has SSE2, POPCNT, LZCNT, BMI1 and BMI2.",
    f"Addresses are below 2^{ADDRESS_BITS}. The linker uses the small code model and binds the "
    "object's symbols to its own definitions.",
)
_WITH_BUFFERS = (
    "Each pointer is aligned and not null, and its whole buffer is readable, and writable if the "
    "source can write to it. No other thread uses the buffers.",
    "A written buffer overlaps no other if either is `restrict` or their types cannot alias.",
)


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True)


class Subject(_Part):
    name: str
    digest: dict[str, str]

    @classmethod
    def of(cls, name: str, content: bytes) -> "Subject":
        return cls(name=name, digest={"sha256": hashlib.sha256(content).hexdigest()})


class Bounds(_Part):
    buffers: dict[str, int]
    """Bytes behind each pointer."""
    layouts: int
    """The ways in which the buffers lie, each of which was proved."""
    loop_trips: int
    """Every loop was proved to end within this many."""
    stack_bytes: int


class Predicate(_Part):
    function: str
    stated_lengths: dict[str, int]
    disjoint: bool
    assumptions: tuple[str, ...]
    bounds: Bounds
    reference_flags: tuple[str, ...]
    tools: dict[str, str]
    proved_by: tuple[str, ...]


class Statement(_Part):
    type: Literal["https://in-toto.io/Statement/v1"] = Field(alias="_type")
    subject: tuple[Subject, Subject]
    predicate_type: Literal["urn:magnon-verl:metic:refinement:v1"] = Field(alias="predicateType")
    predicate: Predicate


def state(reference: Reference, binary: bytes, proof: Proof) -> Statement:
    task, buffers = reference.task, reference.signature.buffers
    assumptions = [*_ALWAYS, *(_WITH_BUFFERS if buffers else ())]
    if task.disjoint:
        assumptions.append("Every pointer counts as `restrict`.")
    if proof.reads_data:
        assumptions.append("No other code writes to the object's .data and .bss.")
    predicate = Predicate(
        function=task.function,
        stated_lengths=task.buffers,
        disjoint=task.disjoint,
        assumptions=tuple(assumptions),
        bounds=Bounds(
            buffers={buffer.name: buffer.size for buffer in buffers},
            layouts=len(reference.behaviours),
            loop_trips=MAX_TRIPS + 1,
            stack_bytes=STACK_BYTES,
        ),
        reference_flags=(*COMMON_FLAGS, *TRAPPING),
        tools={"gcc and binutils": COMPILER.version()} | {n: version(n) for n in _LIBRARIES},
        proved_by=("rewriting", *sorted(proof.solvers)),
    )
    return Statement(
        type="https://in-toto.io/Statement/v1",
        subject=(Subject.of(SOURCE, task.source.encode()), Subject.of(BINARY, binary)),
        predicate_type="urn:magnon-verl:metic:refinement:v1",
        predicate=predicate,
    )
