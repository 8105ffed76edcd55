"""How many agent loop workers a run gets, and on which of Ray's nodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# A worker spends a few CPU seconds on this many tokens.
_TOKENS_PER_WORKER = 2**21
# Each is a process that has imported torch and VeRL, which takes about a gigabyte.
_MOST_PER_NODE = 16


@dataclass(frozen=True)
class Place:
    """A worker's node, and its number among the `neighbours` workers there."""

    node: str
    number: int
    neighbours: int

    def share_of(self, processes: int) -> int:
        """This worker's part of its node's scoring processes, which is one at least."""
        each, spare = divmod(processes, self.neighbours)
        return max(1, each + (self.number < spare))


def place_workers(nodes: Sequence[str], step_tokens: int, count: int | None) -> list[Place]:
    """Deal `count` workers to the nodes in turn.

    Without a count, every node gets equally many, and enough for a step of `step_tokens` tokens.
    """
    if count is None:
        per_node = math.ceil(step_tokens / _TOKENS_PER_WORKER / len(nodes))
        count = len(nodes) * min(per_node, _MOST_PER_NODE)
    chosen = [nodes[worker % len(nodes)] for worker in range(count)]
    return [
        Place(node, worker // len(nodes), chosen.count(node)) for worker, node in enumerate(chosen)
    ]
