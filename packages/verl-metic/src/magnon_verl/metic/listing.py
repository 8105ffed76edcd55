"""Assembly as text: in a response, and as gcc writes it."""

import re
from collections.abc import Sequence

from magnon_verl.core import choose_block, code_blocks, final_answer, is_sketch
from magnon_verl.metic.toolchain import compile_c

_LANGUAGE = re.compile(r"asm|assembl|86|x64|amd64|intel|^(s|g?as|gnu.*|att?|te?xt|plain(text)?)$")
_ON_ONE_LINE = ("asm", "assembly", "gas", "nasm", "s", "x86", "x86asm", "x86-64", "x86_64")
_COMMENT = re.compile(r"(?:#|//|/\*).*")
_ARROW = re.compile(r"->|<-|[\u2190-\u2193\u2500-\u257f]")
_NAME = re.compile(r"(?<![\w.%])[A-Za-z_.][\w.]*+")
_LABEL = re.compile(rf"^[ \t]*+({_NAME.pattern})[ \t]*+:", re.MULTILINE)
_DATA = re.compile(r"\.(?:[248]?byte|short|word|value|int|long|quad|ascii|asciz|string)\b")
_NOISE = re.compile(r"\s*\.(file|ident|type|size|p2align|L(FB|FE)\d|section\s+\.note)")


def assembly_in(response: str, function: str = "f") -> str:
    """The last block that defines the function's label, with the tables that others give it."""
    label = re.compile(rf'(?:^|;)[ \t]*+"?{function}"?[ \t]*+:', re.MULTILINE)
    marked = {block.language for block in code_blocks(response)}
    # A block on one line shows its language only to those who ask for it by name.
    languages = {*_ON_ONE_LINE, *filter(_LANGUAGE.search, marked)}
    blocks = code_blocks(response, languages)
    chosen = choose_block(blocks, label.search, _is_outline)
    if chosen is None:
        return final_answer(response, languages)
    others = [block.text for block in blocks if not label.search(block.text)]
    return _with_tables(chosen.text, others)


def _is_outline(text: str) -> bool:
    return is_sketch(text) or _ARROW.search(_COMMENT.sub("", text)) is not None


def _with_tables(assembly: str, others: Sequence[str]) -> str:
    """The assembly, and the last version of each block of data that it names and lacks."""
    defined, named = set(_LABEL.findall(assembly)), set(_NAME.findall(_COMMENT.sub("", assembly)))
    parts = [assembly]
    for text in reversed(others):
        labels = set(_LABEL.findall(text))
        if labels & named and not labels & defined and _DATA.search(text):
            defined |= labels
            parts.append(f".text\n{text}")
    return "\n".join(parts)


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
