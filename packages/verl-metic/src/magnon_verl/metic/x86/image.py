"""Reads an object file as pieces that a linker may place anywhere."""

import io
import re
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

_WRITE, _ALLOC, _EXECUTE, _MERGE, _STRINGS = 1, 2, 4, 0x10, 0x20
_KEPT = re.compile(r"\.(text|rodata|data|bss)(\..*)?", re.DOTALL)
_IGNORED = (".eh_frame", ".sframe", ".note.gnu.property")
# By number: the size of the field, and whether it is relative to its own address.
_RELOCATIONS = {1: (8, False), 2: (4, True), 4: (4, True), 10: (4, False), 11: (4, False)}
_MAX_PIECES = 256
_MAX_ZEROS = 2**16


class BadObject(Exception):
    """The object file cannot be judged. `reason` is the verdict's."""

    def __init__(self, message: str, reason: str = "forbidden_construct") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(eq=False)
class Piece:
    """A section, or one entry of a section whose entries the linker may merge and reorder."""

    name: str
    data: bytes
    alignment: int
    executable: bool
    mutable: bool
    """Its contents are unknown, since other code may write to it."""
    merged: bool = False
    """A linker may give it the same address as an equal constant."""
    relocations: list["Relocation"] = field(default_factory=list)
    low: bool = False
    """Something holds its address in 32 bits, so a linker puts it in the lowest 2 GiB or fails."""
    writable: bool = False
    """It lies in .data or .bss. Unless it is `mutable`, it is a table that must only be read."""


class Place(NamedTuple):
    piece: Piece
    offset: int


@dataclass(frozen=True)
class Relocation:
    """A field that the linker fills in. `target` is None for a symbol from elsewhere."""

    offset: int
    size: int
    relative: bool
    symbol: str
    target: Place | None


@dataclass(frozen=True)
class Image:
    pieces: tuple[Piece, ...]
    entry: Place


def is_writable(section: Any) -> bool:
    """Whether a running program could change the section."""
    name = section.name
    if name.split(".")[1:4] == ["data", "rel", "ro"]:
        return False
    return bool(section["sh_flags"] & _WRITE) or not name.startswith((".text", ".rodata"))


def source_name(symbol: str) -> str:
    """A variable's name in C. gcc numbers those inside functions, as in `table.0`."""
    return symbol.partition(".")[0]


def load(
    binary: bytes, function: str, *, exported: bool = True, mutable: Container[str] = ()
) -> Image:
    """The pieces of an x86-64 ELF object, and where the function starts.

    `mutable` names the variables that other code may write to. All other data keeps its first
    value for as long as the function does not write to it.
    """
    try:
        return _Reader(ELFFile(io.BytesIO(binary)), binary, mutable).image(function, exported)
    except BadObject:
        raise
    except Exception as error:  # pyelftools raises many types for damaged files
        raise BadObject(f"This is not a readable ELF object file ({error}).") from error


class _Reader:
    def __init__(self, elf: ELFFile, binary: bytes, mutable: Container[str]) -> None:
        kind = (elf["e_type"], elf["e_machine"], elf.elfclass, elf.little_endian)
        if kind != ("ET_REL", "EM_X86_64", 64, True):
            raise BadObject("This is not an x86-64 object file, as `as` or `gcc -c` writes.")
        self.binary = binary
        self.sections: list[Any] = list(elf.iter_sections())
        tables = [section for section in self.sections if section["sh_type"] == "SHT_SYMTAB"]
        if len(tables) > 1:
            raise BadObject("The object file has more than one symbol table.")
        self.symbols: list[Any] = list(tables[0].iter_symbols()) if tables else []
        shared = {s["st_shndx"] for s in self.symbols if source_name(s.name) in mutable}
        self.pieces = {
            index: self._split(section, index in shared)
            for index, section in enumerate(self.sections)
            if section["sh_flags"] & _ALLOC and section.name not in _IGNORED
        }

    def image(self, function: str, exported: bool) -> Image:
        pieces = tuple(piece for split in self.pieces.values() for piece in split.values())
        if len(pieces) > _MAX_PIECES:
            raise BadObject(f"There are more than {_MAX_PIECES} sections and constants.")
        for section in self.sections:
            if section["sh_type"] in ("SHT_REL", "SHT_RELA") and section["sh_info"] in self.pieces:
                for entry in section.iter_relocations():
                    self._relocate(section["sh_info"], entry)
        named = [
            symbol
            for symbol in self.symbols
            if symbol.name == function
            and symbol["st_info"]["type"] != "STT_FILE"
            and (symbol["st_info"]["bind"] == "STB_GLOBAL" or not exported)
        ]
        entry = self._resolve(named[0], 0) if len(named) == 1 else None
        if entry is None or not entry.piece.executable:
            raise BadObject(f"No global label `{function}` is in .text.", "missing_function")
        return Image(pieces, entry)

    def _split(self, section: Any, shared: bool) -> dict[int, Piece]:
        name, flags, size = section.name, section["sh_flags"], section["sh_size"]
        if (
            not _KEPT.fullmatch(name)
            or flags & ~(_WRITE | _ALLOC | _EXECUTE | _MERGE | _STRINGS)
            or section["sh_type"] not in ("SHT_PROGBITS", "SHT_NOBITS")
            or (flags & _EXECUTE and flags != _ALLOC | _EXECUTE)
        ):
            raise BadObject(f"The section {name} is not allowed: use plain .text and .rodata.")
        writable, zeros = is_writable(section), section["sh_type"] == "SHT_NOBITS"
        if (writable and (shared or flags & _MERGE)) or (zeros and size > _MAX_ZEROS):
            return {0: Piece(name, b"", 1, executable=False, mutable=True)}
        data = bytes(size) if zeros else self.binary[section["sh_offset"] :][:size]
        alignment = section["sh_addralign"] or 1
        if len(data) != size or alignment.bit_count() != 1:
            raise BadObject(f"The section {name} is damaged.")
        if not flags & _MERGE or not size:
            executable = bool(flags & _EXECUTE) and name.startswith(".text")
            alignment = min(alignment, 4096)
            return {0: Piece(name, data, alignment, executable, mutable=False, writable=writable)}
        step = section["sh_entsize"]
        starts = list(range(0, size, step))
        if flags & _STRINGS:
            starts = [at for at in starts if not at or not any(data[at - step : at])]
        alignment = min(alignment, step & -step)
        return {
            start: Piece(
                name, data[start:end], alignment, executable=False, mutable=False, merged=True
            )
            for start, end in zip(starts, [*starts[1:], size], strict=True)
        }

    def _resolve(self, symbol: Any, addend: int) -> Place | None:
        kind, split = symbol["st_info"]["type"], self.pieces.get(symbol["st_shndx"])
        if (
            split is None
            or symbol["st_info"]["bind"] not in ("STB_LOCAL", "STB_GLOBAL")
            or kind not in ("STT_NOTYPE", "STT_FUNC", "STT_OBJECT", "STT_SECTION")
        ):
            return None
        offset = symbol["st_value"] + addend
        anchor = offset if kind == "STT_SECTION" else symbol["st_value"]
        start = max((start for start in split if start <= anchor), default=0)
        # Within these limits the address cannot wrap round in a 32-bit field.
        return Place(split[start], offset - start) if -(2**16) <= offset - start < 2**23 else None

    def _relocate(self, index: int, entry: Any) -> None:
        section, symbol = self.sections[index], self.symbols[entry["r_info_sym"]]
        owner = self.pieces[index][0]
        owner.mutable |= owner.writable and entry["r_info_type"] not in _RELOCATIONS
        if owner.mutable:
            return
        # Other types let the linker rewrite the instruction around the field.
        if entry["r_info_type"] not in _RELOCATIONS or section["sh_flags"] & _MERGE:
            raise BadObject(
                f"The reference to `{symbol.name}` needs a GOT, thread-local storage or another "
                "relocation that is not modelled. Address constants as `label(%rip)`.",
                "unsupported_instruction",
            )
        size, relative = _RELOCATIONS[entry["r_info_type"]]
        if entry["r_offset"] + size > len(owner.data):
            raise BadObject(f"A relocation lies outside {section.name}.")
        target = self._resolve(symbol, entry["r_addend"])
        if target and size == 4 and not relative:
            target.piece.low = True
        owner.relocations.append(Relocation(entry["r_offset"], size, relative, symbol.name, target))
