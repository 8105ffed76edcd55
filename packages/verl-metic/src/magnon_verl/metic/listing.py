"""Assembly as text: in a response, and as gcc writes it."""

import re

from magnon_verl.core import code_blocks, final_answer
from magnon_verl.metic.toolchain import compile_c

_LANGUAGE = re.compile(r"asm|assembl|86|x64|amd64|intel|^(s|g?as|gnu.*|att?|te?xt|plain(text)?)$")
_ON_ONE_LINE = ("asm", "assembly", "gas", "nasm", "s", "x86", "x86asm", "x86-64", "x86_64")
_NOISE = re.compile(r"\s*\.(file|ident|type|size|p2align|L(FB|FE)\d|section\s+\.note)")


def assembly_in(response: str, function: str = "f") -> str:
    """The last block that defines the function's label, or else the last block."""
    label = re.compile(rf'(?:^|;)[ \t]*+"?{function}"?[ \t]*+:', re.MULTILINE)
    marked = {block.language for block in code_blocks(response)}
    # A block on one line shows its language only to those who ask for it by name.
    languages = {*_ON_ONE_LINE, *filter(_LANGUAGE.search, marked)}
    return final_answer(response, languages, fits=label.search)


def as_response(assembly: str) -> str:
    return f"```asm\n{assembly}\n```"


def gcc_solution(source: str, syntax: str, level: str = "-O2") -> str:
    """gcc's code as a model should write it: scalar, with no calls and no unused helpers."""
    plain = ("-fno-tree-vectorize", "-fno-tree-loop-distribute-patterns")
    tidy = ("-fno-keep-inline-functions", "-fno-reorder-blocks-and-partition")
    return gcc_listing(source, level, f"-masm={syntax}", *plain, *tidy)


def gcc_listing(source: str, *flags: str) -> str:
    """gcc's assembly, without the directives that change nothing that the code does."""
    lines = compile_c(source, ["-S", *flags])[0].decode().splitlines()
    kept = (line.replace("\t", "    ", 1).replace("\t", " ") for line in lines)
    return "\n".join(line for line in kept if not _NOISE.match(line))
