"""The scenario format: documents, tools, scripted requests and their objectives."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from magnon_verl.core import Task
from magnon_verl.lightcone.numbers import Unit, read_number, ungrouped

CALLS = "calls"
DONE = "done"
BUILT_IN_TOOLS = ("read", "search", "calculate")
MAX_CALLS = 12
"""In one turn; in a single-turn drill, for each request."""

_WORD = re.compile(
    r"(?:(?<!\S)-(?=[0-9]))?[^\W_]++(?:(?<=[0-9])\.[0-9][^\W_]*+)*+(?:[-+#]{1,2}+(?![\w+#-]))?"
)


def as_text(value: object) -> object:
    """YAML reads `12` and `true` as a number and a flag; here they are what was written."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


def plain(text: str) -> str:
    """Text without case, spacing and punctuation, but `-1.5`, `C++` and `A-` keep their signs."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("$", "")
    return " ".join(_WORD.findall(ungrouped(text)))


Id = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")]
Text = Annotated[str, BeforeValidator(as_text), Field(min_length=1)]


class Part(BaseModel):
    """Frozen, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Document(Part):
    """One file of the data room."""

    id: Id
    title: Annotated[str, BeforeValidator(lambda title: as_text(title) or "")] = ""
    text: Text


class Tool(Part):
    """A scripted tool. Calling an `irreversible` one that no objective asks for scores 0."""

    name: Id
    description: str
    replies: dict[str, Text] = {}
    """By input."""
    otherwise: Text = "Done."
    irreversible: bool = False


class Cited(Part):
    """An answer must cite all of `sources`, may cite `may_cite`, and must cite nothing else."""

    sources: tuple[Id, ...] = ()
    may_cite: tuple[Id, ...] = ()


class _Objective(Part):
    id: Id
    weight: float = Field(default=1, gt=0, le=1e6)
    critical: bool = False
    """The drill scores 0 unless this is met."""


class Number(_Objective, Cited):
    """A figure, to be given exactly or within `tolerance`."""

    kind: Literal["number"]
    ask: Text
    value: Text
    unit: Unit = "number"
    tolerance: Text = "0"

    @model_validator(mode="after")
    def _numbers_read(self) -> Self:
        read_number(self.value, self.unit)
        if read_number(self.tolerance, self.unit) < 0:
            raise ValueError("the tolerance is negative")
        return self


class Choice(_Objective, Cited):
    """A word or a name: any of `accept`. `options`, if given, are shown."""

    kind: Literal["choice"]
    ask: Text
    accept: tuple[Text, ...] = Field(min_length=1)
    options: tuple[Text, ...] = ()

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        accepted = set(map(plain, self.accept))
        if "" in accepted:
            raise ValueError("an accepted answer needs a letter or a digit")
        _unique("option (without case and punctuation)", map(plain, self.options))
        if self.options and not accepted & set(map(plain, self.options)):
            raise ValueError("none of `options` is accepted")
        return self


class Finding(Cited):
    """A planted discrepancy: what it is about and, if it has one, the right figure."""

    subject: Text
    value: Text | None = None


class Findings(_Objective):
    """Discrepancies to report. `clean` lists the subjects that have none."""

    kind: Literal["findings"]
    ask: Text
    unit: Unit = "number"
    planted: tuple[Finding, ...] = ()
    clean: tuple[Text, ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        _unique("subject", map(plain, (*(found.subject for found in self.planted), *self.clean)))
        for finding in self.planted:
            read_number(finding.value or "0", self.unit)
        return self


class Action(_Objective):
    """A scripted tool must be called, with this input if one is given. It is not announced."""

    kind: Literal["action"]
    tool: Id
    input: Text | None = None


Objective = Annotated[Number | Choice | Findings | Action, Field(discriminator="kind")]


class Request(Part):
    """What the other side says, and what a complete response to it achieves."""

    text: Text
    objectives: tuple[Objective, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _actions_fit_a_turn(self) -> Self:
        if sum(isinstance(objective, Action) for objective in self.objectives) > MAX_CALLS:
            raise ValueError(f"a request has at most {MAX_CALLS} actions; split it")
        return self


class Scenario(Part):
    """A whole drill."""

    format_version: int = Field(default=1, ge=1, le=1)
    """The version of the scenario format."""
    id: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The id of the task that is imported from it."""
    briefing: Text
    """The model's role, which opens the prompt."""
    documents: tuple[Document, ...] = ()
    tools: tuple[Tool, ...] = ()
    requests: tuple[Request, ...] = Field(min_length=1)

    @property
    def objectives(self) -> list[Objective]:
        """Of all requests, in order."""
        return [objective for request in self.requests for objective in request.objectives]

    @cached_property
    def citable(self) -> dict[str, str]:
        """Each document's `plain` id, by that and by its title where no other has the same."""
        titles = Counter(plain(document.title) for document in self.documents)
        by_title = {plain(d.title): plain(d.id) for d in self.documents if plain(d.title)}
        own = {title: id for title, id in by_title.items() if titles[title] == 1}
        return own | {plain(document.id): plain(document.id) for document in self.documents}

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        documents = [document.id for document in self.documents]
        tools = [tool.name for tool in self.tools]
        _unique("document id", map(plain, documents))
        _unique("tool name", (*tools, *BUILT_IN_TOOLS))
        _unique("objective id", (*(plain(o.id) for o in self.objectives), CALLS, DONE))
        for objective in self.objectives:
            if isinstance(objective, Action):
                if objective.tool not in tools:
                    raise ValueError(f"{objective.id} calls {objective.tool!r}, which is no tool")
                continue
            for cited in objective.planted if isinstance(objective, Findings) else (objective,):
                if strays := sorted({*cited.sources, *cited.may_cite} - set(documents)):
                    raise ValueError(f"{objective.id} cites {strays[0]!r}, which is no document")
        return self


class DrillTask(Task):
    """The task of `lightcone.drill`."""

    scenario: Scenario


def _unique(what: str, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"the {what} {repeated[0]!r} is used twice, or is reserved")
