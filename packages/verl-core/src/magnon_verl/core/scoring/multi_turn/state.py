"""The values that pass between an episode's caller and the worker that plays it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from magnon_verl.core.protocol.rows import Message
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.plan import EnvCase

__all__ = ["EnvCase", "Episode"]


@dataclass(frozen=True)
class Episode:
    """An episode at one moment. It never changes: each turn gives a new one."""

    case: EnvCase
    messages: tuple[Message, ...] = ()
    """The chat so far. While the episode goes on, the last message is for the model to answer."""
    turns: tuple[str, ...] = ()
    step_rewards: tuple[float, ...] = ()
    """One for each turn."""
    verdict: Verdict | None = None
    """Set once the episode is over."""
    allocation: tuple[float, ...] = ()
    """Once it is over: the credit for each turn, as the environment spreads it."""
    stop: tuple[str, ...] = ()
    action: str = ""
    """The last turn without its wording. This and the next two are filled in for search only."""
    position: str | None = None
    legal: Mapping[str, str] = field(default_factory=dict)
    """A turn for each legal action."""
    snapshot: bytes | None = None
    handle: str = ""
    """Without a snapshot, the name under which a worker holds the environment."""
    shard: int | None = None
    """The worker that holds it."""

    @property
    def rewards(self) -> tuple[float, ...]:
        """Each turn's step reward, with the verdict's score added to the last."""
        if not self.step_rewards or self.verdict is None:
            return self.step_rewards
        return (*self.step_rewards[:-1], self.step_rewards[-1] + (self.verdict.score or 0.0))

    def ended(self, verdict: Verdict) -> "Episode":
        """This episode, over, with the environment's name and the step rewards in its verdict."""
        name = self.case.env
        parts = {f"{name}/{part}": value for part, value in verdict.components.items()}
        details = {**verdict.details, "step_rewards": list(self.step_rewards)}
        named = verdict.model_copy(
            update={"components": {name: verdict.score, **parts}, "details": details}
        )
        over = Episode(self.case, self.messages, self.turns, self.step_rewards, named)
        return replace(over, action=self.action, allocation=over.rewards)

    def with_turn(self, turn: str) -> "Episode":
        """This episode after the model's turn, before the environment has seen it."""
        # Lone surrogates come out of tokenizers, and no tool can be given them.
        turn = turn.encode(errors="replace").decode()
        return replace(
            self,
            messages=(*self.messages, Message(role="assistant", content=turn)),
            turns=(*self.turns, turn),
            step_rewards=(*self.step_rewards, 0.0),
            action=turn,
        )
