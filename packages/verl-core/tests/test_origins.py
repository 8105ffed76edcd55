import json

from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import TaskRow, near_copies
from magnon_verl.core.data.split import hold_out
from magnon_verl.core.machinery.near_copies import SIMILAR, FeatureIndex
from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.trainer.launch.tasks import gather_tasks

PIECES = st.lists(st.frozensets(st.integers(0, 11), min_size=1), min_size=1, max_size=12)


def row(number, origin, prompt=None):
    tags = {} if origin is None else {"origin": origin}
    return TaskRow(id=number, reward="format", prompt=f"Task {prompt or number}", tags=tags)


def write(path, rows):
    path.write_text("".join(each.to_json() + "\n" for each in rows))
    return str(path)


def recipe(tmp_path, dataset, **overrides):
    fields = {"base_model": "tiny", "dataset": dataset, "training": {"prompts_per_step": 1}}
    (tmp_path / "recipe.yaml").write_text(json.dumps(fields))
    return load_recipe(tmp_path / "recipe.yaml", overrides)


@given(PIECES, st.frozensets(st.integers(0, 13), min_size=1))
def test_the_index_finds_what_comparing_every_pair_finds(pieces, piece):
    shares = [len(piece & other) / len(piece | other) for other in pieces]
    expected = [(share, place) for place, share in enumerate(shares) if share >= SIMILAR]
    assert list(FeatureIndex(pieces).similar_to(piece)) == expected


def test_near_copies_and_namesakes_form_one_family():
    pieces = [frozenset(each) for each in (range(10), range(50, 60), range(1, 11), [99], [], [])]
    assert near_copies(pieces, ["a", "b", "c", "c", "d", "e"]) == [0, 1, 0, 0, 4, 5]


@given(st.lists(st.tuples(st.none() | st.integers(0, 9), st.integers(1, 40))), st.integers(1, 20))
def test_no_origin_and_no_prompt_is_on_both_sides(tasks, size):
    rows = [row(number, origin, prompt) for number, (origin, prompt) in enumerate(tasks)]
    train, test = hold_out(rows, size).values()
    assert sorted(int(each.id) for each in train + test) == list(range(len(rows)))
    assert not {each.prompt for each in train} & {each.prompt for each in test}
    assert not any(each.tags and each.tags == other.tags for each in train for other in test)


def test_data_split_holds_out_whole_origins(cli, tmp_path):
    tasks = write(tmp_path / "all.jsonl", [row(n, f"m{n // 4}") for n in range(100)])
    assert "88 tasks" in cli("data", "split", tasks, "-o", tmp_path, "--test-size", 10).stderr
    one = write(tmp_path / "one.jsonl", [row(n, "m") for n in range(9)])
    assert "fewer than two origins" in cli("data", "split", one, "-o", tmp_path).stderr


def test_a_task_with_a_test_tasks_origin_is_not_trained_on(tmp_path, caplog):
    train = write(tmp_path / "train.jsonl", [row(1, "fifo"), row(2, "alu"), row(3, None)])
    test = write(tmp_path / "test.jsonl", [row(4, "fifo"), row(5, None)])
    splits = gather_tasks(recipe(tmp_path, {"path": train, "test_path": test})).splits
    assert [each.id for each in splits["train"]] == ["2", "3"]
    assert "such as fifo" in caplog.text


def test_a_recipe_imports_audits_and_splits(tmp_path, capsys):
    rows = [{"prompt": f"Say {n}", "solution": f"```\n{n}\n```" if n else "0"} for n in range(11)]
    (tmp_path / "table.jsonl").write_text("\n".join(map(json.dumps, rows)))
    dataset = {"importer": "table", "path": "elsewhere", "options": {"reward": "format"}}
    moved = recipe(tmp_path, dataset, **{"dataset.path": str(tmp_path / "table.jsonl")})
    splits = gather_tasks(moved).splits
    assert (len(splits["train"]), len(splits["test"])) == (8, 2)
    assert "10 of 11 tasks are sound (1 solution_fails)" in capsys.readouterr().err
    assert not recipe(tmp_path, dataset, **{"dataset.importer": None}).dataset.options
    assert not recipe(tmp_path, dataset, **{"dataset.generator": "any"}).dataset.importer
