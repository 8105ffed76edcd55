import asyncio
from random import Random

import pytest

from magnon_verl.core import InputError
from magnon_verl.core.episodes.search import search


def run(episodes, task, open_chat, calls):
    return asyncio.run(search(episodes, task, open_chat, calls=calls))


def test_search_opens_a_lock_that_sampling_would_not(scorer, episodes, row, policy):
    rng, asked = Random(0), []

    def write(messages):
        asked.append(messages)
        return f"{rng.random()}: press {rng.randrange(3)}"

    found = run(episodes, row("toy.lock"), policy(write), 400)
    assert found.verdict.status == "pass"
    assert found.policy_calls == len(asked) < 400
    assert found.messages == found.chat.messages
    assert scorer.score(row("toy.lock").answered(found.episode.turns)).status == "pass"


def test_legal_actions_are_each_tried_once(episodes, row, policy):
    found = run(episodes, row("other.lock"), policy(lambda _: "press 0"), 18)
    assert [turn[-1] for turn in found.episode.turns] == list("201120")
    assert found.messages == found.chat.messages


def test_search_keeps_to_its_calls(episodes, row, policy):
    found = run(episodes, row("toy.lock"), policy(lambda _: "press 2"), 7)
    assert (found.verdict.status, found.policy_calls) == ("fail", 7)


def test_search_ends_when_every_position_is_explored(episodes, row, policy):
    found = run(episodes, row("ring"), policy(lambda _: "press 1"), 1000)
    assert found.verdict.status == "fail"
    assert found.policy_calls <= 12


@pytest.mark.parametrize(("room", "status"), [(0, "error"), (3, "fail")])
def test_search_ends_when_the_context_is_full(episodes, row, policy, room, status):
    chat = policy(lambda messages: "press 2" if len(messages) <= room else None)
    assert run(episodes, row("other.lock"), chat, 100).verdict.status == status


def test_search_needs_snapshots(episodes, row, policy):
    with pytest.raises(InputError, match="snapshots"):
        run(episodes, row("guess", number=1), policy(str), 5)
