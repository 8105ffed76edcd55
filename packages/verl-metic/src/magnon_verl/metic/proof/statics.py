"""Tells the source's real variables from its `static` tables that merely lack `const`."""

import io
from typing import Any

from elftools.elf.elffile import ELFFile

from magnon_verl.metic.task import AsmTask
from magnon_verl.metic.toolchain import compile_c
from magnon_verl.metic.x86.image import is_writable, source_name


def mutable_variables(task: AsmTask, binary: bytes) -> frozenset[str]:
    """The variables that something besides the function could write to. `binary` is at -O0."""
    symbols = _symbols(binary)
    if not any(writable for _, writable in symbols):
        return frozenset()
    ways_in = {
        symbol.name
        for symbol, _ in symbols
        if symbol["st_info"]["type"] == "STT_FUNC" or symbol["st_info"]["bind"] != "STB_LOCAL"
    }
    if ways_in == {task.function}:
        return frozenset()
    # When it optimises, gcc makes read-only each static that nothing writes to or lets escape.
    optimised, _ = compile_c(task.source, ["-c", "-O1"])
    return frozenset(source_name(s.name) for s, writable in _symbols(optimised) if writable)


def _symbols(binary: bytes) -> list[tuple[Any, bool]]:
    """Each name that the object defines, and whether it lies in a writable section."""
    sections: list[Any] = list(ELFFile(io.BytesIO(binary)).iter_sections())
    return [
        (symbol, is_writable(sections[symbol["st_shndx"]]))
        for table in sections
        if table["sh_type"] == "SHT_SYMTAB"
        for symbol in table.iter_symbols()
        if symbol.name and isinstance(symbol["st_shndx"], int)
    ]
