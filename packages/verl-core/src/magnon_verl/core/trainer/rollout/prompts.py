"""Turns task rows into tokens, and sampled text into answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from magnon_verl.core.episodes.tokens import Template
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Message, TaskRow


@dataclass(frozen=True)
class Example:
    """A prompt, and the tokens to learn after it. Those with a mask of 0 carry no loss."""

    prompt_ids: list[int]
    response_ids: list[int]
    response_mask: list[int]


class PromptEncoder:
    """One model's way of reading a chat."""

    def __init__(self, tokenizer: Any, template_options: Mapping[str, Any] | None = None) -> None:
        self.tokenizer = tokenizer
        self._options = dict(template_options or {})

    def template(self) -> Template:
        """The same chat template, for chats that grow turn by turn."""
        return Template(self.tokenizer, self._options)

    @cached_property
    def end_of_turn(self) -> list[int]:
        """The token with which the template ends an answer, if it has one. It need not be EOS."""
        try:
            return self.template().closing()[-1:]
        except InputError:  # a template for single turns only
            return []

    def opens_reasoning(self, row: TaskRow) -> bool:
        """Whether the template ends the row's prompt with `<think>`."""
        return self.render(row.messages).rstrip().endswith("<think>")

    def render(self, messages: Sequence[Message]) -> str:
        """The chat as text, up to where the assistant speaks."""
        chat = [message.model_dump() for message in messages]
        text: str = self.tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True, **self._options
        )
        return text

    def encode(self, text: str) -> list[int]:
        """The text's tokens, with none added."""
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def decode(self, tokens: Sequence[int]) -> str:
        """What a model wrote, without its special tokens."""
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True))

    def prompt(self, row: TaskRow) -> list[int]:
        """The tokens that the model continues, prefill included."""
        return self.encode(self.render(row.messages) + (row.prefill or ""))

    def example(self, row: TaskRow, response: str) -> Example:
        """A whole response, such as the row's solution, as the model would have to sample it."""
        text = response.removeprefix(row.prefill or "").removesuffix(row.suffix or "")
        text, stopped = cut_at_stop(text, row.stops)
        ending = self.end_of_turn or [self.tokenizer.eos_token_id]
        tokens = self.encode(text) + ([] if stopped else ending)
        return Example(self.prompt(row), tokens, [1] * len(tokens))


def cut_at_stop(text: str, stops: Sequence[str]) -> tuple[str, bool]:
    """The text up to the end of its first stop string, and whether it has one."""
    ends = [start + len(stop) for stop in stops if stop and (start := text.find(stop)) >= 0]
    return (text[: min(ends)], True) if ends else (text, False)
