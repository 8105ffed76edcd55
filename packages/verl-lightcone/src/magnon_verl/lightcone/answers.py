"""Reads a model's answers and tool calls, and writes a scenario's own answers the same way."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import yaml
from pydantic import JsonValue

from magnon_verl.core import final_answer
from magnon_verl.core.files import DocumentError, load_document
from magnon_verl.lightcone.claims import text_of
from magnon_verl.lightcone.numbers import ungrouped
from magnon_verl.lightcone.scenario import (
    CALLS,
    DONE,
    Action,
    Choice,
    Number,
    Objective,
    plain,
)

_MAX_CHARS = 2**15
# In `$5 [source: bank]` YAML would start a mapping at the colon.
_LABEL = re.compile(r"(?<=[^\s:-] [\[(])(?:sources?|see|from): ", re.IGNORECASE)
_ENTRY = re.compile(r"^( *+(?:- ++)?)([^\s:{\[#][^:\n]*+): ++(\S.*)$", re.MULTILINE)
_KEY = re.compile(r"(?:^|[{,])([^:{,\n]{1,100}+):", re.MULTILINE)
_WRAPPERS = ("answer", "answers")
_CALL = re.compile(r"\s*+(\w*+)(.*)", re.DOTALL)


class Unreadable(Exception):
    """The response holds no answers that can be read. `reason` is the verdict's."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Call:
    """One use of a tool."""

    tool: str
    input: str


@dataclass(frozen=True)
class Submission:
    """Answers by the `plain` form of their objective's id, and tool calls."""

    answers: Mapping[str, JsonValue]
    calls: tuple[Call, ...]


def read_submission(response: str, objectives: Iterable[Objective] = ()) -> Submission:
    """The YAML or JSON mapping that answers any of the objectives. Raises `Unreadable`."""
    asked = {CALLS, DONE, *(plain(objective.id) for objective in objectives)}
    text = final_answer(response, ("yaml", "yml", "json"), partial(_has_any_key, asked))
    if len(text) > _MAX_CHARS:
        raise Unreadable("too_large", f"The answer is over {_MAX_CHARS} characters.")
    try:
        # In `{value: 1,200,000}` YAML would end the value at the first comma.
        document = _load(_LABEL.sub("", ungrouped(text)))
    except DocumentError as error:
        raise Unreadable(error.reason, str(error)) from None
    answers = _by_key(document)
    if not answers and document != {}:
        raise Unreadable("no_answer", "Answer with `key: value [source]` lines in a ```yaml block.")
    for wrapper in _WRAPPERS:
        if answers.keys() - {CALLS} == {wrapper}:
            # The wrapper stays, since it may be an objective's own id.
            answers = _by_key(answers[wrapper]) | answers
    calls = answers.pop(CALLS, None) or []
    return Submission(answers, tuple(map(_call, calls if isinstance(calls, list) else [calls])))


def cite(value: str | None, sources: Sequence[str]) -> str:
    """A claim as a model would write it."""
    return f"{value or ''} [{', '.join(sources)}]".strip() if sources else value or ""


def right_answers(objectives: Iterable[Objective]) -> dict[str, JsonValue]:
    """What meets each objective."""
    answers: dict[str, JsonValue] = {}
    calls: list[JsonValue] = []
    for objective in objectives:
        if isinstance(objective, Action):
            calls.append(f"{objective.tool} {objective.input or ''}".strip())
        elif isinstance(objective, Number):
            answers[objective.id] = cite(objective.value, objective.sources)
        elif isinstance(objective, Choice):
            answers[objective.id] = cite(objective.accept[0], objective.sources)
        else:
            found: JsonValue = {f.subject: cite(f.value, f.sources) for f in objective.planted}
            answers[objective.id] = found or "none"
    return answers | ({CALLS: calls} if calls else {})


def block(answers: Mapping[str, JsonValue]) -> str:
    """Answers as a model would write them."""
    text = yaml.safe_dump(dict(answers), sort_keys=False, allow_unicode=True, width=1000)
    return f"```yaml\n{text}```"


def _has_any_key(keys: set[str], text: str) -> bool:
    return any(plain(key.replace("(findings)", "")) in keys for key in _KEY.findall(text))


def _load(text: str) -> JsonValue:
    """`key: **$5** [bank]` is what the prompt asks for, though not YAML, so it is read as text."""
    load = partial(load_document, max_nodes=4096, max_depth=8, decimals_as_text=True)
    try:
        return load(text)
    except DocumentError as error:
        if error.reason == "syntax_error":
            with suppress(DocumentError):
                return load(_ENTRY.sub(_quoted, text))
        raise


def _quoted(entry: re.Match[str]) -> str:
    start, key, value = entry[1], entry[2], f" {entry[3]}".partition(" #")[0].strip()
    if value[:1] not in ("", "{", "|", ">", "&", "!") and value[0] + value[-1] != "[]":
        value = json.dumps(value, ensure_ascii=False)
    name = json.dumps(key.strip("\"'"), ensure_ascii=False)
    return f"{start}{name}: {value}"


def _by_key(document: JsonValue) -> dict[str, JsonValue]:
    """From a mapping, or a list of them. A request shows its keys as `- key: ... (findings)`."""
    answers: dict[str, JsonValue] = {}
    for part in document if isinstance(document, list) else [document]:
        for key, value in part.items() if isinstance(part, dict) else ():
            if (name := plain(key.replace("(findings)", ""))) in answers:
                raise Unreadable("syntax_error", "A key appears twice.")
            answers[name] = value
    return answers


def _call(call: JsonValue) -> Call:
    if isinstance(call, dict) and "tool" in call:
        return Call(text_of(call["tool"]).lower(), text_of(call.get("input")))
    if isinstance(call, dict) and len(call) == 1:
        ((tool, given),) = call.items()
        return Call(tool.lower(), text_of(given))
    if isinstance(call, str) and (found := _CALL.match(call)):
        return Call(found[1].lower(), found[2].strip().removeprefix(":").strip())
    raise Unreadable("syntax_error", "Write each call as `tool input`.")
