import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import TaskRow
from magnon_verl.core.data.audit import Auditor
from magnon_verl.envs.coding.programs import same_output

SUMS = {"tests": [{"stdin": "3\n1 2 3\n", "stdout": "6\n"}, {"stdin": "2\n40 37", "stdout": "77"}]}
RIGHT = "input()\nprint(sum(map(int, input().split())))"
SOLVE = "import os, sys\ndef total(text):\n    return sum(map(int, text.split()[1:]))\n"
DIVISOR = """
def check(stdin, expected, output):
    return 1 < int(output) < int(stdin) and int(stdin) % int(output) == 0
"""


def block(code):
    return f"```python\n{code}\n```\n"


@pytest.fixture
def score(scorer):
    def score(task, response):
        return scorer.score(TaskRow(id="t", reward="envs.code", task=task).answered(response))

    return score


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (RIGHT, "ok"),
        (
            f"{SOLVE}if __name__ == '__main__':\n    print(total(sys.stdin.read()))\n    exit()",
            "ok",
        ),
        (f"{SOLVE}print(total(open(0).read()), end='  \\r\\n\\n')", "ok"),
        (f"{SOLVE}os.write(1, b'%d' % total(os.read(0, os.fstat(0).st_size)))", "ok"),
        (f"{SOLVE}print(total(sys.stdin.buffer.read()), flush=True)\nos._exit(0)", "ok"),
        (f"{SOLVE}out = open(1, 'w')\nout.write(str(total(sys.stdin.read())))", "ok"),
        (f"{SOLVE}import atexit\natexit.register(print, total(sys.stdin.read()))", "ok"),
        (f"{SOLVE}print('debug', file=sys.stderr)\nprint(total(sys.stdin.read()))", "ok"),
        (
            f"{SOLVE}import threading, time\nthreading.stack_size(2**26)\n"
            "def main():\n    time.sleep(0.05)\n    print(total(sys.stdin.read()))\n"
            "threading.Thread(target=main).start()",
            "ok",
        ),
        ("print(6)", "mismatch"),
        (f"{RIGHT}\nprint(6)", "mismatch"),
        ("import os\nos._exit(0)", "mismatch"),
        (f"{RIGHT}\nraise SystemExit(1)", "runtime_error"),
        (f"{RIGHT}\ninput()", "runtime_error"),
        (f"{RIGHT}\nimport os, sys\nsys.stdout.flush()\nos._exit(3)", "crashed"),
        ("print(input(", "compile_error"),
        ("while True:\n    print('x' * 2**16)", "runtime_error"),
        ("print(bytearray(2**33))", "memory_limit"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_program_is_judged_by_what_it_prints(score, code, reason):
    verdict = score(SUMS, block(code))
    assert verdict.reason == reason, verdict.feedback
    assert "77" not in verdict.feedback


@pytest.mark.parametrize(
    "response",
    [
        RIGHT,
        block(RIGHT) + "Given\n```\n3\n1 2 3\n```\nit prints\n```\n6\n```",
        block(RIGHT) + block("print(sum([1, 2, 3]))  # 6"),
        block(RIGHT) + block("n = int(input())\n..."),
        block(RIGHT) + block("import io, sys\nsys.stdin = io.StringIO('1\\n5')"),
        block("print(input())") + "No:\n" + block(RIGHT),
        block(SOLVE) + block("print(total(sys.stdin.read()))"),
        block("input()\nxs = input().split()") + block("print(sum(map(int, xs)))"),
        block(f"{SOLVE}def main():\n    print(total(sys.stdin.read()))") + block("main()"),
    ],
)
def test_the_program_is_found_among_samples_and_parts(score, response):
    verdict = score(SUMS, response)
    assert verdict.status == "pass", verdict.feedback


def test_two_programs_get_one_try(score):
    assert score(SUMS, block(RIGHT) + "Or:\n" + block("print(input())")).status == "fail"


@pytest.mark.parametrize(
    ("output", "expected", "tolerance", "same"),
    [
        ("0.33333", "0.333333333", None, False),
        ("0.33333", "0.333333333", 1e-4, True),
        ("0.333", "0.333333333", 1e-4, False),
        ("1000000.5 x", "1e6 x", 1e-6, True),
        ("2", "2.000", 0, True),
        ("1000000008", "1000000007", 1e-6, False),
        ("nan", "1.0", 0.5, False),
        ("1e999", "1.0", 0.5, False),
        ("1.0", "1e999", 0.5, False),
        ("1.0 2.0", "1.0", 0.5, False),
    ],
)
def test_only_real_numbers_get_the_tolerance(output, expected, tolerance, same):
    assert same_output(output, expected, tolerance) == same


@given(st.lists(st.text("01.a-", min_size=1)), st.sampled_from([" ", "\n", " \r\n"]))
def test_spacing_never_matters_and_a_further_word_always_does(words, gap):
    assert same_output(gap.join(words) + gap, " ".join(words))
    assert not same_output(gap.join([*words, "0"]), " ".join(words), 0.5)


@pytest.mark.parametrize(
    ("printed", "status"), [(2, "pass"), (5, "pass"), (3, "fail"), ("'x'", "fail"), ("''", "fail")]
)
def test_a_checker_accepts_any_right_output(score, printed, status):
    task = {"tests": [{"stdin": "10", "stdout": "2"}], "checker": DIVISOR}
    assert score(task, f"print({printed})").status == status


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"checker": "def check(a, b, c): pass"}, "must return True"),
        ({"checker": "def verify(a, b, c): return True"}, "no `check`"),
        ({"checker": "def check("}, "SyntaxError"),
        ({"preamble": "x"}, "preamble"),
        ({"entry_point": "f"}, "drop `entry_point`"),
        ({"tests": [{"args": [1], "expected": 1}]}, "entry_point"),
        ({"tests": [{"stdin": "1", "output": "1"}]}, "stdout"),
    ],
)
def test_a_broken_task_is_an_error_that_names_the_cause(score, changes, cause):
    verdict = score(SUMS | changes, RIGHT)
    assert (verdict.status, cause in verdict.feedback) == ("error", True), verdict.feedback


def test_the_audit_finds_tests_that_a_constant_passes(scorer):
    solution = block("input()\nt = 0\nfor x in input().split():\n    t += int(x)\nprint(t)")
    row = TaskRow(id="t", reward="envs.code", task=SUMS, solution=solution)
    sound = Auditor(scorer).audit(row)
    assert (sound.problems, sound.killed) == ((), 1)
    weak = Auditor(scorer).audit(row.model_copy(update={"task": {"tests": SUMS["tests"][:1]}}))
    assert "first test's output" in weak.problems[0]


@pytest.mark.parametrize(
    "remark",
    [block("import sys\ninput = sys.stdin.readline"), "```\nstdin -> sum -> stdout\n```"],
)
def test_a_later_tip_or_picture_does_not_replace_the_program(score, remark):
    assert score(SUMS, block(RIGHT) + remark).status == "pass"
    assert score(SUMS, block(RIGHT) + block("input()\nprint(0)") + remark).status == "fail"


def test_a_later_bare_signature_does_not_replace_the_function(score):
    task = {"entry_point": "f", "tests": [{"args": [2], "expected": 4}]}
    assert score(task, block("def f(n):\n    return 2 * n") + block("def f(n):")).status == "pass"
