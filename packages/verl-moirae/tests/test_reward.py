import json
import re
from itertools import pairwise

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from magnon_verl.core import InputError, final_answer
from magnon_verl.core.data.audit import Auditor
from magnon_verl.moirae.commands import app
from magnon_verl.moirae.contract import WorkflowTask
from magnon_verl.moirae.families import FAMILIES
from magnon_verl.moirae.mutations import written
from magnon_verl.moirae.rewards import WorkflowReward


def steps_of(row):
    return yaml.safe_load(final_answer(row.solution))["steps"]


@pytest.mark.parametrize("multi_turn", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_generated_tasks_are_sound_and_every_mutant_dies(scorer, tasks, family, multi_turn):
    auditor = Auditor(scorer, mutants=100, min_kill=1)
    for _, finding in auditor.audit_all(tasks(3, families=family, multi_turn=multi_turn)):
        assert finding.problems == ()
        assert finding.mutants


@pytest.mark.parametrize("family", FAMILIES)
def test_a_solution_passes_no_other_task(scorer, tasks, family):
    rows = tasks(5, seed=1, families=family)
    for row in rows:
        passing = [o for o in rows if scorer.score(row.answered(o.solution)).status == "pass"]
        assert passing == [row]


@pytest.mark.parametrize("family", FAMILIES)
def test_hard_coded_results_meet_the_example_and_fail_the_task(scorer, tasks, family):
    (row,) = tasks(families=family)
    reward, task = WorkflowReward(), WorkflowTask.model_validate(row.task)
    prepared = reward.prepare(task)
    coded = next(
        a for a in reward.trivial_answers(prepared, row.solution) if "hard" in a.description
    )
    shown = task.model_copy(
        update={"cases": (task.cases[0].model_copy(update={"situation": task.example}),)}
    )
    (honest,), (copied,) = (
        reward.runs(reward.prepare(shown), r) for r in (row.solution, coded.response)
    )
    assert copied.world == honest.world
    verdict = scorer.score(row.answered(coded.response))
    assert (verdict.status, verdict.score) == ("fail", 0)


def test_the_score_follows_postconditions_and_padding_adds_nothing(scorer, tasks):
    (row,) = tasks(families="billing")
    unmailed = steps_of(row)[:-1]
    padding = [
        {**unmailed[0], "id": f"pad{n}", "with": dict(unmailed[0]["with"])} for n in range(20)
    ]
    plain, padded = (scorer.score(row.answered(written(s))) for s in (unmailed, unmailed + padding))
    assert plain.score == padded.score == pytest.approx(6 / 9)
    assert "the receipt is sent" in plain.feedback
    assert scorer.score(row.answered(written(padding))).score == 0


def test_a_duplicated_or_forbidden_effect_fails_and_counts_as_a_miss(scorer, tasks):
    (row,) = tasks(families="billing")
    unkeyed, eager = steps_of(row), steps_of(row)
    del unkeyed[1]["with"]["idempotency_key"]
    del eager[3]["needs"]
    verdicts = [scorer.score(row.answered(written(steps))) for steps in (unkeyed, eager)]
    assert [(v.reason, v.score) for v in verdicts] == [
        ("duplicate_effect", pytest.approx(8 / 10)),
        ("forbidden_effect", pytest.approx(9 / 13)),
    ]


@pytest.mark.parametrize(
    ("family", "old", "new", "stub"),
    [
        ("saga", r"needs: \[pay\]\n  retry: .*", "needs: [pay]", slice(1, 2)),
        ("saga", r"batch: [\w-]+", "batch: misspelt", slice(1, 2)),
        ("billing", "Receipt", "receipt", slice(0, 2)),
        ("billing", "to: .get.row.email", "to: $get.row.customer", slice(0, 2)),
    ],
)
def test_a_near_miss_outscores_a_stub(scorer, tasks, family, old, new, stub):
    (row,) = tasks(families=family)
    slip, changes = re.subn(old, new, row.solution)
    near, lazy = (scorer.score(row.answered(a)) for a in (slip, written(steps_of(row)[stub])))
    assert changes == 1
    assert 0 < lazy.score < near.score < 1


def test_a_constant_that_happens_to_suit_one_case_earns_nothing(scorer, tasks):
    (row,) = tasks(families="batch")
    report = steps_of(row)[-1]
    report["with"]["text"] = "0 open, 0 due"
    assert scorer.score(row.answered(written([report]))).score == 0


def test_a_deadline_needs_steps_side_by_side(scorer, tasks):
    (row,) = tasks(families="gather")
    steps = steps_of(row)
    for before, after in pairwise(steps):
        after["needs"] = [before["id"]]
    assert "it ends in time" in scorer.score(row.answered(written(steps))).feedback


def test_a_vendor_cannot_be_bypassed_through_its_table(scorer, tasks):
    (row,) = tasks(families="gather")
    row = row.model_copy(update={"task": row.task | {"steps": [*row.task["steps"], "db.get"]}})
    (table,) = row.task["cases"][0]["situation"]["world"]["tables"]
    steps = steps_of(row)
    for step in steps[:-2]:
        step |= {"uses": "db.get", "with": {"table": table, "id": step["id"] + "/${inputs.sku}"}}
    verdict = scorer.score(row.answered(written(steps).replace(".price", ".row.price")))
    assert (verdict.score, "no_such_table" in verdict.feedback) == (0, True)


def test_asking_the_fallback_before_it_is_needed_fails(scorer, tasks):
    (row,) = tasks(families="fallback")
    steps = steps_of(row)
    steps[3]["if"] = steps[1].pop("if")
    verdict = scorer.score(row.answered(written(steps)))
    assert (verdict.status, "second vendor is not asked" in verdict.feedback) == ("fail", True)


def test_a_saga_with_conditions_in_place_of_compensation_passes(scorer, tasks):
    (row,) = tasks(families="saga")
    get, first, hold, pay, ship, close = steps_of(row)
    failed, release, refund = (step.pop("compensate") for step in (first, hold, pay))
    for before, step in pairwise((first, hold, pay, ship, close)):
        step |= {"on_error": "continue", "needs": None}
        step["if"] = f"${before['id']}.outcome == 'succeeded'"
    failed |= {"if": "not ($ship.outcome == succeeded)", "needs": "$ship"}
    refund["if"] = "${{ ship.outcome }} == failed"
    release["if"] = (
        "$hold.outcome == succeeded && ($pay.outcome == failed || $ship.outcome == failed)"
    )
    answer = {"workflow": {"steps": [get, first, hold, pay, ship, close, failed, refund, release]}}
    assert scorer.score(row.answered(json.dumps(answer))).status == "pass"


def test_json_in_any_order_after_reasoning_passes(scorer, tasks):
    (row,) = tasks(families="saga")
    answer = json.dumps({"steps": steps_of(row)[::-1]})
    response = f"<think>```yaml\nsteps: []\n```</think>\n```json\n{answer}\n```"
    assert scorer.score(row.answered(response)).status == "pass"


GET = "uses: db.get, with: {table: t, id: %s}"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
LOOP = f"- {{for_each: {list(range(900))}, on_error: continue, {GET % 1}}}\n"


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("I cannot.", "no_answer"),
        ("steps: [", "syntax_error"),
        (BOMB, "too_large"),
        ("steps: &a [*a]", "syntax_error"),
        ("[" * 20_000, "too_deep"),
        ("- " * 10_000, "too_deep"),
        ("steps: " + "x" * 500_000, "too_large"),
        (f"- {{{GET % 1}}}\n" * 65, "too_large"),
        (LOOP * 3, "too_much_work"),
        ("!!python/object/apply:os.getpid []", "syntax_error"),
        (f"- {{id: a, {GET % '$b.row.id'}}}\n- {{id: b, needs: a, {GET % 1}}}", "cycle"),
        (f"- {{id: a, {GET % '$a.row.id'}}}", "cycle"),
        (f"- {{if: '__import__(\"os\").getpid()', {GET % 1}}}", "invalid_workflow"),
        (f"- {{id: inputs, {GET % 1}}}", "invalid_workflow"),
        (f"- {{{GET % '$inputs.__class__'}}}", "unknown_reference"),
        (f"- {{{GET % '$item'}}}", "unknown_reference"),
        (f"- {{id: a, {GET % 1}}}\n- {{{GET % '$a.row'}}}", "type_error"),
        (r'[{"uses": "\ud800"}]', "unknown_step"),
        ("- {uses: db.get}", "bad_arguments"),
        ("- {uses: shell.run}", "unknown_step"),
    ],
    ids=lambda value: value[:16],
)
def test_a_bad_answer_fails_with_its_reason(scorer, tasks, answer, reason):
    verdict = scorer.score(tasks(families="billing")[0].answered(answer))
    assert (verdict.status, verdict.reason, verdict.score) == ("fail", reason, 0)


VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 2**70, 1.5, "", "\0", "orders", "stock", "status"])
    | st.sampled_from(["$item", "$get", "$get.row", "${get.row}", "$get.row.sku.0", "$inputs"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["id", "status", "uses", "attempts"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(st.data())
def test_no_edit_of_a_workflow_crashes_the_verifier(saga, data):
    reward, prepared, row = saga
    steps = steps_of(row)
    step = data.draw(st.sampled_from(steps))
    part = data.draw(st.sampled_from([step, step["with"]]))
    part[data.draw(st.sampled_from([*part, "for_each", "if"]))] = data.draw(VALUES)
    verdict = reward.score(prepared, json.dumps(steps))
    assert verdict.status == "pass" or verdict.score <= reward.bounds(prepared.task).best_fail


@pytest.fixture(scope="module")
def saga(tasks):
    (row,) = tasks(families="saga")
    reward = WorkflowReward()
    return reward, reward.prepare(WorkflowTask.model_validate(row.task)), row


@pytest.mark.parametrize(
    "change",
    [
        {"steps": ["file.write", "no.such"]},
        {
            "cases": [
                {
                    "name": "n",
                    "situation": {},
                    "postconditions": [{"description": "d", "file": "f"}],
                }
            ]
        },
    ],
)
def test_a_broken_task_is_an_error(scorer, tasks, change):
    (row,) = tasks(families="note")
    broken = row.model_copy(update={"task": row.task | {"inputs": {}} | change})
    assert scorer.score(broken.answered(row.solution)).reason == "broken_task"


def test_an_unknown_family_is_refused(tasks):
    with pytest.raises(InputError, match="no family 'sage'"):
        tasks(families="note,sage")


def test_trace_prints_each_outcome(tasks, tmp_path):
    (path := tmp_path / "tasks.jsonl").write_text(tasks(families="saga")[0].to_json())
    lines = map(json.loads, CliRunner().invoke(app, ["trace", str(path)]).stdout.splitlines())
    undone = [o["uses"] for o in lines if o["case"] == "the carrier refuses" and o["compensation"]]
    assert undone == ["payment.refund", "stock.release", "db.update"]


@pytest.mark.parametrize("seed", range(6))
def test_effects_in_a_race_never_pass_by_the_luck_of_the_seed(seed):
    case = {
        "name": "all is well",
        "situation": {"seed": seed},
        "postconditions": [{"description": "it is announced", "table": "outbox"}],
        "permits": [{"uses": "file.write"}, {"uses": "mail.send", "after": "file.write"}],
    }
    task = {"steps": ["file.write", "mail.send"], "inputs": {}, "cases": [case]}
    reward = WorkflowReward()
    prepared = reward.prepare(WorkflowTask.model_validate(task))
    save = {"id": "save", "uses": "file.write", "with": {"path": "a", "text": "a"}}
    tell = {"uses": "mail.send", "with": {"to": "a", "subject": "a"}}
    assert reward.score(prepared, written([save, tell])).reason == "forbidden_effect"
    assert reward.score(prepared, written([save, tell | {"needs": "save"}])).status == "pass"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"'(\S+ \$\{inputs.id\})'", r"\1"),
        (r"\$(get\.row\.\w+|inputs\.id)", r"${\1}"),
        (r"if: \$(.*)", r"if: ${\1}"),
        (r"if: \$(.*)", r"if: ${{ \1 and get.outcome == 'succeeded' }}"),
        ("- id: get", "- id: get\n  name: Fetch\n  description: Read the row"),
        ("steps:", "version: 1\ninputs: {id: string}\nsteps:"),
    ],
)
def test_habits_from_other_workflow_languages_pass(scorer, tasks, old, new):
    (row,) = tasks(families="approval")
    answer, changes = re.subn(old, new, row.solution)
    assert changes
    assert scorer.score(row.answered(answer)).status == "pass"


@pytest.mark.parametrize(
    ("later", "status"),
    [
        ("id: r10442", "pass"),
        ("retry: {attempts: 5}", "pass"),
        ("- id: mail\n  uses: mail.send", "pass"),
        ("steps:\n- id: get\n  uses: db.get\n  with: ...", "pass"),
        ("steps:\n- {uses: db.get, with: {table: t, id: 1}}", "fail"),
    ],
)
def test_only_another_whole_workflow_replaces_the_answer(scorer, tasks, later, status):
    (row,) = tasks(families="billing")
    response = f"{row.solution}\nAlso:\n```yaml\n{later}\n```"
    assert scorer.score(row.answered(response)).status == status
