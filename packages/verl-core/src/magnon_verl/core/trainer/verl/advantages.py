"""GRPO's advantages, for episodes with step rewards and for groups that have lost samples."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from verl.trainer.ppo.core_algos import register_adv_est

GRPO = "magnon_grpo"

_EPSILON = 1e-6


@register_adv_est(GRPO)
def group_advantages(
    token_level_rewards: torch.Tensor,
    response_mask: torch.Tensor,
    index: Sequence[Hashable],
    config: Any = None,
    **_: Any,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each turn's reward to come, less the group's mean at that turn, over the group's spread.

    With all reward in the last turn this is VeRL's GRPO, except that a group with nothing to
    compare gets exactly no advantage. VeRL gives a lone sample its raw reward, and equal rewards
    their rounding error over 1e-6.
    """
    normalise = config.get("norm_adv_by_std_in_grpo", True) if config else True
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for row, group in enumerate(index):
        groups[group].append(row)
    advantages = torch.zeros_like(token_level_rewards)
    # A group at a time, because a temporary the size of a whole step costs more than its sums do.
    for rows in groups.values():
        sampled = response_mask[rows].bool()
        turn, to_come = _rewards_to_come(token_level_rewards[rows].detach(), sampled)
        varied = to_come.amax(dim=0) - to_come.amin(dim=0) > _EPSILON
        if varied.any():
            # One scale for the group, so that a turn with little at stake counts for little.
            scale = to_come.std(dim=0).max() + _EPSILON if normalise else 1.0
            by_turn = (to_come - to_come.mean(dim=0)) * varied / scale
            advantages[rows] = by_turn.gather(1, turn) * sampled
    return advantages, advantages


def _rewards_to_come(
    rewards: torch.Tensor, sampled: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each token's turn, a run of sampled tokens; and the reward from each turn to the end.

    An episode that is over stands in for later turns with its last, so that they have a baseline.
    """
    starts = sampled & ~torch.nn.functional.pad(sampled, (1, 0))[:, :-1]
    turn = (starts.cumsum(dim=1) - 1).clamp(min=0)
    turns = torch.arange(int(turn.max()) + 1, device=turn.device)
    earned = rewards.new_zeros(len(rewards), len(turns)).scatter_add(1, turn, rewards)
    to_come = earned.flip(1).cumsum(dim=1).flip(1)
    return turn, to_come.gather(1, torch.minimum(turns, turn[:, -1:]))
