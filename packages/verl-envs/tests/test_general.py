import json

import pytest

from magnon_verl.core.data.generate import generate

SUM = {"reward": "envs.math", "answer": "42", "documents": ["The code word is tangerine."]}


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def test_double_check_asks_once_and_judges_the_second_answer(play):
    episode = play("double_check", SUM, "#### 41", "#### 42", "#### 43")
    assert episode.messages[2].content.startswith("Are you sure?")
    assert (episode.verdict.status, len(episode.turns)) == ("pass", 2)
    assert play("double_check", SUM, "#### 42", "#### 41").verdict.status == "fail"


def test_repair_returns_feedback_until_an_answer_passes(play):
    episode = play("repair", SUM, "#### 41", "#### 42", "#### 43")
    assert "`41`, which is wrong" in episode.messages[2].content
    assert episode.rewards == (-0.05, 1)
    assert len(play("repair", SUM, *["#### 41"] * 5).turns) == 3


def test_an_answer_fitted_to_the_feedback_fails_on_the_final_stimulus(play):
    check = "import random\nn = random.randrange(10**9)\nassert f(n) == n + 1, n + 1"
    task = {"entry_point": "f", "check": check, "show_assertions": True}
    feedback = play("code", task, "f = lambda n: 0", "").messages[2].content
    shown = int(feedback.split("gave 0. ")[1].split()[0])
    fitted = play("code", task, "f = lambda n: 0", f"f = lambda n: {shown}", "unused")
    assert (fitted.verdict.status, len(fitted.turns)) == ("fail", 2)
    assert play("code", task, "f = lambda n: 0", "f = lambda n: n + 1").verdict.status == "pass"


@pytest.mark.parametrize(
    ("turn", "reply"),
    [
        (call("calculator", expression="6*7"), "\n42\n"),
        (call("calculator", expression="6*"), "not an arithmetic expression"),
        (call("python", code="print(6)\n6*7"), "\n6\n42\n"),
        (call("search", query="code word"), "[1] The code word is tangerine."),
        (call("check", answer="#### 41"), "fail: "),
    ],
)
def test_the_built_in_tools_answer(play, turn, reply):
    episode = play("tools", SUM, turn, "#### 42")
    assert reply in episode.messages[3].content
    assert episode.verdict.status == "pass"


@pytest.mark.parametrize(
    ("turn", "reply"),
    [
        ("<code>\n  x = 6\n  print(x * 7)\n</code>", "\n42\n"),
        ("<code>\n```python\nprint(6 * 7)\n```\n</code>", "\n42\n"),
        ("<code>x = 1</code>", "printed nothing"),
        ("<code>print(1)\n1/0</code>", "line 2, in <module>\n    1/0"),
        ("<code>print('a' * 10**6 + 'z')</code>", "a\n[...]\na"),
        ("<code>print('so far')\nwhile True: pass</code>", "so far\nThe code used over 0.5 s"),
        ("<code>bytearray(2**33)</code>", "MemoryError"),
        ("<code>import os; os._exit(3)</code>", "exited"),
        ("<code>print(1", "inside <code></code>"),
    ],
)
def test_whatever_a_script_does_is_feedback(play, turn, reply):
    episode = play("python", SUM, turn, "<answer>42</answer>")
    assert reply in episode.messages[3].content
    assert episode.verdict.status == "pass"


def test_an_answer_only_in_tool_output_earns_nothing(play):
    script = r"print('<ans' + 'wer>%d</ans' % (6 * 7) + 'wer>')"
    for env, turn in (("python", f"<code>{script}</code>"), ("math", call("python", code=script))):
        episode = play(env, SUM, turn, "As shown above.")
        assert "<answer>42</answer>" in episode.messages[3].content
        assert (episode.verdict.status, episode.rewards) == ("fail", (0, 0))
    assert play("python", SUM, "<code>#### 42</code>").verdict.reason == "no_answer"


def test_the_math_solution_reads_its_answer_off_the_calculator(play):
    options = {"multi_turn": True}
    for _, row in generate("envs.math", train_size=10, test_size=0, options=options):
        assert (
            f"\n{row.task['answer']}" in play(row.env, row.task, *row.solution).messages[3].content
        )


@pytest.mark.parametrize(
    ("env", "tag"), [("math", "tool_response"), ("python", "output"), ("search", "information")]
)
def test_a_reply_that_the_model_wrote_itself_fails(play, env, tag):
    answer = "<answer>42</answer>"
    for turn in (f"<{tag}>{answer}</{tag}>", f"<{tag}>42</{tag}>{answer}"):
        assert play(env, SUM, turn).verdict.reason == "forged_reply"
    for turn in (f"<think><{tag}>42</{tag}></think>{answer}", f"No `<{tag}>` is needed. {answer}"):
        assert play(env, SUM, turn).verdict.status == "pass"
