"""Finds the answer in what a model wrote. Everything here runs in linear time."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import TypeVar

REASONING_TAG = re.compile(r"<(/?)(think|thinking|reasoning)>", re.IGNORECASE)
_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*+([\w+#.-]*+)[^`]*+")
# Models also open a block at the end of a sentence: "Here it is: ```verilog".
_LATE_FENCE = re.compile(r"[^`]*+(`{3,})([\w+#.-]*+)")
_ONE_LINE_BLOCK = re.compile(r"```([^`]++)```")
# An ellipsis in the place of a line, a comment or a value. YAML's `...` ends a whole document.
_ELISION = re.compile(
    r"(?:^[ \t]*+(?:(?:#|//|/\*|--?|;)[ \t]*+)?|^[^\n#/;\"'`:=]*+[:=][ \t]*+)"
    r"(?:\u2026|\.\.\.(?!\.)(?:(?<!\n\.\.\.)|(?!\s*+\Z)))",
    re.MULTILINE,
)


@dataclass(frozen=True)
class CodeBlock:
    """A fenced block. `language` is in lower case, and empty if the fence names none."""

    language: str
    text: str
    closed: bool


BlockT = TypeVar("BlockT", bound=CodeBlock)


def strip_reasoning(response: str) -> str:
    """The response without its reasoning.

    A closing tag with no opening one ends reasoning that the chat template began. Reasoning that
    is never closed runs to the end, so a draft inside it is not an answer.
    """
    kept: list[str] = []
    start, open_tag = 0, None
    for tag in REASONING_TAG.finditer(response):
        closes, name = bool(tag[1]), tag[2].lower()
        if open_tag is None:
            if closes:
                kept.clear()
                start = tag.end()
            else:
                kept.append(response[start : tag.start()])
                open_tag = name
        elif closes and name == open_tag:
            start, open_tag = tag.end(), None
    if open_tag is None:
        kept.append(response[start:])
    return "\n".join(part for part in kept if part)


def answer_text(response: str) -> str:
    """What is left without the reasoning: the last `<answer>` element's content, or all of it."""
    text = strip_reasoning(response)
    end = text.rfind("</answer>")
    start = text.rfind("<answer>", 0, max(end, 0))
    return text[start + len("<answer>") : end] if start >= 0 else text


def code_blocks(response: str, languages: Collection[str] = ()) -> list[CodeBlock]:
    """The fenced blocks of the answer, in order. The last may be cut off before its fence.

    With `languages`, only blocks marked as one of them, or not marked at all.
    """
    blocks = []
    fence, language, indent = "", "", 0
    body: list[str] = []
    for line in answer_text(response).replace("\r\n", "\n").split("\n"):
        bare = line.strip()
        if not fence:
            if opening := _OPENING_FENCE.fullmatch(bare) or _LATE_FENCE.fullmatch(bare):
                fence, language, body = opening[1], opening[2].lower(), []
                indent = len(line) - len(line.lstrip(" "))
            elif whole := _ONE_LINE_BLOCK.fullmatch(bare):
                first, _, rest = whole[1].partition(" ")
                marked = first.lower() in languages
                blocks.append(CodeBlock(first.lower() * marked, rest if marked else whole[1], True))
        elif bare.endswith(fence) and (fence[0] == "`" or not bare.strip("~")):
            # Models also close a block at the end of its last line: "endmodule```".
            last = line.rstrip().rstrip(fence[0])
            if last.strip():
                body.append(_dedent(last, indent))
            blocks.append(CodeBlock(language, "\n".join(body), closed=True))
            fence = ""
        else:
            body.append(_dedent(line, indent))
    if fence and any(line.strip() for line in body):
        blocks.append(CodeBlock(language, "\n".join(body), closed=False))
    return [b for b in blocks if not languages or not b.language or b.language in languages]


def is_sketch(text: str) -> bool:
    """Whether an ellipsis stands for code that is left out, as in `x = ...` or `# ... as above`."""
    return _ELISION.search(text) is not None


def choose_block(
    blocks: Iterable[BlockT],
    fits: Callable[[str], object],
    sketch: Callable[[str], object] = is_sketch,
) -> BlockT | None:
    """The one block that is the answer: the last that has the form which the task asks for.

    A sketch, or a few lines quoted from the answer, never replaces a whole answer. A revision does,
    even if it is wrong or was cut off, so a response gets one try however many it offers.

    Args:
        blocks: The candidates in their order, as from `code_blocks`.
        fits: Whether a text tries to be the answer, for example by defining the function that was
            asked for. It must look at the form alone, never at whether the text is right.
        sketch: Whether a text that fits only outlines an answer.

    Returns:
        The block, or None if none fits.
    """
    chosen = None
    whole: set[str] = set()  # the lines of the chosen block, unless it is a sketch
    for block in blocks:
        if not fits(block.text):
            continue
        lines = {line.strip() for line in block.text.splitlines()} - {""}
        quoted = 2 * len(lines) <= len(whole) and lines <= whole
        partial = block.closed and (quoted or sketch(block.text))
        if not (partial and whole):
            chosen = block
            whole = set() if partial else lines
    return chosen


def final_answer(
    response: str, languages: Collection[str] = (), fits: Callable[[str], object] | None = None
) -> str:
    """The code block that is the answer or, without one, all the text outside the reasoning.

    Args:
        response: What the model wrote.
        languages: If given, blocks that are marked as another language are passed over.
        fits: Whether a block has the form that the task asks for; see `choose_block`. Without it,
            or if no block fits, the last block is the answer.
    """
    blocks = code_blocks(response, languages)
    if not blocks:
        return answer_text(response).strip()
    chosen = choose_block(blocks, fits) if fits else None
    if chosen is not None:
        return chosen.text
    # An unmarked block after the marked ones is usually sample output.
    marked = [block for block in blocks if block.language] if languages else []
    return (marked or blocks)[-1].text


def _dedent(line: str, indent: int) -> str:
    return line[min(indent, len(line) - len(line.lstrip(" "))) :]
