import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import InputError
from magnon_verl.core.data.audit import Auditor
from magnon_verl.lightcone.answers import Call, block, right_answers
from magnon_verl.lightcone.families import FAMILIES
from magnon_verl.lightcone.importers import read_scenario
from magnon_verl.lightcone.mutations import idle_answers
from magnon_verl.lightcone.rewards import DrillReward
from magnon_verl.lightcone.scenario import DrillTask, Findings
from magnon_verl.lightcone.tools import use

FINDING = "Juniper Partners: $450,000 [schedule, bank]"


def scenario_of(row):
    return DrillTask.model_validate(row.task).scenario


@pytest.mark.parametrize("multi_turn", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_generated_tasks_are_sound_and_every_mutant_dies(scorer, tasks, family, multi_turn):
    auditor = Auditor(scorer, mutants=100, min_kill=1)
    for _, finding in auditor.audit_all(tasks(2, families=family, multi_turn=multi_turn)):
        assert finding.problems == ()
        assert finding.mutants


@pytest.mark.parametrize("family", FAMILIES)
def test_a_solution_passes_no_other_task(scorer, tasks, family):
    rows = tasks(5, seed=1, families=family)
    for row in rows:
        passing = [o for o in rows if scorer.score(row.answered(o.solution)).status == "pass"]
        assert passing == [row]


def test_doing_nothing_or_flagging_everything_scores_nothing(scorer, tasks):
    for row in tasks(12, families="tie_out,arr,retention,closing"):
        idle = list(idle_answers(scenario_of(row)))
        assert any("flagging" in what for _, what in idle)
        assert {scorer.score(row.answered(block(answers))).score for answers, _ in idle} == {0}


def test_the_ledger_as_printed_gives_the_planted_findings(tasks):
    for row in tasks(30, families="tie_out"):
        scenario = scenario_of(row)
        text = {document.id: document.text.replace(",", "") for document in scenario.documents}
        stated = {name: int(n) for name, n in re.findall(r"(.+) \| (\d+)", text["cap_table"])}
        held = dict.fromkeys(stated, 0)
        for count, giver, taker in re.findall(
            r" (\d+)(?: from (\w+ \w+))?(?: to (\w+ \w+))?$", text["ledger"], re.M
        ):
            for name, sign in ((giver, -1), (taker, 1)):
                if name:
                    held[name] += sign * int(count)
        wrong = {name: f"{n:,} [ledger]" for name, n in held.items() if n != stated[name]}
        assert right_answers(scenario.objectives) == {
            "misstated": wrong,
            "outstanding": f"{sum(held.values()):,} [ledger]",
        }


def test_the_contracts_as_printed_give_the_arr(tasks):
    for row in tasks(30, families="arr"):
        today = re.search(r"ARR at ([\d-]+)", row.prompt)[1]
        contracts = re.findall(r"([\d-]+) \| ([\d-]+) \| \$([\d,]+) a (\w+)", row.prompt)
        total = sum(
            int(fee.replace(",", "")) * {"month": 12, "quarter": 4, "year": 1}[period]
            for start, end, fee, period in contracts
            if start <= today <= end
        )
        assert f"arr: ${total:,} " in row.solution


def test_a_false_finding_costs_what_a_true_one_earns(scorer, tasks):
    row, objective = next(
        (row, o)
        for row in tasks(20, families="tie_out")
        for o in scenario_of(row).objectives
        if isinstance(o, Findings) and len(o.planted) == 2
    )
    right = right_answers(scenario_of(row).objectives)
    extra = right | {"misstated": right["misstated"] | {objective.clean[0]: "1 [ledger]"}}
    fewer = right | {"misstated": dict([*right["misstated"].items()][:1])}
    scores = [scorer.score(row.answered(block(answers))).score for answers in (extra, fewer)]
    assert scores == pytest.approx([2 / 3] * 2)


@pytest.mark.parametrize(
    ("old", "new", "reason", "completion"),
    [
        ("$9.55M [bank]", "{value: 9,550,000, sources: [bank]}", "ok", 1),
        ("$9.55M [bank]", "9.55 million dollars [Bank].", "ok", 1),
        ("Juniper Partners: $450,000", "- juniper partners: $450K", "ok", 1),
        ("[agreement]", "[agreement] [bank]", "ok", 1),
        ("$9.55M [bank]", "$9.55M (bank)", "ok", 1),
        ("$9.55M [bank]", "$9.55M, [Source: Wires received]", "ok", 1),
        ("$9.55M [bank]", "$6M + $2.05M + $1.5M = **$9,550,000** [bank]", "ok", 1),
        ("$9.55M [bank]", "{Answer: ~9550000.00, citations: bank}", "ok", 1),
        ("$9.55M [bank]", "[9550000, [bank]]", "ok", 1),
        ("[schedule, bank]", "(schedule and bank)", "ok", 1),
        (FINDING, f"- '{FINDING}'", "ok", 1),
        (FINDING, "- {name: Juniper Partners, amount: 450k, sources: [bank, schedule]}", "ok", 1),
        ("hold_shares Juniper Partners", 'Hold_Shares("Juniper Partners")', "ok", 1),
        ("$9.55M [bank]", '"$9.55M" [bank]  # three wires', "ok", 1),
        ("$9.55M [bank]", "**$9.55M** [[bank]]", "ok", 1),
        ("$9.55M [bank]", "[bank] \\$9.55M in total", "ok", 1),
        ("$9.55M [bank]", "$9.55M received (all three wires) (per the bank)", "ok", 1),
        ("$9.55M [bank]", "$9.55M - [bank: every line]", "ok", 1),
        ("can_close: yes", "can_close: true", "ok", 1),
        ("short_wires:", "short_wires (findings):", "ok", 1),
        (f"\n  {FINDING}", f" {FINDING}", "ok", 1),
        (FINDING, "- Juniper Partners - $450,000 [schedule, bank]", "ok", 1),
        (FINDING, f"findings:\n    {FINDING}", "ok", 1),
        (FINDING, "- {name: Juniper Partners, owed: 450k, sources: [bank, schedule]}", "ok", 1),
        (FINDING, "- {name: Juniper Partners, owed: 450k, alternatively: 1}", "incomplete", 0.6),
        (FINDING, "- Juniper Partners, Kite Capital $450,000", "false_findings", 0),
        ("$9.55M [bank]", "{value: $9.55M, answer: $10M, sources: bank}", "critical_missed", 0),
        ("$9.55M", "<= $9.55M", "critical_missed", 0),
        ("$9.55M", "$10M != $9.55M", "critical_missed", 0),
        ("$9.55M", "$10M or maybe = $9.55M", "critical_missed", 0),
        ("$9.55M", "$9.55M (or more)", "critical_missed", 0),
        ("$9.55M", "9550000 (in thousands)", "critical_missed", 0),
        ("$9.55M", "9550000 euros", "critical_missed", 0),
        ("$9.55M", "($9.55M)", "critical_missed", 0),
        ("$9.55M", "$9.55M (or $10M)", "critical_missed", 0),
        ("$9.55M", "$9.55M = $10M", "critical_missed", 0),
        ("$9.55M [bank]", "[$9.55M, $10M, bank]", "critical_missed", 0),
        ("$9.55M [bank]", "$9.55M [bank, $10M]", "critical_missed", 0),
        ("$9.55M", "$9.6M", "critical_missed", 0),
        ("$9.55M", "$9.55M or $10M", "critical_missed", 0),
        ("[agreement]", "[agreement, schedule]", "incomplete", 0.9),
        ("$450,000", "$45,000", "incomplete", 0.6),
        ("Juniper Partners: $", "Kite Capital: $", "false_findings", 0),
        (
            "  Juniper Partners: $",
            "  - Juniper Partners: 1\n  - Juniper Partners: $",
            "false_findings",
            0,
        ),
        ("- hold_shares Juniper Partners", "- ask_counsel shortfall", "incomplete", 0.8),
        ("hold_shares Juniper Partners", "hold_shares Kite Capital", "forbidden_action", 0),
        ("calls:", "calls:\n- hold_shares: Juniper Partners", "forbidden_action", 0),
    ],
)
def test_a_written_scenario_is_scored(scorer, imported, old, new, reason, completion):
    row = imported()
    assert old in row.solution
    verdict = scorer.score(row.answered(row.solution.replace(old, new)))
    assert verdict.reason == reason
    assert verdict.components["lightcone.drill/completion"] == pytest.approx(completion)
    assert not re.search("450|Juniper|hold_juniper", verdict.feedback)


@pytest.mark.parametrize("multi_turn", [False, True])
def test_the_example_scenario_is_sound(scorer, imported, multi_turn):
    assert Auditor(scorer, min_kill=1).audit(imported(multi_turn=multi_turn)).problems == ()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sources: [bank]", "sources: [bnak]", "received cites 'bnak'"),
        ("$9.55M", "lots", "objectives.0.number: 'lots' is not one number"),
        ("critical:", "critcal:", "critcal: unknown key"),
        ("id: can_close", "id: received", "'received' is used twice"),
        ("tool: hold_shares", "tool: hold", "'hold', which is no tool"),
        ("format_version: 1", "format_version: 2", "format_version"),
        ("options: [yes, no]", "options: [yes, Yes!]", "option .* is used twice"),
        ("tools:", "tools: [", r"line \d+"),
    ],
)
def test_a_bad_scenario_names_its_file_and_fault(imported, old, new, message):
    with pytest.raises(InputError, match=f"drill.yaml: .*{message}"):
        imported(old, new)


def test_an_empty_file_is_called_so(tmp_path):
    (tmp_path / "drill.yaml").write_text("# later")
    with pytest.raises(InputError, match="it is empty"):
        read_scenario(tmp_path / "drill.yaml")


@pytest.mark.parametrize("title", ["", "2025"])
def test_a_title_may_be_blank_or_a_number(imported, title):
    assert scenario_of(imported("Wires received", title)).documents[1].title == title


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("I cannot.", "no_answer"),
        (BOMB, "too_large"),
        ("received: &a [*a]", "syntax_error"),
        ("[" * 20_000, "too_deep"),
        ("received: " + "9" * 500_000, "too_large"),
        ("received: " + "1,000" * 6000, "critical_missed"),
        ("calls:" + "\n- ask_counsel guess" * 25, "too_large"),
        ("received: 1\nReceived: 2", "syntax_error"),
        ("!!python/object/apply:os.getpid []", "syntax_error"),
    ],
    ids=lambda value: value[:16],
)
def test_a_hostile_answer_fails_with_its_reason(scorer, imported, answer, reason):
    verdict = scorer.score(imported().answered(answer))
    assert (verdict.status, verdict.reason, verdict.score) == ("fail", reason, 0)


KEYS = st.sampled_from(["misstated", "outstanding", "calls", "value", "sources", "name", "tool"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("1,.$[]()=:% ledger", max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, VALUES))
def test_arbitrary_answers_score_nothing_and_crash_nothing(tasks, answers):
    task = DrillTask.model_validate(tasks(families="tie_out")[0].task)
    assert DrillReward().score(task, json.dumps(answers)).score == 0


def test_answers_earn_step_rewards_and_a_bad_turn_is_only_feedback(scorer, imported):
    row = imported(multi_turn=True)
    verdict = scorer.score(row.answered(("[", *row.solution)))
    assert verdict.status == "pass"
    assert verdict.details["step_rewards"] == pytest.approx([0, 0, 0.6, 0, 0.4])
    assert "$2,050,000" not in row.prompt


def test_only_a_key_of_the_request_answers_it(scorer, imported):
    row = imported(multi_turn=True)
    thinking = ("Plan: read it all", "calls: []", "why: to be sure\ncalls: [read Wires received]")
    assert scorer.score(row.answered((*thinking, *row.solution))).status == "pass"


def test_a_number_in_a_call_is_compared_with_its_sign_and_point(scorer, imported):
    row = imported("input: Juniper Partners", "input: $450,000.50")
    reasons = [
        scorer.score(row.answered(row.solution.replace("$450,000.50", given))).reason
        for given in ("$450,000.50", "450000.50", "-$450,000.50", "450000 50")
    ]
    assert reasons == ["ok", "ok", "forbidden_action", "forbidden_action"]


def test_a_document_read_after_the_answer_does_not_support_it(scorer, imported):
    row = imported(multi_turn=True)
    reads, answer, *rest = row.solution
    assert scorer.score(row.answered((answer, reads, *rest))).reason == "critical_missed"


def test_a_forbidden_action_takes_back_the_step_rewards(scorer, imported):
    row = imported(multi_turn=True)
    verdict = scorer.score(row.answered((*row.solution[:2], "calls: [hold_shares Harbor Fund]")))
    assert verdict.reason == "forbidden_action"
    assert verdict.details["step_rewards"] == pytest.approx([0, 0.6, -0.6])


@pytest.mark.parametrize(
    ("tool", "given", "reply"),
    [
        ("read", "bank", "[bank] Wires received\nHarbor"),
        ("read", "vault", "There is no such document."),
        ("search", "first CLOSING", "[agreement] The first closing"),
        ("ask_counsel", "Shortfall?", "Hold the shares"),
        ("ask_counsel", "tax", "Counsel has no view"),
        ("wire", "", "There is no such tool."),
    ],
)
def test_tools_reply(imported, tool, given, reply):
    assert use(scenario_of(imported()), Call(tool, given)).startswith(reply)


@pytest.mark.parametrize(
    ("objective", "answer", "passes"),
    [
        ("kind: choice, accept: [3.10]", "it: 3.10", True),
        ("kind: choice, accept: [3.10]", '{"it": 3.1}', False),
        ("kind: choice, accept: [C++]", "- it: c++", True),
        ("kind: choice, accept: [C++]", "it: C", False),
        ("kind: choice, accept: [A]", "it: A-", False),
        ("kind: choice, accept: [yes]", "it: [yes, no]", False),
        ("kind: number, value: 12", '{"answers": {"it": "12 customers"}}', True),
        ("kind: number, value: 12", "it: 15 less 3 = 12", True),
        ("kind: number, value: 12", "it: {at_most: 12}", False),
        ("kind: number, value: 12500", "it: 12 of 500", False),
        ("kind: number, value: 12", "it: 12 [or 13]", False),
        ("kind: number, value: 12, unit: shares", "it: 12 new Series B shares", True),
        ("kind: number, value: 1234567890.123456789", "it: 1234567890.123456789", True),
        ("kind: number, value: 1234567890.123456789", "it: 1234567890.123456788", False),
        ("kind: findings, clean: [Acme]", "it: No discrepancies found.", True),
        ("kind: findings, clean: [Acme]", "it: No discrepancies but Acme", False),
    ],
)
def test_an_objective_without_sources_is_read_exactly(tmp_path, objective, answer, passes):
    path = tmp_path / "drill.yaml"
    objectives = f"[{{id: it, ask: About our customers, weight: 0.5, {objective}}}]"
    path.write_text(f"briefing: Go.\nrequests: [{{text: Well, objectives: {objectives}}}]")
    verdict = DrillReward().score(DrillTask(scenario=read_scenario(path)), answer)
    assert (verdict.status == "pass") == passes


@pytest.mark.parametrize(
    ("later", "status"),
    [("working:\n  total: 12", "pass"), ("cash: ...\nrunway: ...", "pass"), ("cash: $1", "fail")],
)
def test_only_other_answers_replace_the_answer(scorer, tasks, later, status):
    (row,) = tasks(families="runway")
    response = f"{row.solution}\nAlso:\n```yaml\n{later}\n```"
    assert scorer.score(row.answered(response)).status == status
