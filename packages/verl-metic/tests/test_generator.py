from random import Random

import pytest

from magnon_verl.core import InputError, TaskRow
from magnon_verl.core.data.audit import Auditor
from magnon_verl.core.data.generate import generate
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.metic.generate import AsmGenerator, AsmOptions, families, shape_of
from magnon_verl.metic.mutations import trivial_answers
from magnon_verl.metic.rewards import AsmReward


def rows(count, seed=0, **options):
    made = generate("metic.asm", train_size=count, test_size=0, seed=seed, options=options)
    return [row for _, row in made]


@pytest.mark.parametrize("family", families())
def test_each_familys_solution_passes_and_idleness_fails(family):
    rng, reward = Random(family), AsmReward()
    options = AsmOptions(families=(family,), syntax=rng.choice(["att", "intel"]))
    draft = AsmGenerator().draft(rng, options)
    prepared = reward.prepare(draft.task)
    assert reward.score(prepared, draft.solution).status == "pass"
    for answer in trivial_answers(prepared.reference):
        assert reward.score(prepared, answer.response).status == "fail"


def test_shapes_are_many_and_a_shape_ignores_only_numbers_and_types():
    rng = Random(0)
    shapes = {shape_of(family.source(rng)) for family in families().values() for _ in range(200)}
    assert len(shapes) > 3000
    assert shape_of("int8_t f(int x) { x + 1; }") == shape_of("uint64_t f(int x) { x + 23; }")
    assert shape_of("x + 1") != shape_of("x - 1")


def test_whole_shapes_are_held_out():
    made = list(generate("metic.asm", train_size=12, test_size=4, options={"levels": 0}))
    train, test = ({r.tags["origin"] for s, r in made if s == side} for side in ("train", "test"))
    assert train.isdisjoint(test)
    assert {row.tags["level"] for _, row in made} == {0}


def test_the_seed_decides_the_tasks():
    assert rows(3, seed=1) == rows(3, seed=1) != rows(3, seed=2)


def test_an_unknown_family_is_refused():
    with pytest.raises(InputError, match="no family 'sort'"):
        rows(1, families=["sort"])


def test_the_audit_kills_mutants_and_finds_tasks_outside_the_model():
    task = {"source": "double f(double x) { return x; }", "function": "f"}
    floating = TaskRow(id="floating", reward="metic.asm", prompt="", task=task)
    with Scorer(workers=1, cache=False) as scorer:
        auditor = Auditor(scorer, mutants=8)
        sound, unsound = auditor.audit(rows(1, families=["map"])[0]), auditor.audit(floating)
    assert (sound.sound, sound.mutants, sound.killed) == (True, 8, 8)
    assert unsound.problems[0].startswith("unsupported_construct: The task uses floating point")
