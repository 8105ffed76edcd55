"""The `envs.sokoban` environment."""

import re
from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

from pydantic import Field

from magnon_verl.core import (
    EnvSettings,
    Message,
    MultiTurnEnv,
    Reply,
    Task,
    TaskError,
    Verdict,
    WrongEpisode,
    XMLParser,
    strip_reasoning,
)
from magnon_verl.envs.instructions import showing
from magnon_verl.envs.sokoban.board import LEGEND, MOVES, Board, State, read_board

_MOVE = XMLParser([("move", "answer")])
_WORDING = re.compile(r"""[\s*`'"]*+(?:(?:move|go|push):? ++)?+([a-z]++|\S)[\s*`'".!]*+""")
_SHORT = dict(zip("udlr\u2191\u2193\u2190\u2192", ("up", "down", "left", "right") * 2, strict=True))
_HOW = "Give one move, up, down, left or right, as in <move>up</move>."
# Both are shared out over an episode, so that no failure earns as much as a solution.
_BOX_REWARD, _MOVE_COST = 0.25, 0.1


class SokobanTask(Task):
    """A board, and how many moves the model gets."""

    board: str
    """The rows of the board, as text."""
    max_moves: int = Field(default=30, ge=1, le=1000)
    """How many moves the model gets."""


def opening(board: str, moves: int) -> str:
    """The rules and the board."""
    return (
        f"Sokoban: push every box onto a goal, in at most {moves} moves. You push a box by "
        f"walking into it, and cannot pull it.\n{LEGEND}\n\n{board}\n\n{_HOW}"
    )


def written(move: str) -> str:
    """A move as a turn."""
    return f"<move>{move}</move>"


class SokobanEnv(MultiTurnEnv[SokobanTask]):
    """Push every box onto a goal, one move a turn."""

    task_type = SokobanTask
    snapshots = True
    stop = ("</move>", "</answer>")
    prepared: tuple[Board, State]

    @classmethod
    def prepare(cls, task: SokobanTask, settings: EnvSettings) -> object:
        board, start = read_board(task.board)
        if not board.may_be_solved(start, task.max_moves):
            raise TaskError(f"The board cannot be solved in {task.max_moves} moves.")
        return board, start

    def start(self, prompt: Sequence[Message]) -> Sequence[Message]:
        self.state, self.max_turns = self.prepared[1], self.task.max_moves
        board = self.board.drawn(self.state)
        return showing(prompt, board, opening(board, self.turn_limit))

    @property
    def board(self) -> Board:
        """The walls and goals."""
        return self.prepared[0]

    @property
    def stuck(self) -> bool:
        """Whether a box can no longer reach any goal."""
        return not self.state.boxes <= self.board.live

    def is_completed(self, messages: Sequence[Message], **kwargs: Any) -> bool:
        return self.state.boxes == self.board.goals or self.stuck

    def env_response(self, messages: Sequence[Message], **kwargs: Any) -> Reply:
        before, cost = self.state, _MOVE_COST / self.turn_limit
        if (move := self.action_of(messages[-1].content)) not in MOVES:
            return Reply(_HOW, -2 * cost)
        self.state = self.board.moved(before, move)
        if self.state == before:
            return Reply(f"The way is blocked.\n{self.board.drawn(before)}", -2 * cost)
        goals = self.board.goals
        placed = len(self.state.boxes & goals) - len(before.boxes & goals)
        if self.stuck:  # ending early must not be a way to save the cost of the moves left
            cost *= 2 * (self.turn_limit - kwargs["turn"] + 1)
        return Reply(self.board.drawn(self.state), _BOX_REWARD * placed / len(goals) - cost)

    def verdict(self, turns: Sequence[str]) -> Verdict:
        if self.state.boxes == self.board.goals:
            return Verdict.passed()
        if self.stuck:
            return Verdict.fail("deadlock", "A box is stuck where it cannot reach a goal.")
        return Verdict.fail("unsolved", "Not every box is on a goal.")

    def action_of(self, turn: str) -> str:
        tagged = _MOVE.elements(turn)
        text = tagged[0][1] if tagged else strip_reasoning(turn)
        found = _WORDING.fullmatch(text.lower())
        move = _SHORT.get(found[1], found[1]) if found else ""
        return move if move in MOVES else ""

    def legal_actions(self) -> Sequence[str]:
        return [written(m) for m in MOVES if self.board.moved(self.state, m) != self.state]

    def position(self) -> str:
        return repr((self.state.player, sorted(self.state.boxes)))

    def trivial_answers(self, solution: Sequence[str] | None) -> Iterable[WrongEpisode]:
        if solution and len(solution) > 1:
            moves = " ".join(map(self.action_of, solution))
            yield WrongEpisode((written(moves),), "every move in one turn")

    def mutants(self, solution: Sequence[str], rng: Random) -> Iterable[WrongEpisode]:
        yield WrongEpisode(tuple(solution[:-1]), "the last move left out")
        for move in MOVES:
            if move != self.action_of(solution[-1]):
                yield WrongEpisode((*solution[:-1], written(move)), f"{move} as the last move")
