"""Options that users give as `key=value`."""

import copy
import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, cast

from pydantic import BaseModel, JsonValue, ValidationError

from magnon_verl.core.protocol.errors import InputError, explain

ModelT = TypeVar("ModelT", bound=BaseModel)


def parse_assignments(assignments: Iterable[str]) -> dict[str, JsonValue]:
    """`key=value` words as a mapping. A value is JSON, a list such as `[a,b]`, or plain text."""
    parsed = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not key or not equals:
            raise InputError(f"Expected key=value, not {assignment!r}.")
        parsed[key] = _value(text)
    return parsed


def parse_options(model: type[ModelT], given: Mapping[str, JsonValue], owner: str) -> ModelT:
    """Validate options, naming the ones that exist if any is wrong.

    `a.b=1` sets the key `b` of the option `a`, if there is such an option.
    """
    nested: dict[str, Any] = {}
    for key, value in copy.deepcopy(dict(given)).items():
        *parents, last = key.split(".") if key.partition(".")[0] in model.model_fields else [key]
        inner = nested
        for parent in parents:
            if not isinstance(inner.get(parent), dict):
                inner[parent] = {}
            inner = inner[parent]
        inner[last] = value
    try:
        return model.model_validate(nested)
    except ValidationError as error:
        known = ", ".join(model.model_fields) or "none"
        raise InputError(f"Options of {owner}: {explain(error)}. It has: {known}.") from None


def _value(text: str) -> JsonValue:
    try:
        return cast(JsonValue, json.loads(text))
    except ValueError:
        if text.startswith("[") and text.endswith("]"):
            return [_value(item.strip()) for item in text[1:-1].split(",")]
        return text
