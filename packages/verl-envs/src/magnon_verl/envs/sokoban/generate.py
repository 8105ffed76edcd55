"""Boards that are solvable by construction: each is found by playing backwards from the end."""

from random import Random
from typing import Self

from pydantic import Field, model_validator

from magnon_verl.core import Draft, Generator, GeneratorOptions, InputError
from magnon_verl.envs.sokoban.board import Board, State
from magnon_verl.envs.sokoban.environment import SokobanTask, opening, written

_ATTEMPTS = 2000
_MOST_STATES = 50_000


class SokobanOptions(GeneratorOptions):
    """The size of a board, outer walls included, and the length of its shortest solution."""

    size: int = Field(default=6, ge=5, le=12)
    """The board's width and height, walls included."""
    boxes: int = Field(default=1, ge=1, le=5)
    """How many boxes a board has."""
    min_moves: int = Field(default=3, ge=1)
    """The least length of a board's shortest solution."""
    max_moves: int = Field(default=10, ge=1, le=400)
    """The greatest length of a board's shortest solution."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min_moves > self.max_moves:
            raise ValueError("min_moves is above max_moves")
        return self


class SokobanGenerator(Generator[SokobanOptions]):
    """Sokoban boards, each with a shortest solution. The model gets twice as many moves."""

    options_type = SokobanOptions

    def draft(self, rng: Random, options: SokobanOptions) -> Draft:
        for _ in range(_ATTEMPTS):
            board = _room(rng, options)
            if board and (found := _puzzle(board, rng, options)):
                break
        else:
            raise InputError(
                f"No board of size {options.size} with {options.boxes} boxes was found that needs "
                f"{options.min_moves} moves. Raise size or max_moves, or lower boxes or min_moves."
            )
        start, moves = found
        text, allowed = board.drawn(start), 2 * len(moves) + 2
        return Draft(
            key=_shape(text),
            family=f"boxes{options.boxes}",
            prompt=opening(text, allowed),
            task=SokobanTask(board=text, max_moves=allowed),
            solution=[written(move) for move in moves],
        )


def _room(rng: Random, options: SokobanOptions) -> Board | None:
    size, inner = options.size, range(1, options.size - 1)
    cells = [row * size + column for row in inner for column in inner]
    open_cells = rng.sample(cells, round(len(cells) * rng.uniform(0.7, 0.95)))
    reached, unreached = open_cells[:1], set(open_cells[1:])
    for cell in reached:
        near = [
            other for other in (cell - size, cell + size, cell - 1, cell + 1) if other in unreached
        ]
        reached += near
        unreached.difference_update(near)
    if len(reached) <= 2 * options.boxes:
        return None
    return Board(size, size, frozenset(reached), frozenset(rng.sample(reached, options.boxes)))


def _puzzle(board: Board, rng: Random, options: SokobanOptions) -> tuple[State, list[str]] | None:
    """Breadth first from every solved state, so that the way back is a shortest solution."""
    level = [State(cell, board.goals) for cell in sorted(board.floor - board.goals)]
    onward: dict[State, tuple[State, str] | None] = dict.fromkeys(level)
    starts: list[State] = []
    for depth in range(1, rng.randint(options.min_moves, options.max_moves) + 1):
        earlier = []
        for state in level:
            for before, move in board.predecessors(state):
                if before not in onward:
                    onward[before] = state, move
                    earlier.append(before)
        level = earlier
        if depth >= options.min_moves:
            starts = [state for state in level if not state.boxes & board.goals] or starts
        if not level or len(onward) > _MOST_STATES:
            break
    if not starts:
        return None
    start = state = rng.choice(starts)
    moves = []
    while link := onward[state]:
        state, move = link
        moves.append(move)
    return start, moves


def _shape(text: str) -> str:
    """The same for a board however it is turned or mirrored, and wherever the player stands."""
    rows = text.replace(" ", "").replace("P", ".").replace("+", "G").split("\n")
    forms = []
    for _ in range(4):
        rows = ["".join(column) for column in zip(*reversed(rows), strict=True)]
        forms += ["/".join(rows), "/".join(reversed(rows))]
    return min(forms)
