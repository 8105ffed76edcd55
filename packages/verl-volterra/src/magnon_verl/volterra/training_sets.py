"""Importers for public RTL training sets: instructions with a design that answers each."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, Field, Json, field_validator

from magnon_verl.core import Importer, InputError, Message, Settings, TaskRow

if TYPE_CHECKING:
    from magnon_verl.core.files import Record

_MOST_NAMED = 20
_ANSWERS = {"messages", "response", "Response"}


class _Examples(Importer[Settings]):
    """Makes a `volterra.equiv` task of each example. Its answer is the reference."""

    source: ClassVar[str]

    @abstractmethod
    def example(self, record: "Record") -> tuple[list[Message], str]:
        """A record's prompt and its answer."""

    def rows(self, path: Path, options: Settings, note: Callable[[str], None]) -> Iterator[TaskRow]:
        from magnon_verl.core import near_copies
        from magnon_verl.core.files import read_records
        from magnon_verl.volterra.verilog.design import Rejected
        from magnon_verl.volterra.verilog.fingerprint import fingerprints
        from magnon_verl.volterra.verilog.top import top_design

        rows, features = [], []
        counts: Counter[str] = Counter()
        for number, record in enumerate(read_records(path), 1):
            if "reward_model" in record.fields and not record.fields.keys() & _ANSWERS:
                raise InputError(
                    f"{record.where}: this is a row for VeRL's RL, with no answer as text. "
                    "CodeV-R1's keep theirs in a pickle, which is never loaded, because that can "
                    "run any code. Import the supervised form of the data."
                )
            prompt, answer = self.example(record)
            asked = "\n".join(message.content for message in prompt)
            try:
                design = top_design(answer, asked)
            except Rejected as problem:
                counts["left out"] += 1
                if counts["left out"] <= _MOST_NAMED:
                    note(f"Left out {record.where}: {problem}")
                continue
            if not design.is_named_in(asked):
                counts["mended"] += 1
                header = f"Use this interface:\n\n```verilog\n{design.header}\n```"
                prompt[-1] = Message(role="user", content=f"{prompt[-1].content}\n\n{header}")
            row = TaskRow(
                id=f"{self.source}-{number}",
                reward="volterra.equiv",
                prompt=tuple(prompt) if prompt[1:] else prompt[0].content,
                task={"top": design.top, "reference": design.text},
                solution=answer if "```" in answer else f"```verilog\n{design.text}\n```",
            )
            rows.append(row)
            features.append(next(fingerprints(design.text), frozenset()))
        for row, first in zip(rows, near_copies(features), strict=True):
            tags = {"source": self.source, "kind": "spec", "origin": rows[first].id}
            yield row.model_copy(update={"tags": tags})
        if counts["left out"]:
            note(f"Left out {counts['left out']} rows whose answers hold no usable module.")
        if counts["mended"]:
            note(f"Added the module's header to {counts['mended']} prompts that lacked its names.")
        note("No design was run. `magnon-verl audit FILE -o SOUND` keeps the sound tasks.")


class _RtlCoderRow(BaseModel):
    instruction: str = Field(min_length=1)
    input: str | None = None
    response: list[str] | Json[list[str]] | str = Field(union_mode="left_to_right")
    score: list[float] | Json[list[float]] | float | str | None = Field(
        None, union_mode="left_to_right"
    )


class RtlCoderImporter(_Examples):
    """RTLCoder's rows: `Instruction`, and `Response` as a list, of which the best is used."""

    source = "rtlcoder"

    def example(self, record: "Record") -> tuple[list[Message], str]:
        row = record.parse(_RtlCoderRow)
        answers = [row.response] if isinstance(row.response, str) else row.response or [""]
        scores = row.score if isinstance(row.score, list) else []
        best = scores.index(max(scores)) if len(scores) == len(answers) else 0
        asked = f"{row.instruction.strip()}\n\n{row.input or ''}".strip()
        return [Message(role="user", content=asked)], answers[best].strip()


class _ChatRow(BaseModel):
    messages: list[Message]

    @field_validator("messages", mode="before")
    @classmethod
    def _as_plain_text(cls, given: Any) -> Any:
        """From a cell that holds JSON, and from OpenAI's contents that are lists of parts."""
        messages = json.loads(given) if isinstance(given, str) else given
        for message in messages if isinstance(messages, list) else ():
            parts = message.get("content") if isinstance(message, dict) else None
            if isinstance(parts, list):
                texts = [part.get("text") if isinstance(part, dict) else None for part in parts]
                if not all(isinstance(text, str) for text in texts):
                    raise ValueError("has a part that is not text")
                message["content"] = "\n".join(map(str, texts))
        return messages

    @field_validator("messages")
    @classmethod
    def _ends_with_an_answer(cls, messages: list[Message]) -> list[Message]:
        messages = [Message(role=each.role.lower(), content=each.content) for each in messages]
        if [message.role for message in messages[-2:]] != ["user", "assistant"]:
            raise ValueError("must end with a user's message and the assistant's answer")
        if not messages[-2].content.strip():
            raise ValueError("the user's last message is empty")
        return messages


class ChatImporter(_Examples):
    """Chat rows (`messages`) whose last answer holds a Verilog design, for SFT and for RL."""

    source = "chat"

    def example(self, record: "Record") -> tuple[list[Message], str]:
        *prompt, answer = record.parse(_ChatRow).messages
        return prompt, answer.content
