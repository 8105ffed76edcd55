import pytest


@pytest.fixture(scope="module")
def row(tasks):
    return tasks(families="billing", multi_turn=True)[0]


def test_each_call_earns_the_postconditions_that_it_meets(scorer, row):
    verdict = scorer.score(row.answered(row.solution))
    assert verdict.status == "pass"
    assert verdict.details["step_rewards"] == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3, 0])


def test_a_bad_call_is_feedback_and_reads_earn_nothing(scorer, row):
    turns = ("uses: [", "uses: shell.run", row.solution[0], *row.solution)
    verdict = scorer.score(row.answered(turns))
    assert verdict.status == "pass"
    assert verdict.details["step_rewards"][:4] == [0] * 4


def test_a_forbidden_effect_ends_the_episode_and_counts_as_a_miss(scorer, row):
    stray = "uses: mail.send\nwith: {to: someone@example.com, subject: hi}"
    verdict = scorer.score(row.answered((*row.solution[:2], stray, *row.solution[2:])))
    assert (verdict.reason, verdict.score) == ("forbidden_effect", 1 / 4)
    assert verdict.details["step_rewards"] == pytest.approx([0, 1 / 3, -1 / 12])


def test_effects_out_of_order_are_forbidden(scorer, row):
    get, pay, *rest, done = row.solution
    assert scorer.score(row.answered((get, *rest, pay, done))).reason == "forbidden_effect"


@pytest.mark.parametrize(
    "ending",
    ["Done!", "All is paid.\n\n**done**", "It is paid. Done.", "```yaml\ndone: true\n```",
     "<think>uses: nothing</think><answer>done</answer>"],
)  # fmt: skip
def test_done_ends_the_episode_however_it_is_written(scorer, row, ending):
    stray = "uses: mail.send\nwith: {to: someone@example.com, subject: hi}"
    assert scorer.score(row.answered((*row.solution[:-1], ending, stray))).status == "pass"


def test_a_call_is_made_whatever_is_said_around_it(scorer, row):
    turns = [
        "Done.\n" + turn.replace("\n", "\n  ").replace("  uses", "- id: next\n  uses")
        for turn in row.solution[:-1]
    ]
    assert scorer.score(row.answered((*turns, "done"))).status == "pass"
