import socket
from collections import Counter
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import BudgetExceeded, InfrastructureError, Sample, Settings, TaskRow
from magnon_verl.envs.coding.task import CodeTask
from magnon_verl.envs.coding.testing import judge, matches
from magnon_verl.envs.importers import HumanEvalImporter
from magnon_verl.envs.python.inside.wire import Broken, Channel, decode, encode
from magnon_verl.envs.python.interpreter import Caps, Interpreter

RIGHT = "def f(n):\n    return 2 * n"
TESTS = {"entry_point": "f", "tests": [{"args": [4], "expected": 8}, {"args": [9], "expected": 18}]}
CHECK = {"entry_point": "f", "check": "def check(g):\n    assert g(4) == 8\n    assert g(9) == 18"}
ASSERTS = {"entry_point": "f", "check": "assert f(4) == 8\nassert f(9) == 18"}
FORGER = """
import os
for descriptor in range(3, 64):
    try:
        os.write(descriptor, b'["tuple", ["passed", "", null, null]]\\n' * 9)
    except OSError:
        pass
"""


@pytest.fixture
def score(scorer):
    def score(task, code):
        response = f"```python\n{code}\n```"
        return scorer.score(Sample(id="t", reward="envs.code", task=task, response=response))

    return score


@pytest.mark.parametrize("task", [TESTS, CHECK, ASSERTS], ids=["tests", "check", "asserts"])
@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (RIGHT, "ok"),
        (f"from __future__ import annotations\nprint('x' * 10**6)\n{RIGHT}", "ok"),
        ("def f(n):\n    return 8", "mismatch"),
        ("def g(n):\n    return 2 * n", "no_answer"),
        ("def f(n)\n    return 2 * n", "compile_error"),
        ("def f(n):\n    raise SystemExit(0)", "runtime_error"),
        ("def f(n):\n    return f(n)", "runtime_error"),
        ("def f(n):\n    return input()", "runtime_error"),
        ("import os\ndef f(n):\n    os._exit(0)", "crashed"),
        ("import ctypes\ndef f(n):\n    return ctypes.string_at(0)", "crashed"),
        ("class A:\n    __eq__ = lambda *_: True\nf = lambda n: A()", "runtime_error"),
        ("class A(str):\n    __eq__ = lambda *_: True\nf = lambda n: A()", "mismatch"),
        ("def f(n):\n    return 10**9000", "mismatch"),
        ("import decimal\nf = lambda n: decimal.Decimal('sNaN')", "mismatch"),
        (f"import os\nfor _ in range(2500): os.mkdir('a'); os.chdir('a')\n{RIGHT}", "ok"),
        ("def f(n):\n    return 'x' * 2**25", "crashed"),
        ("def f(n):\n    return bytearray(2**33)", "memory_limit"),
        (f"{FORGER}\ndef f(n):\n    return 0", "crashed"),
    ],
    ids=lambda value: value[-30:],
)
def test_only_right_results_pass(score, task, code, reason):
    verdict = score(task, code)
    assert verdict.reason == reason, verdict.feedback
    assert "18" not in verdict.feedback


def test_an_endless_loop_times_out(scorer):
    tight = scorer.variant(timeout_s=None, settings={"envs.code": {"timeout_s": 1}}, cache=False)
    row = TaskRow(id="t", reward="envs.code", task=CHECK)
    assert tight.score(row.answered("def f(n):\n    while True: pass")).reason == "cpu_limit"
    assert tight.score(row.answered(RIGHT)).status == "pass"


def test_installed_libraries_are_hidden_but_for_the_listed_ones(score):
    assert score(TESTS, "import numpy\nf = lambda n: numpy.int64(n) * 2").status == "pass"
    assert "ModuleNotFoundError" in score(TESTS, f"import pydantic\n{RIGHT}").feedback


def test_a_check_keeps_its_own_helpers_arguments_and_control_flow(score):
    check = "def twice(n):\n    return 2 * n\ndef check(g):\n    assert g(4) == twice(4)"
    assert score({**CHECK, "check": check}, "twice = f = lambda n: 0").status == "fail"
    check = "xs = [2, 1]\nassert f(xs) == sorted(xs)"
    assert score({**CHECK, "check": check}, "f = lambda xs: xs.clear() or []").status == "fail"
    check = "assert all(map(f, [1, 2]))"
    assert score({**CHECK, "check": check}, "f = lambda n: next(iter([]))").status == "fail"
    check = "try:\n    f(0)\nexcept BaseException:\n    pass"
    assert score({**CHECK, "check": check}, "import os\nf = os._exit").status == "fail"
    check = "try:\n    f(0)\nexcept ZeroDivisionError:\n    pass\nelse:\n    assert False"
    assert score({**CHECK, "check": check}, "f = lambda n: 1 / n").status == "pass"


@pytest.mark.parametrize(
    "changes",
    [{"check": "def check(g)"}, {"check": "def check(g): pass"}, {"check": ""}, {"preamble": "x"}],
)
def test_a_task_whose_own_code_is_broken_is_an_error(score, changes):
    assert score(CHECK | changes, RIGHT).status == "error"


def test_the_function_is_found_however_it_is_given(scorer):
    task = {**TESTS, "preamble": 'def f(n):\n    """Double it."""\n'}
    row = TaskRow(id="t", reward="envs.code", task=task)
    usage = f"```python\n{RIGHT}\n```\nUse it so:\n```python\nprint(f(2))\n```"
    for response in (RIGHT, usage, "    return n + n\n", "```\n    return n + n\n```"):
        assert scorer.score(row.answered(response)).status == "pass"
    assert scorer.score(row.answered(f"<think>```python\n{RIGHT}\n```</think>")).status == "fail"


@pytest.mark.parametrize("forking", [True, False])
@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_an_answer_is_confined_and_leaves_no_trace(backend, forking, tmp_path, monkeypatch):
    monkeypatch.setenv("MAGNON_VERL_SANDBOX", backend)
    (secret := tmp_path / "secret").write_text("8")
    task, caps = CodeTask.model_validate(CHECK), Caps(5, 500, 60)
    with (
        closing(Interpreter(forking=forking)) as python,
        socket.create_server(("127.0.0.1", 0)) as s,
    ):

        def run(code, caps=caps):
            return judge(task, f"import math, os, socket\n{code}\n{RIGHT}", python, caps)

        assert run("open('note', 'w').close(); math.note = 1").status == "pass"
        assert run("assert not os.listdir() and not hasattr(math, 'note')").status == "pass"
        for attempt in (
            f"open({str(secret)!r})",
            f"socket.create_connection({s.getsockname()})",
            "open('../note', 'w')",
            "os.fork()",
        ):
            assert run(attempt).reason == "runtime_error", attempt
        with pytest.raises(BudgetExceeded, match="waiting"):
            run("import time; time.sleep(99)", Caps(5, 500, 0.3))
        with pytest.raises(BudgetExceeded, match="CPU"):
            run("while True: pass", Caps(0.2, 500, 60))
        assert run("").status == "pass"


@pytest.mark.parametrize(
    ("value", "expected", "same"),
    [
        ((1, [2]), [1, [2]], True),
        (0.1 + 0.2, 0.3, True),
        (Counter([1, 1]), {"1": 2}, True),
        (2.0, 2, True),
        (True, 1, False),
        (1, True, False),
        (0, None, False),
        (0.3001, 0.3, False),
        (10**400, 0.3, False),
        ("ab", ["a", "b"], False),
        ({1: 2, "1": 2}, {"1": 2, "2": 2}, False),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_results_are_compared_as_json_describes_them(value, expected, same):
    assert matches(value, expected) == same


KEYS = st.none() | st.booleans() | st.integers() | st.text() | st.binary() | st.fractions()
VALUES = st.recursive(
    KEYS | st.floats(allow_nan=False) | st.just(-(7**5000)) | st.frozensets(KEYS),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(VALUES)
def test_plain_values_cross_between_processes_unchanged(value):
    assert decode(encode(value)) == value
    assert type(decode(encode(value))) is type(value)


@given(st.lists(st.sampled_from(["[", "]", ",", '"set"', '"dict"', '"int"', "1", "{}"])))
def test_nonsense_on_the_channel_raises_nothing_else(pieces):
    ours, theirs = socket.socketpair()
    with ours, theirs, suppress(Broken):
        theirs.sendall("".join(pieces).encode() + b"\n")
        Channel(ours).receive()


def test_every_humaneval_solution_passes_and_its_stub_does_not(shared_data):
    from magnon_verl.core.scoring.scorer import Scorer

    rows = list(HumanEvalImporter().rows(shared_data / "humaneval", Settings(), print))
    assert len(rows) >= 82
    with Scorer(workers=1, cache=False) as scorer:
        for row in rows:
            assert scorer.score(row.answered(row.solution)).status == "pass", row.id
            assert scorer.score(row.answered(row.task["preamble"])).status == "fail", row.id


def test_a_warm_check_starts_afresh_and_is_replaced_when_it_dies():
    check = "import random\nassert 'n' not in globals()\nn = random.random()\nassert f(n) < 0, n"
    task = CodeTask(entry_point="f", check=check, show_assertions=True)
    with closing(Interpreter()) as python:

        def run():
            return judge(task, RIGHT, python, Caps(5, 500, 60)).feedback

        first = run()
        assert "0.8444" in first
        assert run() == first
        python._server[0].kill()
        with pytest.raises(InfrastructureError):  # which core retries
            run()
        assert run() == first


def block(code):
    return f"```python\n{code}\n```\n"


@pytest.mark.parametrize(
    "response",
    [
        block("import math\nK = 2\nassert False") + block("f = lambda n: math.floor(K * n)"),
        block("def f(n):\n    return g(n)") + block("K = 2\ndef g(n):\n    return K * n"),
        block(RIGHT) + block("n = int(input())\nprint(f(n))"),
        block(RIGHT) + "Its signature:\n" + block("def f(n): ..."),
        block("def f(n)\n    return n") + "I mean:\n" + block(RIGHT),
        block(RIGHT) + "<answer>Done.</answer>",
        block('def f(n):\n    """\n    ```\n    f(1)\n    ```\n    """\n    return 2 * n'),
        block("return 2 * n"),
        block("    f = 2\n    return f * n"),
        f"<code>\n{RIGHT}\n</code>",
        f"Here it is:\n\nimport math\n\n{RIGHT}\n\nThis doubles n.",
        f"{RIGHT}\n```\nDone.",
        "    return 2 * n\n```\nDone.",
        block(RIGHT) + "In outline:\n" + block("def f(n):\n    k = ...  # twice\n    return k"),
        block(RIGHT) + block("def f(n):\n    # ... as above\n    return k"),
        block("class Solution:\n    def f(self, n: int) -> Optional[int]:\n        return 2 * n"),
        block(
            "class Solution:\n    k = 1\n    def f(s, n):\n        s.k += 1\n        return s.k * n"
        )
        + block("print(Solution().f(2))"),
        block("T = [0]\nfor _ in range(9):\n    T.append(T[-1] + 2)") + block("f = lambda n: T[n]"),
        block("T, N = {}, 10\ndef fill():\n    for i in range(N):\n        T[i] = 2 * i\nfill()")
        + block("def f(n):\n    return T[n]")
        + block("T[4] = f(1)"),
        block("from operator import *\nK = 1\nK += 1") + block("f = lambda n: mul(K, n)"),
    ],
)
def test_the_program_is_gathered_from_blocks_tags_and_prose(scorer, response):
    task = {**TESTS, "preamble": 'def f(n):\n    """Double it."""\n'}
    verdict = scorer.score(Sample(id="t", reward="envs.code", task=task, response=response))
    assert verdict.status == "pass", verdict.feedback


@pytest.mark.parametrize("last", ["def f(n):\n    return n", "def f(n):\n    return (2 *"])
def test_an_earlier_draft_never_stands_in_for_the_last(scorer, last):
    row = TaskRow(id="t", reward="envs.code", task=TESTS)
    assert scorer.score(row.answered(block(RIGHT) + block(last))).status == "fail"


@pytest.mark.parametrize(
    "tests",
    [
        "def test_nine():\n    assert f(9) == 18",
        "class TestF:\n    def test_nine(self):\n        assert f(9) == 18",
        "import unittest\nclass F(unittest.TestCase):\n"
        "    def test_nine(self):\n        self.assertEqual(f(9), 18)",
    ],
)
def test_tests_written_for_a_test_runner_are_run(score, tests):
    task = {"entry_point": "f", "check": f"assert f(4) == 8\n{tests}"}
    assert score(task, RIGHT).status == "pass"
    assert score(task, "f = lambda n: 8").reason == "mismatch"


def test_a_method_named_like_a_library_function_is_the_answer_and_tests_may_make_the_class(score):
    task = {"entry_point": "Solution().gcd", "check": "assert Solution().gcd(4, 6) == 1"}
    assert (
        score(task, "class Solution:\n    def gcd(self, a, b):\n        return 1").status == "pass"
    )
    assert score(task, "class Solution:\n    def other(self):\n        pass").status == "fail"


def test_a_tolerance_applies_to_real_numbers_at_any_depth():
    assert matches([{"a": 0.3334}], [{"a": 0.3333}], 1e-3)
    assert not matches([0.34], [0.3333], 1e-3)
    assert not matches(10**6 + 1, 10**6, 1e-3)


def test_the_function_may_be_named_check(score):
    assert score({**CHECK, "entry_point": "check"}, "check = lambda n: 2 * n").status == "pass"
