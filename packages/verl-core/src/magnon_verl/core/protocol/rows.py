"""Task rows: what a task file holds, and what is sent to be scored."""

import math
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

TASK_FORMAT = 1

Tags = dict[str, str | int | float]
"""What a task is, such as its `source`, `family`, `level`, `kind` and `origin`."""


def _encodable(response: object) -> object:
    """Replace lone surrogates: tokenizers make them, and no tool or JSON writer takes them."""
    if response is None:  # what chat servers send, and tables store, for an empty reply
        return ""
    if isinstance(response, list | tuple):
        return tuple(map(_encodable, response))
    if isinstance(response, str) and not response.isascii():
        return response.encode(errors="replace").decode()
    return response


Response = Annotated[str | tuple[str, ...], BeforeValidator(_encodable)]


class Task(BaseModel):
    """A reward's typed payload. Unknown keys are ignored: weighted rewards share one task."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class Message(BaseModel):
    """One turn of a chat."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)

    role: str
    content: str

    def __getitem__(self, key: str) -> str:
        """Code written for messages as dictionaries works too."""
        return {"role": self.role, "content": self.content}[key]


class TaskRow(BaseModel):
    """One line of a task file. It names either a `reward` or, if multi-turn, an `env`."""

    # Unknown keys mean nothing to us, but stay in the row when it is written out again.
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    id: str = Field(min_length=1, coerce_numbers_to_str=True)
    """Unique in its file."""
    reward: str | dict[str, float] | None = None
    """A reward's name, or `{name: weight}` for several."""
    env: str | None = None
    """The environment of a multi-turn task, in the place of `reward`."""
    prompt: str | tuple[Message, ...] | None = None
    """Text, or chat messages."""
    task: dict[str, JsonValue] = {}
    """The reward's own fields. The model never sees them."""
    solution: str | tuple[str, ...] | None = None
    """A known-good response as a model would write it, with any `prefill` and `suffix`."""
    prefill: str | None = None
    """Text that starts the answer for the model. It carries no loss."""
    stop: str | tuple[str, ...] | None = None
    """Text after which generation ends."""
    suffix: str | None = None
    """Text that closes the answer, after the model has stopped."""
    tags: Tags = Field(default_factory=dict, exclude_if=lambda tags: not tags)
    """Labels of text or numbers, such as `source`, `family`, `level`, `kind` and `origin`."""
    format_version: int = Field(default=TASK_FORMAT, ge=1, le=TASK_FORMAT)
    """The version of this format."""

    @model_validator(mode="before")
    @classmethod
    def _keep_other_tags(cls, given: Any) -> Any:
        """Stored rows may hold anything under `tags`. What is no label is `other_tags`.

        True and false are kept there as they are, and also become the labels `true` and `false`.
        """
        if not isinstance(given, dict) or "tags" not in given:
            return given
        tags = given["tags"]
        if not isinstance(tags, dict):
            return {**given, "tags": {}} | ({} if tags is None else {"other_tags": tags})
        flat = {name: value for name, value in tags.items() if type(value) in (str, int, float)}
        other = {k: v for k, v in tags.items() if k not in flat and v is not None}
        flat |= {name: str(value).lower() for name, value in other.items() if type(value) is bool}
        return {**given, "tags": flat} | ({"other_tags": other} if other else {})

    @field_validator("task", mode="before")
    @classmethod
    def _null_is_empty(cls, task: object) -> object:
        return {} if task is None else task

    @field_validator("reward")
    @classmethod
    def _weights_are_usable(
        cls, reward: str | dict[str, float] | None
    ) -> str | dict[str, float] | None:
        if isinstance(reward, dict):
            if not all(math.isfinite(weight) and weight >= 0 for weight in reward.values()):
                raise ValueError("weights must be finite and not negative")
            if not 0 < sum(reward.values()) < math.inf:
                raise ValueError("at least one weight must be above zero")
        return reward

    @model_validator(mode="after")
    def _names_one_judge(self) -> Self:
        if (self.reward is None) == (self.env is None):
            raise ValueError("give either `reward` or, for a multi-turn task, `env`")
        return self

    @property
    def weights(self) -> dict[str, float]:
        """The rewards that count, with weights that sum to 1. Empty for a multi-turn row."""
        if isinstance(self.reward, str):
            return {self.reward: 1.0}
        given = self.reward or {}
        total = sum(given.values())
        return {name: weight / total for name, weight in given.items() if weight}

    @property
    def messages(self) -> tuple[Message, ...]:
        """The prompt as chat messages."""
        if isinstance(self.prompt, str):
            return (Message(role="user", content=self.prompt),)
        return self.prompt or ()

    @property
    def stops(self) -> tuple[str, ...]:
        """The strings after which generation ends."""
        return (self.stop,) if isinstance(self.stop, str) else self.stop or ()

    def with_system_prompt(self, text: str | None) -> Self:
        """The row with `text` at the start of its system message, unless it is there already."""
        if not text:
            return self
        rest = self.messages
        if rest and rest[0].role == "system":
            own, rest = rest[0].content, rest[1:]
            if own == text or own.startswith(f"{text}\n\n"):
                return self
            text = f"{text}\n\n{own}"
        return self.model_copy(update={"prompt": (Message(role="system", content=text), *rest)})

    def answered(self, response: str | tuple[str, ...], id: str | None = None) -> "Sample":
        """This task with a response (prefill and suffix included), ready to be scored."""
        changes: dict[str, Any] = {"response": _encodable(response), "id": id or self.id}
        return Sample.model_construct(**self.__dict__ | changes)

    def to_json(self) -> str:
        """The row as a line of a task file."""
        return self.model_dump_json(exclude_none=True)


class Sample(TaskRow):
    """A task row with the response to score: one text, or the assistant's turns."""

    response: Response

    @model_validator(mode="after")
    def _turns_need_an_environment(self) -> Self:
        if self.env is None and not isinstance(self.response, str):
            raise ValueError("response: a list of turns needs `env` in place of `reward`")
        return self
