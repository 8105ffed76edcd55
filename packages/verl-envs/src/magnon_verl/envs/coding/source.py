"""Finds the program in a response. The tests play no part in the choice."""

import ast
import re
import textwrap
from functools import partial
from itertools import takewhile

from magnon_verl.core import (
    CodeBlock,
    XMLParser,
    answer_text,
    choose_block,
    code_blocks,
    is_sketch,
    strip_reasoning,
)
from magnon_verl.envs.coding.gathering import statements, with_helpers, with_main_call
from magnon_verl.envs.coding.task import CodeTask

LANGUAGES = ("python", "python3", "py")

_TAGGED = XMLParser(["code"])
_CODE_LINE = re.compile(
    r"\s|\Z|[#@)\]}]|(?:def|class|import) \w|from [\w.]++ import |[\w.]++(?:: ?[\w\[\], ]+)? ?= "
)
_READS = re.compile(r"\binput\b ?[(=]|\bstdin\b|\b(?:open|read)\(0|\bfileinput\b")
_PRINTS = re.compile(r"\bprint ?\(|\bstdout\b|\b(?:open|write)\(1")
_FEEDS_A_SAMPLE = re.compile(r"\bstdin ?= ?(?:io\.)?StringIO\(|\bmock\b|^(?:>>>|\$) ", re.M)
_ELIDED = re.compile(r"^[ \t]*+#[ \t]*+(?:\.\.\.|\u2026)", re.M)
_SIGNATURES = re.compile(r"(?:\s*+(?:def|class) [^\n]++(?<=[:)]))++\s*+")
_MAX_BLOCKS = 20


def source_of(response: str, task: CodeTask) -> str:
    """The last definition of the function, with the helpers that other blocks give it."""
    name = task.entry_point
    defines = re.compile(rf"^(?:[ \t]*+def +{name}\b|{name} *+(?::[^=\n]*+)?=)", re.M)
    text = answer_text(response)
    fenced = code_blocks(response, LANGUAGES)
    if not fenced and not defines.search(text) and defines.search(strip_reasoning(response)):
        # The `<answer>` only remarks on the code before it.
        text = strip_reasoning(response).replace("<answer>", "\n")
        fenced = code_blocks(text, LANGUAGES)
    fenced = _or_bare(fenced, text)
    blocks = [block.text for block in fenced]
    if chosen := choose_block(fenced, defines.search, partial(_is_outline, name=name)):
        source = textwrap.dedent(chosen.text)
        if not statements(source):
            source = _amid_prose(text, defines) or source
        return with_helpers(source, blocks, task.preamble) if len(blocks) > 1 else source
    if unfenced := _amid_prose(text, defines):
        return unfenced
    # A body continues the signature that the task gave, and may close the prompt's fence.
    body = text.partition("\n```")[0] if text.lstrip("\n").startswith("    ") else blocks[-1]
    if not body.strip() or "```" in body:
        body = blocks[-1]
    if body.strip() and not body.lstrip("\n").startswith((" ", "\t")):
        if not (defines.search(task.preamble) and re.search(r"^return\b", body, re.M)):
            return body
        body = textwrap.indent(body, "    ")
    return f"{task.preamble.rstrip()}\n{body}" if body.strip() else body


def program_of(response: str, task: CodeTask) -> str:
    """The last block that reads input (or, if none does, that prints), with what it needs."""
    fenced = _or_bare(code_blocks(response, LANGUAGES), answer_text(response))
    real = [block for block in fenced if not _is_illustration(block)] or fenced
    # What reads but comes after all the printing is a remark, such as a tip for faster input.
    remarks = {b.text for b in takewhile(lambda b: not _PRINTS.search(b.text), reversed(real))}
    reader = choose_block(real, _READS.search, lambda text: text in remarks or _is_outline(text))
    chosen = reader or choose_block(real, _PRINTS.search, _is_outline) or real[-1]
    source = textwrap.dedent(chosen.text)
    if len(fenced) == 1:
        return source
    later = [block.text for block in real[real.index(chosen) + 1 :]]
    if not _PRINTS.search(source):  # the program was given in parts: first the reading
        source = "\n".join([source, *filter(statements, later)])
    source = with_main_call(source, later)
    return with_helpers(source, [block.text for block in real], task.preamble)


def _is_illustration(block: CodeBlock) -> bool:
    """Whether it runs the program on a sample, or is an unmarked picture or piece of text."""
    is_text = block.closed and not block.language and not statements(textwrap.dedent(block.text))
    return (is_text and "print(" not in block.text) or bool(_FEEDS_A_SAMPLE.search(block.text))


def _or_bare(fenced: list[CodeBlock], text: str) -> list[CodeBlock]:
    bare = CodeBlock("", _TAGGED.parse(text).code or text, closed=True)
    return fenced[-_MAX_BLOCKS:] or [bare]


def _is_outline(block: str, name: str = "") -> bool:
    """Whether it leaves code out, or only restates the function's signature."""
    body = statements(textwrap.dedent(block))
    if not body:
        return is_sketch(block) or _SIGNATURES.fullmatch(block) is not None
    nodes = [node for statement in body for node in ast.walk(statement)]
    for node in nodes:
        match node:
            case ast.Expr(value=value) | ast.Assign(value=value) | ast.Return(value=value):
                if isinstance(value, ast.Constant) and value.value is Ellipsis:
                    return True
            case ast.FunctionDef() if node.name == name:
                acts = any(isinstance(part, ast.Call | ast.Yield) for part in ast.walk(node))
                if not acts and all(isinstance(line, ast.Pass | ast.Expr) for line in node.body):
                    return True
    return _ELIDED.search(block) is not None


def _amid_prose(text: str, defines: re.Pattern[str]) -> str | None:
    """The lines of code around the last definition, if they are a program."""
    lines = text.splitlines()
    start = next((at for at in reversed(range(len(lines))) if defines.match(lines[at])), None)
    if start is None:
        return None
    end = start + 1
    while start and _CODE_LINE.match(lines[start - 1]):
        start -= 1
    while end < len(lines) and _CODE_LINE.match(lines[end]):
        end += 1
    source = "\n".join(lines[start:end])
    return source if statements(source) else None
