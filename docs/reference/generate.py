"""Writes the reference pages beside it from the code: `python docs/reference/generate.py`."""

import ast
import inspect
import itertools
import json
import textwrap
import types
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from typer.main import get_command

from magnon_verl.core import TaskRow
from magnon_verl.core.cli.main import COMMANDS, application
from magnon_verl.core.machinery import registry
from magnon_verl.core.recipes import Recipe, load_recipe

NOTICE = "<!-- Written by generate.py from the code. Edit the docstrings, and run it again. -->"
WORDS = {str: "text", int: "integer", float: "number", bool: "true or false", Path: "path"}


def pages() -> dict[str, str]:
    """The text of each page, by its file name."""
    parts = {"commands.md": commands(), "recipe-keys.md": recipe_keys(), "tasks.md": tasks()}
    return {name: "\n\n".join([NOTICE, *filter(None, text)]) + "\n" for name, text in parts.items()}


def commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "Results go to standard output, and progress to standard error. The exit status is 0 if "
        "the command ran, 1 if a check failed or a verdict was `error`, and 2 for bad usage or "
        "input. A wrong answer is a result, and does not change the status."
    )
    for name in [*COMMANDS, *registry.names("commands")]:
        yield from command(f"magnon-verl {name}", get_command(application(name)))


def command(name: str, found: Any) -> Iterator[str]:
    if hasattr(found, "commands"):
        for word, inner in found.commands.items():
            yield from command(f"{name} {word}", inner)
        return
    yield f"## `{name}`"
    yield inspect.cleandoc(found.help or "")
    rows = []
    for parameter in found.params:
        if not getattr(parameter, "hidden", False):
            is_option = parameter.param_type_name == "option"
            spelt = parameter.opts if is_option else [parameter.metavar or parameter.name.upper()]
            is_plain = parameter.default in (None, (), []) or parameter.default is False
            default = "required" if parameter.required else "" if is_plain else parameter.default
            shown = getattr(parameter, "show_default", None)
            default = shown if isinstance(shown, str) else default
            rows.append([", ".join(f"`{word}`" for word in spelt), default, parameter.help or ""])
    yield table(["argument", "default", "meaning"], rows)


def recipe_keys() -> Iterator[str]:
    yield "# Recipes and their keys"
    yield "[Recipes](../recipes.md) explains how they are written, extended and overridden."
    yield "## Shipped recipes"
    recipes = map(load_recipe, registry.names("recipes"))
    rows = [[f"`{each.name}`", each.base_model, each.description] for each in recipes]
    yield table(["recipe", "model", "what it trains"], rows)
    yield "## Keys"
    yield fields(Recipe, nested=False)
    for name, field in Recipe.model_fields.items():
        for section in models_in(field.annotation):
            yield from (f"### `{name}`", summary(section), fields(section))


def tasks() -> Iterator[str]:
    yield "# Task fields and plugin options"
    yield from ("## A task row", summary(TaskRow), fields(TaskRow, nested=False))
    sections = {
        "rewards": ("Rewards", {"task_type": "task field", "settings_type": "setting"}),
        "envs": ("Environments", {"task_type": "task field", "settings_type": "setting"}),
        "generators": ("Generators", {"options_type": "option"}),
        "importers": ("Importers", {"options_type": "option"}),
    }
    for kind, (title, models) in sections.items():
        yield f"## {title}"
        for name in registry.names(kind):
            plugin = registry.load(kind, name)
            yield from (f"### `{name}`", summary(plugin))
            for attribute, heading in models.items():
                yield fields(getattr(plugin, attribute), heading)


def summary(documented: type) -> str:
    return inspect.cleandoc(documented.__doc__ or "").partition("\n\n")[0]


def fields(model: type[BaseModel], heading: str = "key", nested: bool = True) -> str:
    return table([heading, "type", "default", "meaning"], list(field_rows(model, "", nested)))


def field_rows(model: type[BaseModel], prefix: str, nested: bool) -> Iterator[list[object]]:
    meanings = docstrings(model)
    for name, field in model.model_fields.items():
        inner = list(models_in(field.annotation))
        default = "required"
        if not field.is_required():
            value = to_jsonable_python(field.get_default(call_default_factory=True))
            is_empty = value in (None, "", [], {}) or inner
            default = "" if is_empty else f"`{textwrap.shorten(json.dumps(value), 60)}`"
        meaning = meanings.get(name) or field.description or " ".join(map(summary, inner))
        key = prefix + (field.alias or name)
        yield [f"`{key}`", type_in_words(field.annotation), default, meaning]
        for part in inner if nested and not prefix else ():
            if "root" in part.model_fields:
                continue
            yield from field_rows(part, f"{key}.", nested)


def docstrings(model: type) -> dict[str, str]:
    """The text under each field, in the class or in its bases."""
    found = {}
    for base in reversed(model.__mro__):
        if base.__module__.startswith("magnon_verl") and "[" not in base.__name__:
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            for field, after in itertools.pairwise(definition.body):
                match field, after:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = text
    return found


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def type_in_words(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return type_in_words(arguments[0])
    if origin is typing.Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (typing.Union, types.UnionType):
        given = (argument for argument in arguments if argument is not types.NoneType)
        return " or ".join(dict.fromkeys(map(type_in_words, given)))
    if origin in (tuple, list, frozenset, set):
        return "list"
    if origin is dict or list(models_in(annotation)):
        return "mapping"
    return WORDS.get(annotation, "any")


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        texts = (" ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join(map(line, [header, ["---"] * len(header), *rows])) if rows else ""


if __name__ == "__main__":
    for file, page in pages().items():
        Path(__file__).with_name(file).write_text(page, "utf-8")
