"""Preprocesses Verilog once, so that the gate and every tool after it read the same tokens."""

import re
from collections.abc import Iterable
from typing import Any

import pyslang
from pyslang.ast import VisitAction
from pyslang.parsing import Lexer, Token, TokenKind, TriviaKind
from pyslang.syntax import SyntaxKind, SyntaxTree

from magnon_verl.volterra.verilog.design import Rejected

# These make the preprocessor open a file, or skip text that the lexer takes for code.
_REFUSED_DIRECTIVES = ("`include", "`pragma", "`protect", "`protected")
# Tools act on these, each in its own way. The task sets the time scale.
_DROPPED = (SyntaxKind.AttributeInstance, SyntaxKind.TimeUnitsDeclaration)
# Icarus takes `\$finish ` for the system task, and its preprocessor looks inside such names.
_PLAIN_ESCAPED_NAME = re.compile(r"\\[A-Za-z_][\w\[\].]*", re.ASCII)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*+|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*+"?', re.DOTALL)
_TRANSLATE = re.compile(
    r"/[/*]\s*(?:synthesis|synopsys|pragma|cadence|xilinx|altera|exemplar|rtl_synthesis)"
    r"\s+(?:(?:translate|synthesis)[_ ])?(off|on)\b",
    re.IGNORECASE,
)
_MAX_ERRORS = 3


def parse(text: str, sources: Any = None) -> Any:
    """The syntax tree. Raises `Rejected` for a syntax error or a directive that reads files."""
    if "`" in text:
        _refuse_directives(text)
    # The default source manager keeps every text for as long as the process lives.
    try:
        tree = SyntaxTree.fromText(text, sources or pyslang.SourceManager())
    except RuntimeError:
        raise Rejected("compile_error", "The code is nested too deeply.") from None
    raise_errors(tree.diagnostics, tree.sourceManager)
    return tree


def flatten(text: str, *, synthesis: bool = True) -> str:
    """The text with its macros expanded, and no comment, directive or attribute.

    With `synthesis`, it is the text that a synthesis tool reads: `SYNTHESIS` is defined, and what
    lies between `translate_off` and `translate_on` comments is left out.
    """
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    if synthesis:
        text = "`define SYNTHESIS 1\n" * ("`" in text) + _translated(text)
    return printed(parse(text))


def _translated(text: str) -> str:
    kept, start, skipping = [], 0, False
    for comment in _COMMENT_OR_STRING.finditer(text):
        pragma = _TRANSLATE.match(comment[0])
        if pragma and skipping != (pragma[1].lower() == "off"):
            kept.append("\n" if skipping else text[start : comment.start()])
            start, skipping = comment.end(), not skipping
    return "".join(kept) + ("" if skipping else text[start:])


def printed(tree: Any) -> str:
    """A tree's tokens, with line breaks where the source has them."""
    parts: list[str] = []

    def emit(node: Any) -> Any:
        if not isinstance(node, Token):
            if node.kind in _DROPPED:
                parts.append(" ")
                return VisitAction.Skip
        elif text := _spelling(node):
            if trivia := node.trivia:
                breaks = any(each.kind == TriviaKind.EndOfLine for each in trivia)
                parts.append("\n" if breaks else " ")
            parts.append(text)
        return VisitAction.Advance

    tree.root.visit(emit)
    return re.sub(r"(?m)^ +", "", "".join(parts)).lstrip() + "\n"


def raise_errors(diagnostics: Iterable[Any], sources: Any) -> None:
    """Raise `Rejected` with the first few errors, each with its line."""
    errors = [each for each in diagnostics if each.isError()]
    if not errors:
        return
    engine = pyslang.DiagnosticEngine(sources)
    # What has an option's name is a warning that slang promotes and simulators do not.
    errors = [each for each in errors if not engine.getOptionName(each.code)]
    if errors:
        lines = (
            f"{engine.formatMessage(each)[:200]}{quoted(each.location, sources)}"
            for each in errors[:_MAX_ERRORS]
        )
        raise Rejected("compile_error", "\n".join(dict.fromkeys(lines)))


def quoted(location: Any, sources: Any) -> str:
    """The line at a location, to end a sentence of feedback."""
    if location == pyslang.SourceLocation.NoLocation:
        return ""
    location = sources.getFullyExpandedLoc(location)
    text = sources.getSourceText(location.buffer).encode().rstrip(b"\0")
    start = max(text.rfind(b"\n", 0, location.offset) + 1, location.offset - 100)
    line = text[start : start + 160].partition(b"\n")[0].decode(errors="ignore").strip()
    return f", in: {line}" if line else ""


def _spelling(token: Any) -> str:
    text: str = token.rawText
    if token.kind == TokenKind.StringLiteral:
        text = text.replace("\t", " ")
        if text.startswith('"""') or not text.isprintable():
            raise Rejected("forbidden_construct", "Keep each string on one line.")
        return text.replace("`", r"\140")
    if text.startswith("\\") and not _PLAIN_ESCAPED_NAME.fullmatch(text):
        raise Rejected("forbidden_construct", f"Use a plain name in place of `{text[:60]}`.")
    return text


def _refuse_directives(text: str) -> None:
    sources, memory, diagnostics = (
        pyslang.SourceManager(),
        pyslang.BumpAllocator(),
        pyslang.Diagnostics(),
    )
    lexer = Lexer(sources.assignText(text), memory, diagnostics, sources)
    pastes = "``" in text
    while (token := lexer.lex()).kind != TokenKind.EndOfFile:
        spelt = token.rawText
        if token.kind == TokenKind.StringLiteral or "`" not in spelt:
            continue
        # Pasting could finish the name of a refused directive, or split an escaped name into one.
        begins = pastes and any(name.startswith(spelt) for name in _REFUSED_DIRECTIVES)
        if spelt in _REFUSED_DIRECTIVES or begins or "\\" in spelt:
            raise Rejected(
                "forbidden_construct", f"{spelt[:60]} is not allowed: give the design in full."
            )
    raise_errors((d for d in diagnostics if d.code == pyslang.Diags.TooManyLexerErrors), sources)
