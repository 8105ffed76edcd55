"""Runs gcc and the GNU assembler in the sandbox."""

import re
from collections.abc import Sequence
from pathlib import Path

from magnon_verl.core import BudgetExceeded
from magnon_verl.core.native import Tool, sandbox

GCC, AS, LD = (f"x86_64-conda-linux-gnu-{name}" for name in ("gcc", "as", "ld"))
COMPILER = Tool(
    "gcc",
    ("gcc_impl_linux-64=14.4.0=h4b2a866_7", "binutils_impl_linux-64=2.46.1=default_hfdba357_103"),
    (GCC, AS, LD),
)

# Without -mpopcnt, `__builtin_popcount` is a call.
COMMON_FLAGS = (
    "-std=gnu17",
    "-mpopcnt",
    "-fno-stack-protector",
    "-fcf-protection=none",
    "-fno-asynchronous-unwind-tables",
    "-fkeep-static-functions",
    "-fkeep-inline-functions",
)
MAX_OBJECT_BYTES = 2**20
# Hints for LLVM's linker, which the GNU assembler does not know.
_CLANG_ONLY = ".macro .addrsig\n.endm\n.macro .addrsig_sym name\n.endm\n"
_HABITS = (
    (re.compile(r"(^|\s);|//"), "In GNU as, a comment starts with `#`; `;` separates statements."),
    (
        re.compile(r"^\s*(section|segment|global|bits|default)\s", re.IGNORECASE),
        "This is GNU as, not NASM: write `.text`, `.section .rodata` and `.globl`.",
    ),
)


class BuildError(Exception):
    """The compiler or the assembler refused its input. The message is the tool's own."""


def compile_c(source: str, flags: Sequence[str]) -> tuple[bytes, str]:
    """The file that gcc makes of the source with these flags, and what it prints."""
    with sandbox.scratch() as folder:
        (folder / "source.c").write_text(source, encoding="utf-8")
        argv = [GCC, *COMMON_FLAGS, *flags, "-w", "-fdiagnostics-plain-output", "source.c"]
        return _build(argv, folder, sandbox.Limits(cpu_s=30, file_bytes=8 * MAX_OBJECT_BYTES))


def preprocess(text: str, file: Path, folders: Sequence[Path], macros: Sequence[str]) -> str:
    """A file's text with its macros expanded, and with line marks and its `#include` lines.

    Args:
        text: The file's decoded contents.
        file: Its absolute path.
        folders: Where its headers are, besides beside it. They cannot hide a standard header.
        macros: Definitions, each as for `-D`.
    """
    searched = list(dict.fromkeys([file.parent, *folders]))
    flags = [f"{flag}{folder}" for flag in ("-iquote", "-idirafter") for folder in searched]
    flags += [f"-D{macro}" for macro in macros]
    quoted = re.sub(r'["\\]', r"\\\g<0>", str(file))
    with sandbox.scratch() as folder:
        (folder / "input").write_text(f'#line 1 "{quoted}"\n{text}', encoding="utf-8")
        argv = [GCC, *COMMON_FLAGS, "-E", "-dI", "-ftrack-macro-expansion=0", "-w", *flags]
        argv += ["-fdiagnostics-plain-output", "-xc", "input"]
        limits = sandbox.Limits(cpu_s=30, file_bytes=64 * MAX_OBJECT_BYTES)
        return _build(argv, folder, limits, searched)[0].decode(errors="replace")


def assemble(text: str, function: str, cpu_s: float = 5.0) -> bytes:
    """An object file that exports `function`. Intel syntax needs no directive."""
    dialects = [".att_syntax", ".intel_syntax noprefix"]
    if not re.search(r"%[a-zA-Z]|\$[-\d]", text):
        dialects.reverse()
    limits = sandbox.Limits(cpu_s=cpu_s, memory_mb=512, processes=1, file_bytes=MAX_OBJECT_BYTES)
    errors = []
    with sandbox.scratch() as folder:
        (folder / "answer.s").write_text(text + "\n", encoding="utf-8")
        for dialect in dialects:
            (folder / "start.s").write_text(f"{_CLANG_ONLY}.globl {function}\n{dialect}\n")
            try:
                argv = [AS, "--64", "--noexecstack", "-mx86-used-note=no", "start.s", "answer.s"]
                return _build(argv, folder, limits)[0]
            except BuildError as error:
                errors.append(error)
    raise BuildError(f"{errors[0]}{_advice(str(errors[0]), text)}")


def _advice(complaint: str, text: str) -> str:
    """Names the habits from other assemblers that the refused lines show."""
    lines = text.split("\n")
    numbers = map(int, re.findall(r"^answer\.s:(\d{1,9}):", complaint, re.MULTILINE))
    refused = [line for number in numbers for line in lines[number - 1 : number]]
    return "".join(f"\n{advice}" for habit, advice in _HABITS if any(map(habit.search, refused)))


def link(binary: bytes, function: str, address: int) -> bytes:
    """An object's code and constants as they lie in memory, after the function's own address."""
    sections = "QUAD(__entry) *(.text .text.*) *(.rodata .rodata.* .data .data.* .bss .bss.*)"
    with sandbox.scratch() as folder:
        (folder / "input.o").write_bytes(binary)
        (folder / "script").write_text(
            f'__entry = "{function}"; SECTIONS {{ . = {address}; .all : {{ {sections} }} '
            "/DISCARD/ : { *(*) } }"
        )
        argv = [LD, "-T", "script", "--oformat=binary", "input.o"]
        return _build(argv, folder, sandbox.Limits(cpu_s=5, file_bytes=8 * MAX_OBJECT_BYTES))[0]


def _build(
    argv: list[str], folder: Path, limits: sandbox.Limits, read: Sequence[Path] = ()
) -> tuple[bytes, str]:
    command = [str(COMPILER.path(argv[0])), *argv[1:], "-o", "output"]
    result = sandbox.run(command, cwd=folder, read=[COMPILER.prefix(), *read], limits=limits)
    if result.exceeded and result.exceeded != "output_limit":
        raise BudgetExceeded("Building it used up the budget.", result.exceeded)
    if not result.ok:
        lines = result.stderr.decode(errors="replace").replace(command[0], argv[0]).splitlines()
        complaint = "\n".join([line for line in lines if "Assembler messages" not in line][:8])
        raise BuildError(complaint.strip() or "It is too large, or nested too deeply, to build.")
    return (folder / "output").read_bytes(), result.stdout.decode(errors="replace")
