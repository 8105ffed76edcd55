import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import Bounds, InputError, Task, Verdict, final_answer, strip_reasoning
from magnon_verl.core.scoring.format_reward import Format, FormatSettings
from magnon_verl.core.scoring.weights import check_weights, combine

PIECES = ["```", "```c\n", "\n", "<think>", "</think>", "<answer>", "</answer>", "~~~", " ", "x"]
SOUP = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
CODE = st.text("abc ;\n", min_size=1).map(lambda text: f"x{text}y")


@pytest.mark.parametrize(
    "response",
    [
        "x = 1",
        "```c\nx = 1\n```",
        "```C\r\nx = 1\r\n```\r\n",
        "~~~\nx = 1\n~~~",
        "Here it is: ```c\nx = 1\n```",
        "```c\nx = 1```",
        "```c x = 1```",
        "```c\nx = 1",
        "1. The code:\n   ```c\n   x = 1\n   ```",
        "```c\nx = 0\n```\nNo, wait:\n```c\nx = 1\n```",
        "```c\nx = 1\n```\nIt prints:\n```\n1\n```\nBuild it:\n```sh\nmake\n```",
        "<think>```c\nx = 0\n```</think>x = 1",
        "a draft: ```c\nx = 0\n</think>\n```c\nx = 1\n```",
        "x = 1<think>or ```c\nx = 0\n```",
        "<reasoning><answer>0</answer></reasoning><answer>x = 1</answer>",
    ],
)
def test_the_answer_is_found_as_models_write_it(response):
    assert final_answer(response, ["c"]) == "x = 1"


WHOLE = "f:\n  one\n  two\n  three"


def chosen(*blocks, end="```"):
    response = "\n```\nAnd then:\n".join(f"```c\n{block}" for block in blocks)
    return final_answer(f"{response}\n{end}", ["c"], fits=lambda text: "f:" in text)


@pytest.mark.parametrize(
    "other",
    [
        "call f",
        "f:\n  ...",
        "f:\n  x = ...",
        "f: \u2026",
        "f:\n  # ... as above\n  four",
        "f:\none",
    ],
)
def test_an_example_a_sketch_or_a_quotation_never_replaces_the_answer(other):
    assert chosen(WHOLE, other) == WHOLE
    assert chosen(other, WHOLE, other, other) == WHOLE
    assert chosen(other) == other


@pytest.mark.parametrize(
    "revision", ["f:", "f:\n  one\n  two", "f:\n  four # 1, 2, ...", "f:\n  say: 'so...'\n..."]
)
def test_a_revision_replaces_the_answer(revision):
    revision = revision.replace("f:", "f: # better")
    assert chosen(WHOLE, revision) == revision


def test_a_revision_that_was_cut_off_is_still_the_last_word():
    assert chosen(WHOLE, "f:\n  one", end="").strip() == "f:\n  one"


@given(SOUP, CODE)
def test_reasoning_never_changes_the_answer_after_it(reasoning, code):
    assert final_answer(f"<think>{reasoning}</think>\n```c\n{code}\n```") == code


@given(SOUP)
def test_reasoning_that_is_never_closed_holds_no_answer(reasoning):
    assert strip_reasoning("<think>" + reasoning.replace("</think>", "")) == ""


@given(SOUP)
def test_format_passes_only_a_response_with_an_answer(response):
    if Format().score(Task(), response).status == "pass":
        assert response.count("<think>") == response.count("</think>")
        assert "```" in response or "~~~" in response
        assert strip_reasoning(response).strip("`~ \n")


@pytest.mark.parametrize(
    ("response", "settings", "reason"),
    [
        ("<think>a</think>```\nx\n```", {}, "ok"),
        ("<think>a```\nx\n```", {}, "unbalanced_tags"),
        ("a</think>\n```\nx\n```", {}, "unbalanced_tags"),
        ("a</think>\n```\nx\n```", {"reasoning": "opened_by_prompt"}, "ok"),
        ("<think>a</reasoning>\n```\nx\n```", {}, "unbalanced_tags"),
        ("<think>```\nx\n```</think>", {}, "no_answer"),
        ("```\nx", {}, "unclosed_block"),
        ("```\n \n```", {}, "no_answer"),
        ("```\nx\n```", {"reasoning": "required"}, "no_reasoning"),
        ("<answer>x</answer>", {"answer": "answer_tag"}, "ok"),
        ("<answer>x", {"answer": "answer_tag"}, "no_answer"),
        ("x", {"answer": "text"}, "ok"),
    ],
)
def test_format_says_what_is_wrong(response, settings, reason):
    assert Format(FormatSettings(**settings)).score(Task(), response).reason == reason


@given(st.floats(0.01, 0.99), st.floats(0, 0.9), st.floats(0, 0.99), st.floats(0, 0.99))
def test_under_accepted_weights_every_pass_outscores_every_fail(share, best_fail, credit, other):
    weights = {"lead": max(share, 1 - share), "other": min(share, 1 - share)}
    bounds = Bounds(best_fail=best_fail)
    try:
        check_weights(weights, bounds)
    except InputError:
        assert weights["lead"] * (1 - best_fail) <= weights["other"] + 1e-6
        return
    wrong = {"lead": Verdict.fail("x", score=credit), "other": Verdict.passed()}
    right = {"lead": Verdict.passed(), "other": Verdict.fail("x", score=other)}
    assert combine("", weights, wrong, bounds).score < combine("", weights, right, bounds).score
