"""Decides which tokens an episode's rewards fall on."""

from typing import Literal

from magnon_verl.core.episodes.tokens import TokenChat
from magnon_verl.core.scoring.multi_turn.state import Episode

Allocation = Literal["per_step", "summed", "environment"]


def token_rewards(episode: Episode, chat: TokenChat, allocation: Allocation) -> list[float]:
    """A reward for each token after the prompt: a turn's falls on the last token sampled in it."""
    by_turn = {
        "per_step": episode.rewards,
        "summed": (*[0.0] * (len(episode.rewards) - 1), sum(episode.rewards)),
        "environment": episode.allocation,
    }[allocation]
    rewards = [0.0] * len(chat.ids)
    for (_, end), reward in zip(chat.spans, by_turn, strict=True):
        rewards[end - 1] = reward
    return rewards
