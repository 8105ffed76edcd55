"""How fast Sokoban tasks generate, and what tree search solves beside best-of-N at equal calls.

The policies are scripts, which see only the board in the chat. Both methods stop at a solution.
"""

import argparse
import asyncio
import re
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from random import Random

from _tables import publish

from magnon_verl.core.episodes.live import Episodes
from magnon_verl.core.episodes.rollout import roll_out
from magnon_verl.core.episodes.search import search
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.envs.sokoban.board import MOVES, read_board

CALLS = 60


def at_random(board, state, rng):
    return rng.choice(MOVES)


def greedily(board, state, rng):
    """Never into a wall or a deadlock, and half the time towards the box or the goal."""

    def apart(a, b):
        return abs(a // board.width - b // board.width) + abs(a % board.width - b % board.width)

    def distance(move):
        player, (box,) = after[move]
        return 3 * apart(box, min(board.goals)) + apart(player, box), rng.random()

    after = {move: board.moved(state, move) for move in MOVES}
    safe = [m for m in MOVES if after[m] != state and after[m].boxes <= board.live] or MOVES
    return min(safe, key=distance) if rng.random() < 0.5 else rng.choice(safe)


@dataclass
class Policy:
    choose: object
    rng: Random
    calls: int = 0

    def open(self, messages):
        return Chat(self, messages[-1].content)


@dataclass(frozen=True)
class Chat:
    policy: Policy
    seen: str

    async def speak(self, form):
        if self.policy.calls == CALLS:
            return None
        self.policy.calls += 1
        board = read_board("\n".join(re.findall(r"^#[#.PBG*+ ]+$", self.seen, re.M)))
        move = self.policy.choose(*board, self.policy.rng)
        return form.complete(f"<move>{move}</move>", False), self

    def said(self, text):
        return self

    def told(self, message):
        return Chat(self.policy, message.content)


async def best_of_n(episodes, row, policy):
    while policy.calls < CALLS:
        if (await roll_out(episodes, row, policy.open)).verdict.status == "pass":
            return True
    return False


async def tree_search(episodes, row, policy):
    return (await search(episodes, row, policy.open, calls=CALLS)).verdict.status == "pass"


async def measure(method, choose, episodes, rows):
    policies = [Policy(choose, Random(row.id)) for row in rows]
    solved = [await method(episodes, *pair) for pair in zip(rows, policies, strict=True)]
    return sum(solved), f"{sum(policy.calls for policy in policies) / len(rows):.0f}"


def generated(size, tasks):
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("magnon-verl"), "data", "generate"]
        command += ["envs.sokoban", "--train-size", str(size), "--test-size", "100", "-o", folder]
        started = time.perf_counter()
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
        wall = time.perf_counter() - started
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        print(f"{size:,} + 100 tasks generate in {cpu:.1f} CPU s ({wall:.1f} s wall).\n")
        return [row for _, row in read_tasks(Path(folder, "test.jsonl"))][:tasks]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run that only prints")
    quick = parser.parse_args().quick
    show = print if quick else publish
    rows = generated(100, 3) if quick else generated(10_000, 100)
    table = []
    with Scorer(workers=1, cache=False) as scorer, Episodes(scorer) as episodes:
        for name, choose in (("uniform", at_random), ("noisy greedy", greedily)):
            sampled = asyncio.run(measure(best_of_n, choose, episodes, rows))
            searched = asyncio.run(measure(tree_search, choose, episodes, rows))
            table.append((name, *sampled, *searched))
    header = ("policy", f"best-of-N: solved of {len(rows)}", "mean calls")
    show("sokoban", (*header, "tree search: solved", "mean calls"), table)


if __name__ == "__main__":
    main()
