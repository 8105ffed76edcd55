"""Wrong answers for `audit`. The processor, not the prover, says which mutants are wrong."""

import re
from collections.abc import Iterator
from itertools import islice
from random import Random

from magnon_verl.core import BudgetExceeded, WrongAnswer
from magnon_verl.metic.listing import as_response, assembly_in
from magnon_verl.metic.native.calls import effects
from magnon_verl.metic.proof.counterexample import example_at
from magnon_verl.metic.proof.reference import Reference
from magnon_verl.metic.toolchain import BuildError, assemble

_MAX_TRIED = 80
_CONDITIONS = ("e ne", "l le b g", "ge g ae", "b be a", "ae a nb", "s ns", "c nc", "z nz")
_KINDS = (
    "add sub adc", "sbb sub", "and or xor", "shl sal shr sar", "rol ror", "neg not", "inc dec",
    "mul imul", "div idiv", "movz movs", "movzb movsb", "movzw movsw", "bsf bsr", "cmp test",
    "padd psub", "pand por pxor",
    *(stem + row.replace(" ", f" {stem}") for stem in ("j", "set", "cmov") for row in _CONDITIONS),
)  # fmt: skip
_REGISTERS = (
    "rax rcx rdx rbx rsi rdi r8",
    "eax ecx edx ebx esi edi r8d",
    "ax cx dx si di",
    "al cl dl sil dil",
    "xmm0 xmm1 xmm2",
)
_STATEMENT = re.compile(
    r"\s*(?:[\w.$]+:\s*)?([a-z]\w*\b(?!:)|\.(?:byte|value|short|long|quad))(.*)"
)


def trivial_answers(reference: Reference) -> Iterator[WrongAnswer]:
    """Functions that do no work."""
    bodies = {"returns at once": "", "returns 0": "xorl %eax, %eax", "returns 1": "movl $1, %eax"}
    for description, body in bodies.items():
        assembly = f"{reference.task.function}:\n    {body}\n    ret"
        yield WrongAnswer(as_response(assembly), f"a function that {description}")


def mutants(assembly: str, rng: Random) -> Iterator[tuple[str, str]]:
    """The assembly with one line changed, and what the change is. Some are still right."""
    lines = assembly.splitlines()
    changes = [(n, new) for n, line in enumerate(lines) for new in dict.fromkeys(_changes(line))]
    rng.shuffle(changes)
    for n, new in changes:
        if new != lines[n]:
            change = f"made `{new.strip()}`" if new.strip() else "left out"
            yield "\n".join([*lines[:n], new, *lines[n + 1 :]]), f"`{lines[n].strip()}` {change}"


def wrong_mutants(reference: Reference, solution: str, rng: Random) -> Iterator[WrongAnswer]:
    """Mutants that differ from the C function when both are run."""
    function, signature = reference.task.function, reference.signature
    examples = [example_at(reference.behaviours[0].inputs, point) for point in reference.examples]
    expected = effects(reference.binary, function, signature, examples)
    for assembly, change in islice(mutants(assembly_in(solution, function), rng), _MAX_TRIED):
        try:
            seen = effects(assemble(assembly, function), function, signature, examples)
        except (BuildError, BudgetExceeded):
            continue
        if any(
            got != right and not right.fault for got, right in zip(seen, expected, strict=False)
        ):
            yield WrongAnswer(as_response(assembly), change)


def _changes(line: str) -> Iterator[str]:
    if not (statement := _STATEMENT.fullmatch(line)):
        return
    head, mnemonic, operands = line[: statement.start(1)], statement[1], statement[2]
    yield head.rstrip()
    for kind in map(str.split, _KINDS):
        for stem in kind:
            if re.fullmatch(rf"{stem}[bwlqdx]?", mnemonic):
                suffix = mnemonic.removeprefix(stem)
                yield from (head + other + suffix + operands for other in kind)
    for word in re.finditer(r"(?<![\w.])\w+", operands):
        others: list[object] = []
        if re.fullmatch(r"0|[1-9]\d{0,19}|0x[0-9a-fA-F]{1,16}", word[0]):
            number = int(word[0], 0)
            others += [number + 1, abs(number - 1), number * 2]
        for row in map(str.split, _REGISTERS):
            if word[0] in row:
                others += [row[(row.index(word[0]) + step) % len(row)] for step in (-1, 1)]
        before, after = head + mnemonic + operands[: word.start()], operands[word.end() :]
        yield from (f"{before}{other}{after}" for other in others)
    if pair := re.fullmatch(r"\s+([%\w]+),\s*([%\w]+)\s*", operands):
        yield f"{head}{mnemonic} {pair[2]}, {pair[1]}" if pair[1] != pair[2] else line
