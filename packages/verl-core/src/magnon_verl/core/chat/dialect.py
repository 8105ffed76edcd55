"""The fields of a request on which servers differ."""

import re
from dataclasses import dataclass, replace
from typing import Self

from pydantic import JsonValue

NEUTRAL_SAMPLING: dict[str, JsonValue] = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
"""As in training. vLLM would otherwise take these from the model's `generation_config.json`."""


@dataclass(frozen=True)
class Dialect:
    """What one server accepts."""

    pinned: tuple[str, ...] = tuple(NEUTRAL_SAMPLING)
    length_field: str = "max_tokens"

    def fields(self, max_tokens: int | None) -> dict[str, JsonValue]:
        """Its part of a request."""
        fields = {name: NEUTRAL_SAMPLING[name] for name in self.pinned}
        if max_tokens is not None:
            fields[self.length_field] = max_tokens
        return fields

    def after(self, refusal: str) -> Self | None:
        """The dialect to try when a server has refused this one, or None if none is left."""
        words = set(re.findall(r"\w+", refusal))
        may_rename = self.length_field == "max_tokens"
        renamed = replace(self, length_field="max_completion_tokens")
        unnamed = tuple(name for name in self.pinned if name not in words)
        if may_rename and "max_completion_tokens" in words:
            return renamed
        if unnamed != self.pinned:
            return replace(self, pinned=unnamed)
        if may_rename and ("max_tokens" in words or not self.pinned):
            return renamed
        return replace(self, pinned=()) if self.pinned else None
