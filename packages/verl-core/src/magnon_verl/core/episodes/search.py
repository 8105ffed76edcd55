"""Monte Carlo tree search over turns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Generic

from magnon_verl.core.episodes.chat import TurnForm
from magnon_verl.core.episodes.live import Episodes
from magnon_verl.core.episodes.rollout import ChatT, Rollout
from magnon_verl.core.machinery import registry
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Message, TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.multi_turn.state import Episode

_EXPLORATION = 0.5


def require_snapshots(row: TaskRow) -> None:
    """Refuse a row that cannot be searched."""
    if row.env is None:
        raise InputError(f"Tree search needs multi-turn tasks, and {row.id!r} has no `env`.")
    if not registry.get_env(row.env).snapshots:
        raise InputError(f"Tree search needs an environment with snapshots; {row.env} has none.")


async def search(
    episodes: Episodes,
    row: TaskRow,
    open_chat: Callable[[Sequence[Message]], ChatT],
    *,
    calls: int,
    turn_tokens: int | None = None,
    seed: int = 0,
) -> Rollout[ChatT]:
    """The first passing episode that `calls` sampled turns find, or else the best one.

    The verdict guides the search, so the result is no sample of the policy.
    """
    require_snapshots(row)
    start = await episodes.begin(row, searching=True)
    if start.verdict:
        return Rollout(start, None, start.messages)
    form = TurnForm.of(row, start.stop, turn_tokens)
    tree = _Tree(episodes, form, _Node(start, open_chat(start.messages)), Random(seed), calls)
    while not tree.finished:
        tree.back_up(await tree.roll_out(tree.select()))
    best = tree.best
    episode = await episodes.finish(best.episode)
    if not best.episode.turns and tree.calls_left == calls:
        episode = start.ended(Verdict.error("prompt_too_long", "The prompt leaves no room."))
    messages = episode.messages[: len(start.messages) + max(2 * len(episode.turns) - 1, 0)]
    return Rollout(episode, best.chat, messages, policy_calls=calls - tree.calls_left)


@dataclass(eq=False)
class _Node(Generic[ChatT]):
    episode: Episode
    chat: ChatT
    """Up to the turn that led here."""
    parent: "_Node[ChatT] | None" = None
    children: "list[_Node[ChatT]]" = field(default_factory=list)
    tried: set[str] = field(default_factory=set)
    samples: int = 0
    visits: int = 0
    total: float = 0.0

    @property
    def untried(self) -> list[str]:
        return [action for action in self.episode.legal if action not in self.tried]

    @property
    def can_expand(self) -> bool:
        return self.episode.verdict is None and (bool(self.untried) or not self.episode.legal)

    @property
    def rank(self) -> tuple[bool, bool, bool, float]:
        status = self.episode.verdict.status if self.episode.verdict else None
        return status == "pass", status == "error", bool(self.parent), sum(self.episode.rewards)


class _Tree(Generic[ChatT]):
    """`children` holds only branches that still have something to try."""

    def __init__(
        self, episodes: Episodes, form: TurnForm, root: _Node[ChatT], rng: Random, calls: int
    ) -> None:
        self._episodes, self._form, self._root, self._rng = episodes, form, root, rng
        self._depths = {root.episode.position: 0}
        self._lowest = self._highest = 0.0
        self.best, self.calls_left = root, calls

    @property
    def finished(self) -> bool:
        exhausted = not (self._root.children or self._root.can_expand)
        return exhausted or not self.calls_left or any(self.best.rank[:2])

    def select(self) -> _Node[ChatT]:
        """Descend by UCT to a node that is due another child. Nodes widen as they are visited."""
        node = self._root
        while node.children and not (node.can_expand and node.samples**2 <= node.visits):
            node = max(node.children, key=self._priority)
        return node

    async def roll_out(self, node: _Node[ChatT]) -> _Node[ChatT]:
        """Expand a node, and let the policy play on. Turns are dear, so all stay in the tree."""
        while node.can_expand and not self.finished:
            child = await self._expand(node)
            if child is None and not node.episode.legal:
                break
            node = child or node
        return node

    def back_up(self, leaf: _Node[ChatT]) -> None:
        """Credit a rollout's return to every node on its path, and drop what is used up."""
        value = sum(leaf.episode.rewards)
        self._lowest, self._highest = min(self._lowest, value), max(self._highest, value)
        node: _Node[ChatT] | None = leaf
        while node:
            node.visits, node.total = node.visits + 1, node.total + value
            if node.parent and not (node.children or node.can_expand):
                node.parent.children.remove(node)
            node = node.parent

    def _priority(self, node: _Node[ChatT]) -> float:
        assert node.parent is not None
        spread = self._highest - self._lowest
        mean = (node.total / node.visits - self._lowest) / spread if spread else 0.0
        return mean + _EXPLORATION * math.sqrt(math.log(node.parent.visits) / node.visits)

    async def _expand(self, node: _Node[ChatT]) -> _Node[ChatT] | None:
        """A new child, for one policy call. None if the turn leads nowhere new."""
        waiting = node.chat.told(node.episode.messages[-1]) if node.parent else node.chat
        if (spoken := await waiting.speak(self._form)) is None:
            node.episode = await self._episodes.finish(node.episode)
            self.best = max(self.best, node, key=lambda node: node.rank)
            return None
        self.calls_left, node.samples = self.calls_left - 1, node.samples + 1
        turn, chat = spoken
        episode = await self._episodes.step(node.episode, turn.text, searching=True)
        action = episode.action
        if node.episode.legal and action not in node.untried:
            action = self._rng.choice(node.untried)
            chat = waiting.said(node.episode.legal[action])
            episode = await self._episodes.step(
                node.episode, node.episode.legal[action], searching=True
            )
        depth = len(episode.turns)
        known = (
            episode.position is not None and self._depths.get(episode.position, math.inf) <= depth
        )
        repeated = action in node.tried
        node.tried.add(action)
        if known or repeated:
            return None
        self._depths[episode.position] = depth
        node.children.append(child := _Node(episode, chat, node))
        self.best = max(self.best, child, key=lambda node: node.rank)
        return child
