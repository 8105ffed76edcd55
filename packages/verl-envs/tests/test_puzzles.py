from itertools import permutations, product
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from magnon_verl.core import InputError, TaskRow
from magnon_verl.core.data.generate import generate
from magnon_verl.envs.sokoban.board import read_board
from magnon_verl.envs.sokoban.generate import SokobanGenerator, SokobanOptions
from magnon_verl.envs.zebra.generate import ZebraGenerator, ZebraOptions

ROOM = {"board": "######\n#....#\n#PB.G#\n#....#\n######", "max_moves": 8}
STREET = {
    "categories": {"owner": ["Ann", "Bo"], "drink": ["tea", "green tea"]},
    "clues": [{"kind": "at", "a": "Ann", "b": 1}, {"kind": "left_of", "a": "Ann", "b": "tea"}],
}
GRID = "<answer>1: Ann, green tea\n2: Bo, tea</answer>"


def moves(text):
    return [f"<move>{move}</move>" for move in text.split()]


def test_sokoban_takes_one_move_a_turn(play):
    episode = play("sokoban", ROOM, *moves("left right"), "<answer>Right</answer>")
    assert "# P B . G #" in episode.messages[0].content
    assert episode.messages[2].content.startswith("The way is blocked.")
    assert "# . P B G #" in episode.messages[4].content
    assert episode.verdict.status == "pass"
    assert episode.rewards == pytest.approx((-0.025, -0.0125, 1.2375))
    for turn in ("<move>right right</move>", "".join(moves("right right"))):
        assert play("sokoban", ROOM, turn).verdict.reason == "unsolved"


def test_a_deadlock_ends_the_episode_and_saves_nothing(play):
    stuck = play("sokoban", ROOM, *moves("up right down up up"))
    assert (stuck.verdict.reason, len(stuck.turns)) == ("deadlock", 3)
    assert sum(stuck.rewards) < sum(play("sokoban", ROOM, *moves("up down " * 4)).rewards)


def test_the_common_level_format_is_read_and_edges_are_walls():
    assert read_board("######\n#    #\n#@$ .#\n#    #\n######") == read_board(ROOM["board"])
    board, start = read_board(".BP\nG..")
    assert board.moved(start, "right") == board.moved(start, "up") == start


@pytest.mark.parametrize(
    ("env", "task", "message"),
    [
        ("sokoban", {**ROOM, "max_moves": 1}, "cannot be solved"),
        ("sokoban", {"board": "#BP.G#"}, "cannot be solved"),
        ("sokoban", {"board": "#PB.#"}, "a goal for each box"),
        ("sokoban", {"board": "#PBxG#"}, "holds 'x'"),
        ("zebra", {**STREET, "clues": STREET["clues"][:1]}, "several solutions"),
        ("zebra", {**STREET, "clues": [{"kind": "same", "a": "Ann", "b": "Bo"}]}, "no solution"),
        ("zebra", {**STREET, "clues": [{"kind": "at", "a": "Ann", "b": 3}]}, "clues.0"),
    ],
)
def test_an_unfair_puzzle_is_a_broken_task(scorer, env, task, message):
    verdict = scorer.check(TaskRow(id="t", env=env, task=task)).result()
    assert verdict.status == "error"
    assert message in verdict.feedback


@settings(max_examples=40)
@given(st.integers(), st.integers(6, 7), st.integers(1, 2))
def test_a_generated_board_comes_with_a_shortest_solution(seed, size, boxes):
    draft = SokobanGenerator().draft(Random(seed), SokobanOptions(size=size, boxes=boxes))
    board, state = read_board(draft.task.board)
    assert not board.may_be_solved(state, len(draft.solution) - 1)
    for turn in draft.solution:
        state = board.moved(state, turn[6:-7])
    assert state.boxes == board.goals


def test_impossible_options_are_refused():
    options = {"size": 5, "min_moves": 90, "max_moves": 90}
    with pytest.raises(InputError, match="No board"):
        list(generate("envs.sokoban", train_size=1, test_size=0, options=options))


@settings(max_examples=25)
@given(st.integers(), st.sampled_from([(2, 3), (3, 3), (4, 2)]))
def test_a_generated_grid_has_one_solution_by_brute_force(seed, size):
    task = (
        ZebraGenerator().draft(Random(seed), ZebraOptions(houses=size[0], categories=size[1])).task
    )
    grids = (
        {value: house for group in grid for house, value in enumerate(group, 1)}
        for grid in product(*map(permutations, task.categories.values()))
    )
    assert sum(all(clue.holds(grid) for clue in task.clues) for grid in grids) == 1


def test_a_wrong_grid_is_sent_back_with_the_clues_that_it_breaks(play):
    table = "<answer>| House | Who |\n| 2 | bo | Tea |\n| 1 | ann | Green Tea |</answer>"
    episode = play("zebra", STREET, "<answer>1: Ann, tea\n2: Bo, green tea</answer>", table)
    assert episode.messages[2].content == "That breaks these clues: 2."
    assert episode.rewards == (-0.05, 1)


@pytest.mark.parametrize(
    ("turn", "status", "score"),
    [
        (GRID, "pass", 1),
        (f"</answer>{GRID}", "pass", 0.95),
        (GRID.replace("</answer>", "</code>"), "fail", 0),
        (f"<think>{GRID}</think>", "fail", 0),
        ("<answer>1: Ann, Bo, green tea\n2: Ann, Bo, tea</answer>", "fail", 0),
        ("<answer>1: Ann, tea\n2: Bo, green tea</answer>", "fail", 0),
    ],
)
def test_mismatched_tags_lose_format_credit(play, turn, status, score):
    verdict = play("zebra", STREET, turn).verdict
    assert (verdict.status, verdict.score) == (status, score)


@pytest.mark.parametrize(
    ("move", "status"),
    [
        *((move, "pass") for move in ("R", "Move right.", "'right'", "`right`", "\u2192")),
        *((move, "fail") for move in ("right or left", "not right", "rr", "L")),
    ],
)
def test_a_move_may_be_worded_freely(play, move, status):
    assert play("sokoban", {"board": "#.PBG#"}, f"<move>{move}</move>").verdict.status == status


@pytest.mark.parametrize(
    ("grid", "status"),
    [
        ("Ann drinks green tea in house 1\nBo drinks tea in house 2", "pass"),
        ('[{"a": "Ann", "b": "green tea", "n": 1}, {"a": "Bo", "b": "tea", "n": 2}]', "pass"),
        ("| | House 1 | House 2 |\n|-|-|-|\n|owner|Ann|Bo|\n|drink|green tea|tea|", "pass"),
        ("house_1:\n- __Ann__ (clue 2)\n- green tea\n2nd house:\n- Bo\n- tea", "pass"),
        ("1: not Ann, not green tea\n2: Bo, tea", "fail"),
        ("1 2: Ann, green tea\n1 2: Bo, tea", "fail"),
        ("| | 2 | 1 |\n|owner|Ann|Bo|\n|drink|green tea|tea|", "fail"),
    ],
)
def test_a_grid_may_be_laid_out_freely(play, grid, status):
    assert play("zebra", STREET, f"<answer>{grid}</answer>").verdict.status == status
