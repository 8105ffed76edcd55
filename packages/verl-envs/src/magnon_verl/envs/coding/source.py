"""Finds the program in a response. The tests play no part in the choice."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence

from magnon_verl.core import XMLParser, answer_text, code_blocks, strip_reasoning
from magnon_verl.envs.coding.task import CodeTask

LANGUAGES = ("python", "python3", "py")

_TAGGED = XMLParser(["code"])
_CODE_LINE = re.compile(
    r"\s|\Z|[#@)\]}]|(?:def|class|import) \w|from [\w.]++ import |[\w.]++(?:: ?[\w\[\], ]+)? ?= "
)
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_MAX_BLOCKS = 20


def source_of(response: str, task: CodeTask) -> str:
    """The last definition of the function, with the helpers that other blocks give it."""
    name = task.entry_point
    defines = re.compile(rf"^(?:[ \t]*+def +{name}\b|{name} *+(?::[^=\n]*+)?=)", re.M)
    text = answer_text(response)
    blocks = [block.text for block in code_blocks(response, LANGUAGES)]
    if not blocks and not defines.search(text) and defines.search(strip_reasoning(response)):
        # The `<answer>` only remarks on the code before it.
        text = strip_reasoning(response).replace("<answer>", "\n")
        blocks = [block.text for block in code_blocks(text, LANGUAGES)]
    blocks = (blocks or [_TAGGED.parse(text).code or text])[-_MAX_BLOCKS:]
    if defining := [textwrap.dedent(block) for block in blocks if defines.search(block)]:
        chosen = next((b for b in reversed(defining) if not _is_outline(b, name)), defining[-1])
        source = chosen if _parsed(chosen) else _amid_prose(text, defines) or chosen
        return _with_helpers(source, blocks, task.preamble) if len(blocks) > 1 else source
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


def _parsed(source: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _is_outline(block: str, name: str) -> bool:
    """Whether it only restates the signature."""
    return any(
        isinstance(node, ast.FunctionDef)
        and node.name == name
        and all(isinstance(line, ast.Pass | ast.Expr) for line in node.body)
        and not any(isinstance(part, ast.Call | ast.Yield) for part in ast.walk(node))
        for node in _parsed(block)
    )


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
    return source if _parsed(source) else None


def _with_helpers(source: str, blocks: Sequence[str], preamble: str) -> str:
    """Only what the source names and lacks is added, so that examples and drafts never run."""
    offered: dict[str, ast.stmt] = {}
    for block in blocks:
        for node in _parsed(textwrap.dedent(block)):
            offered |= dict.fromkeys(_bound(node), node)
    own = _parsed(source)
    for node in (*own, *_parsed(preamble)):
        for name in _bound(node):
            offered.pop(name, None)
    helpers: list[str] = []

    def supply(user: ast.stmt) -> None:
        names = [part for part in ast.walk(user) if isinstance(part, ast.Name | ast.arg)]
        local = {n.arg if isinstance(n, ast.arg) else n.id for n in names if not _is_read(n)}
        for part in names:
            if isinstance(part, ast.Name) and part.id in offered and part.id not in local:
                supply(helper := offered.pop(part.id))
                helpers.append(ast.unparse(helper))

    for node in own:
        supply(node)
    future = [ast.unparse(n) for n in own if getattr(n, "module", "") == "__future__"]
    if helpers and future:
        return "\n".join((*future, *helpers, *map(ast.unparse, own[len(future) :])))
    return "\n".join((*helpers, source))


def _is_read(name: ast.Name | ast.arg) -> bool:
    return isinstance(name, ast.Name) and isinstance(name.ctx, ast.Load)


def _bound(node: ast.stmt) -> Iterator[str]:
    if isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.Import | ast.ImportFrom):
        yield from ((alias.asname or alias.name).partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        yield from (target.id for target in targets if isinstance(target, ast.Name))
