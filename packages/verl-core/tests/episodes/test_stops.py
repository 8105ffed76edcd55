import asyncio
from types import SimpleNamespace

import pytest

from magnon_verl.core import TaskRow
from magnon_verl.core.episodes.chat import TurnForm
from magnon_verl.core.episodes.tokens import Sampled, TokenChat

LETTERS = SimpleNamespace(
    encode=lambda text: list(map(ord, text)),
    decode=lambda ids: "".join(map(chr, ids)),
    is_special=lambda _: False,
)
DRAFT = "Is it <a>1</a>? No.</think><a>2</a>"


def speak(opening, script, room=99, **fields):
    async def sampler(prompt, limit, stops):
        rest = script[len(prompt) - len(opening) :][:limit]
        text = rest[: min((rest.find(s) + len(s) for s in stops if s in rest), default=None)]
        return Sampled(LETTERS.encode(text), [-1.0] * len(text))

    form = TurnForm.of(TaskRow(id="t", reward="format", **fields), ("</a>",))
    return asyncio.run(TokenChat(LETTERS, sampler, room, opening).speak(form))


@pytest.mark.parametrize(
    ("opening", "text"), [("Go.", f"<think>{DRAFT}"), ("Go.<think>\n", DRAFT), ("Go.", "<a>1</a>")]
)
def test_an_environments_stop_string_counts_only_outside_reasoning(opening, text):
    turn, chat = speak(opening, f"{text} And so on.")
    assert (turn.text, turn.finish_reason) == (text, "stop")
    assert (chat.mask, chat.logprobs) == ((1,) * len(text), (-1.0,) * len(text))
    assert chat.spans == ((0, len(text)),)


def test_going_on_keeps_to_the_budget_and_to_the_rows_own_stop():
    turn, chat = speak("Go.", f"<think>{DRAFT}", room=24)
    assert (turn.finish_reason, len(chat.ids)) == ("length", 24)
    assert speak("Go.", f"<think>{DRAFT}", stop="?")[0].text == "<think>Is it <a>1</a>?"
