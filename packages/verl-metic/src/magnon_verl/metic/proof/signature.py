"""Reads a function's parameter and result types from what gcc says about it."""

import io
import re
from dataclasses import dataclass
from typing import Any

from elftools.elf.elffile import ELFFile

from magnon_verl.core import TaskError
from magnon_verl.metic.logic.terms import signed
from magnon_verl.metic.task import AsmTask

MAX_BUFFER_BYTES = 4096

_TRANSPARENT = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_restrict_type")
_BOOLEAN, _SIGNED, _UNSIGNED = (2,), (5, 6), (7, 8, 16)  # DWARF's encodings


@dataclass(frozen=True)
class Integer:
    width: int
    signed: bool = False
    boolean: bool = False
    name: str = ""
    """Equal for types that C lets alias. Empty for those that alias anything."""

    def number(self, bits: int) -> int:
        """The value that C sees in these bits."""
        return signed(bits, self.width) if self.signed else bits


ADDRESS = Integer(64)


@dataclass(frozen=True)
class Parameter:
    """An integer or, with a `length`, a pointer to that many."""

    name: str
    type: Integer
    length: int | None = None
    restrict: bool = False

    @property
    def step(self) -> int:
        """The size of one integer in bytes."""
        return self.type.width // 8

    @property
    def size(self) -> int:
        """The size of the buffer in bytes."""
        return self.step * (self.length or 0)


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Parameter, ...]
    result: Integer | None

    @property
    def buffers(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.length]


class UnsizedPointer(TaskError):
    """Neither the source nor the task says how many elements lie behind a parameter."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"The pointer `{name}` has no stated size. Declare it as `{name}[N]`, or give the "
            f'task "buffers": {{"{name}": N}}.',
            "unsupported_construct",
        )
        self.name = name


def outside_model(what: str) -> TaskError:
    return TaskError(f"The task uses {what}, which is not modelled.", "unsupported_construct")


def not_defined(name: str) -> TaskError:
    return TaskError(
        f"The source does not define a function `{name}`. One that is `weak`, or `inline` but not "
        "`static`, does not count: a program may use another definition."
    )


def read_signature(task: AsmTask, binary: bytes, gimple: str) -> Signature:
    """From an object built with -g, and its GIMPLE dump, which alone keeps the 16 of `p[16]`."""
    function = _find(binary, task.function)
    if any(child.tag == "DW_TAG_unspecified_parameters" for child in function.iter_children()):
        raise outside_model("a variable number of arguments")
    declared = _declared_lengths(gimple, task.function)
    entries = [c for c in function.iter_children() if c.tag == "DW_TAG_formal_parameter"]
    parameters = tuple(
        _parameter(task, entry, _name(entry) or f"argument {index + 1}", declared.get(index))
        for index, entry in enumerate(entries)
    )
    if stray := task.buffers.keys() - {p.name for p in parameters if p.length}:
        raise TaskError(f"`buffers` names {min(stray)}, which is no pointer of {task.function}.")
    result, _ = _type_of(function)
    if result is not None and result.tag == "DW_TAG_pointer_type":
        return Signature(parameters, ADDRESS)
    return Signature(parameters, result and _integer(result, "its result"))


def _find(binary: bytes, name: str) -> Any:
    elf = ELFFile(io.BytesIO(binary))
    for unit in elf.get_dwarf_info().iter_CUs() if elf.has_dwarf_info() else ():
        for entry in unit.get_top_DIE().iter_children():
            defined = entry.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in entry.attributes
            if defined and _name(entry) == name:
                return entry
    raise not_defined(name)


def _declared_lengths(gimple: str, function: str) -> dict[int, int]:
    heading = re.search(rf"^(__attribute__.*)\n[^\n(]* {function} \(", gimple, re.MULTILINE)
    attributes = heading[1] if heading else ""
    if "ms_abi" in attributes:
        raise outside_model("the Microsoft calling convention")
    return {int(i): int(n) for i, n in re.findall(r"\^(\d+)\[s?(\d+)\]", attributes)}


def _name(entry: Any) -> str:
    found = entry.attributes.get("DW_AT_name")
    return found.value.decode(errors="replace") if found else ""


def _type_of(entry: Any) -> tuple[Any, set[str]]:
    """An entry's type, None for void, and the qualifiers on the way to it."""
    qualifiers: set[str] = set()
    while "DW_AT_type" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        if entry.tag not in (*_TRANSPARENT, "DW_TAG_volatile_type"):
            return entry, qualifiers
        qualifiers.add(entry.tag)
    return None, qualifiers


def _parameter(task: AsmTask, entry: Any, name: str, declared: int | None) -> Parameter:
    kind, qualifiers = _type_of(entry)
    if kind.tag != "DW_TAG_pointer_type":
        return Parameter(name, _integer(kind, f"`{name}`"))
    restrict = task.disjoint or "DW_TAG_restrict_type" in qualifiers
    row, (kind, qualifiers) = 1, _type_of(kind)
    while kind is not None and kind.tag == "DW_TAG_array_type":
        for dimension in kind.iter_children():
            bound = dimension.attributes.get("DW_AT_upper_bound")
            if bound is None or not isinstance(bound.value, int) or "ref" in bound.form:
                raise outside_model(f"rows of variable length in `{name}`")
            row *= bound.value + 1
        kind, inner = _type_of(kind)
        qualifiers |= inner
    if "DW_TAG_volatile_type" in qualifiers:
        raise outside_model(f"volatile memory behind `{name}`")
    element = Integer(8) if kind is None else _integer(kind, f"what `{name}` points to")
    if not (length := task.buffers.get(name, declared)):
        raise UnsizedPointer(name)
    parameter = Parameter(name, element, length * row, restrict)
    if parameter.size > MAX_BUFFER_BYTES:
        raise outside_model(f"a buffer of over {MAX_BUFFER_BYTES} bytes (`{name}`)")
    return parameter


def _integer(kind: Any, where: str) -> Integer:
    if kind.tag == "DW_TAG_enumeration_type":
        kind, _ = _type_of(kind)
        if kind is None:
            raise outside_model(f"an incomplete enum as {where}")
    if kind.tag != "DW_TAG_base_type":
        what = (
            kind.tag.removeprefix("DW_TAG_").removesuffix("_type").replace("subroutine", "function")
        )
        raise outside_model(f"{'an' if what[0] == 'a' else 'a'} {what} as {where}")
    encoding, size = (kind.attributes[key].value for key in ("DW_AT_encoding", "DW_AT_byte_size"))
    if encoding not in (*_BOOLEAN, *_SIGNED, *_UNSIGNED):
        raise outside_model(f"floating point as {where}")
    if size > 8 or "DW_AT_bit_size" in kind.attributes:
        raise outside_model(f"the type {_name(kind)} as {where}")
    name = "" if "char" in _name(kind) else _name(kind).replace("unsigned ", "")
    return Integer(8 * size, encoding in _SIGNED, encoding in _BOOLEAN, name)
