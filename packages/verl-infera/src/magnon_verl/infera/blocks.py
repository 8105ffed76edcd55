"""Finds, among a response's code blocks, the one proof and the lemmas that it rests on."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from magnon_verl.core import CodeBlock, choose_block
from magnon_verl.infera.source import (
    DOCSTRING,
    Token,
    declaration_start,
    proof_start,
    split_imports,
    tokens,
)

_PROVING = frozenset({"theorem", "lemma", "example"})
_DECLARING = _PROVING | {"def", "abbrev", "instance", "inductive", "structure", "class", "axiom"}
_OPENING_SCOPE = frozenset({"namespace", "section"})
_SETTING = frozenset({"open", "variable", "universe", "set_option"})
_COMMANDS = _DECLARING | _OPENING_SCOPE | _SETTING | {"end", "mutual", "attribute", "#"}
_LEADING = frozenset({DOCSTRING, "@[", "private", "protected", "noncomputable", "nonrec"})
_GAPS = frozenset({"sorry", "admit", "…"})
# The most that are read from one block, and the most that are put before a proof.
_MAX_LEMMAS = 100


@dataclass(frozen=True)
class _Command:
    keyword: str
    names: tuple[str, ...]
    """The last part of each name that it declares. Only `mutual` has more than one."""
    text: str


@dataclass(frozen=True, eq=False)
class _Lemma:
    """A declaration from another block than the proof's."""

    command: _Command
    scope: tuple[_Command, ...]
    """The `open`, `namespace` and like commands that are in effect where it stands."""


def proof_block(blocks: Sequence[CodeBlock], statement: str) -> CodeBlock:
    """The last block that proves the task's theorem, by its form alone.

    One that states the theorem is preferred to loose tactics, which usually explain a step of it.
    """
    wanted = _commands(statement)[-1:]
    names = {name for command in wanted for name in command.names}
    signatures = [_signature(command) for command in wanted]

    def states_it(command: _Command) -> bool:
        if not names.isdisjoint(command.names):
            return True
        applies_it = not names.isdisjoint(_words(command.text))
        return not applies_it and _signature(command) in signatures

    def proves_it(text: str) -> bool:
        return any(
            states_it(command) and proof_start(command.text) and not _has_gap(command.text)
            for command in _commands(text)
            if command.keyword in _PROVING
        )

    def may_prove_it(text: str) -> bool:
        if commands := _commands(text):
            return any(command.keyword in ("theorem", "lemma") for command in commands)
        return bool(_words(text)) and _words(text).isdisjoint({"⊢", "import", *names})

    # An unmarked block after the marked ones is usually Lean's output.
    marked = [block for block in blocks if block.language] or blocks
    if not marked[-1].closed and may_prove_it(marked[-1].text):
        return marked[-1]
    stated = choose_block(blocks, proves_it, sketch=lambda _: False)
    return stated or choose_block(marked, may_prove_it, sketch=_has_gap) or marked[-1]


def lemmas_for(proof: str, others: Sequence[str], given: str) -> str:
    """The declarations of other blocks that a proof needs, each before its first use.

    Args:
        proof: The block that is the answer.
        others: The response's other blocks. Of two versions of a lemma, the later one counts.
        given: The task's own text. What it or the proof declares is never taken from elsewhere.
    """
    taken = {name for text in (given, proof) for c in _commands(text) for name in c.names}
    lemmas: dict[str, _Lemma] = {}
    for lemma in (lemma for text in others for lemma in _lemmas(text)):
        command = lemma.command
        if taken.isdisjoint(command.names) and not _has_gap(command.text):
            lemmas |= dict.fromkeys(command.names, lemma)
    # Tactics find instances, and lemmas with an attribute, without being told their names.
    unnamed = {name for name, lemma in lemmas.items() if _is_registered(lemma.command)}
    needed = _in_order_of_use(lemmas, _words(proof) | unnamed)[:_MAX_LEMMAS]
    settings = dict.fromkeys(c.text for lemma in needed for c in _outermost(lemma.scope))
    return "".join(f"{text}\n\n" for text in (*settings, *map(_in_its_scope, needed)))


def _in_order_of_use(lemmas: dict[str, _Lemma], wanted: set[str]) -> list[_Lemma]:
    position = {name: index for index, name in enumerate(lemmas)}

    def among(words: set[str]) -> list[tuple[_Lemma, bool]]:
        names = sorted(filter(position.__contains__, words), key=position.__getitem__, reverse=True)
        return [(lemmas[name], False) for name in names]

    ordered: list[_Lemma] = []
    seen: set[_Lemma] = set()
    stack = among(wanted)
    while stack:
        lemma, ready = stack.pop()
        if ready:
            ordered.append(lemma)
        elif lemma not in seen:
            seen.add(lemma)
            stack += [(lemma, True), *among(_words(lemma.command.text))]
    return ordered


def _lemmas(text: str) -> Iterator[_Lemma]:
    scope: list[_Command] = []
    for command in _commands(text)[:_MAX_LEMMAS]:
        if command.names:
            yield _Lemma(command, tuple(scope))
        elif command.keyword in _OPENING_SCOPE | _SETTING:
            scope.append(command)
        elif command.keyword == "end":
            while scope and scope.pop().keyword not in _OPENING_SCOPE:
                pass


def _outermost(scope: tuple[_Command, ...]) -> tuple[_Command, ...]:
    """The settings outside any namespace or section, which last into later blocks."""
    opened = (index for index, command in enumerate(scope) if command.keyword in _OPENING_SCOPE)
    return scope[: next(opened, len(scope))]


def _in_its_scope(lemma: _Lemma) -> str:
    inner = lemma.scope[len(_outermost(lemma.scope)) :]
    ends = [
        "end" + command.text.partition(command.keyword)[2]
        for command in reversed(inner)
        if command.keyword in _OPENING_SCOPE
    ]
    return "\n".join([*(command.text for command in inner), lemma.command.text, *ends])


def _commands(text: str) -> list[_Command]:
    """Cuts a text at each command that begins in the first column."""
    text = textwrap.dedent(split_imports(text)[1])
    keywords = list(_keywords(text))
    after = [0, *(keyword.end for keyword in keywords)]
    starts = [
        previous + declaration_start(text[previous : keyword.start])
        for previous, keyword in zip(after, keywords, strict=False)
    ]
    pieces = (text[start:end].strip() for start, end in pairwise([*starts, len(text)]))
    return [
        _Command(keyword.text, _names(keyword.text, piece), piece)
        for keyword, piece in zip(keywords, pieces, strict=True)
    ]


def _keywords(text: str) -> Iterator[Token]:
    """Each command's keyword. A `mutual` block is one command, as is `open ... in theorem`."""
    lines: list[list[Token]] = [[]]
    for token in tokens(text):
        if text[max(token.start - 1, 0) : token.start] in ("", "\n"):
            lines.append([])
        lines[-1].append(token)
    mutual = False
    for line in filter(None, lines[1:]):
        words = [token.text for token in line]
        applies_to_next = words[0] in _SETTING and "in" in words
        if mutual:
            mutual = words[0] != "end"
        elif words[0] in _LEADING or applies_to_next:
            yield from [t for t in line if t.text in _DECLARING | _OPENING_SCOPE][:1]
        elif words[0] in _COMMANDS:
            mutual = words[0] == "mutual"
            yield line[0]


def _names(keyword: str, text: str) -> tuple[str, ...]:
    if keyword == "example" or keyword not in _DECLARING | {"mutual"}:
        return ()
    words = [token.text for token in tokens(text)]
    names = [name.rpartition(".")[2] for word, name in pairwise(words) if word in _DECLARING]
    if keyword == "instance" and not (names and names[0].isidentifier()):
        return (" ".join(words),)
    return tuple(names if keyword == "mutual" else names[:1])


def _signature(command: _Command) -> list[str]:
    """A theorem's binders and claim."""
    words = [token.text for token in tokens(command.text[: proof_start(command.text)])]
    start = words.index(command.keyword) + 1 if command.keyword in words else 0
    return words[start + (command.keyword != "example") :]


def _words(text: str) -> set[str]:
    return {part for token in tokens(text) for part in token.text.split(".") if part}


def _has_gap(text: str) -> bool:
    """Whether `sorry` or an ellipsis stands for something, or the text stops before its proof."""
    found = list(tokens(text))
    dots = any(text.startswith("...", token.start) for token in found)
    unfinished = bool(found) and found[-1].text in ("by", ":=")
    return dots or unfinished or any(token.text in _GAPS for token in found)


def _is_registered(command: _Command) -> bool:
    before = command.text.partition(command.keyword)[0]
    return command.keyword == "instance" or "@[" in before
