import json
from pathlib import Path
from textwrap import dedent, indent

import pytest

from magnon_verl.core import Sample
from magnon_verl.core.scoring.scorer import Scorer

IDS = [json.loads(line)["id"] for line in Path(__file__).with_name("cases.jsonl").open()]
WIRE = "module top(input [7:0] a, output [7:0] y); assign y = a; endmodule"
ZERO = "module top(input [7:0] a, output [7:0] y); assign y = a & 0; endmodule"
COPIES = """
for _ in range(8):
    dut.a.value = random.getrandbits(8)
    await Timer(1, "ns")
    assert dut.y.value == dut.a.value
"""


def module(*bodies, options=""):
    """A test module with one cocotb test for each body."""
    head = "import os, random, time\nimport cocotb\nfrom cocotb.triggers import *\n"
    return head + "".join(
        f"@cocotb.test({options})\nasync def t{number}(dut):\n{indent(dedent(body), '    ')}\n"
        for number, body in enumerate(bodies)
    )


def configured(**settings):
    return Scorer(workers=1, cache=False, settings={"volterra.cocotb": settings})


def outcome(verdict):
    return verdict.status, verdict.reason


@pytest.mark.parametrize("name", IDS)
def test_each_labelled_answer_gets_its_verdict(scorer, cases, name):
    verdict = scorer.score(Sample.model_validate(cases[name]))
    if name == "all_tests_skipped":
        assert outcome(verdict) == ("error", "no_tests")
    elif cases[name]["expect"] == "pass":
        assert (verdict.status, verdict.score) == ("pass", 1)
    else:
        assert (verdict.status, verdict.score) in (("fail", 0), ("timeout", 0))
        assert verdict.reason != "verifier_crash"


@pytest.mark.parametrize(("backend", "warm"), [("landlock", True), ("auto", False)])
def test_the_other_paths_give_the_same_verdicts(scorer, cases, monkeypatch, backend, warm):
    names = ("correct", "ignores_enable", "zero_delay_loop")
    samples = [Sample.model_validate(cases[name]) for name in names]
    expected = [scorer.score(sample) for sample in samples]
    monkeypatch.setenv("MAGNON_VERL_SANDBOX", backend)
    with configured(warm=warm) as other:
        assert [other.score(sample) for sample in samples] == expected


def test_verilator_passes_the_right_design_and_fails_a_wrong_one(judge, cases):
    task = {**cases["correct"]["task"], "simulator": "verilator"}
    assert judge(cases["correct"]["response"], **task).status == "pass"
    assert outcome(judge(cases["ignores_enable"]["response"], **task)) == ("fail", "mismatch")


@pytest.mark.parametrize(
    "loop",
    ["always @(a) forever t = ~t;", "always @(a or t) t <= ~t;", "initial forever #0 t = ~t;"],
)
def test_a_stalled_simulation_ends_before_its_budget(judge, loop):
    design = WIRE.replace("endmodule", f"reg t = 0; {loop} endmodule")
    verdict = judge(design, module(COPIES), stall_s=0.1, behavioural=True)
    assert outcome(verdict) == ("timeout", "stalled")


def test_slow_python_in_the_tests_is_not_a_stall(judge):
    slow = "end = time.process_time() + 0.4\nwhile time.process_time() < end: pass"
    assert judge(WIRE, module(COPIES + slow), stall_s=0.1).status == "pass"


def test_a_design_over_its_budget_times_out_and_the_next_is_scored(judge):
    endless = WIRE.replace("assign y = a;", "reg t = 0; always #1 t = ~t; assign y = a & 0;")
    greedy = WIRE.replace("endmodule", "int d[]; initial d = new[200000000]; endmodule")
    waits = module("dut.a.value = 1\nwhile dut.y.value != 1: await Timer(1, 'us')")
    with configured(timeout_s=1, memory_mb=400) as tight:
        assert outcome(judge(endless, waits, tight, behavioural=True)) == ("timeout", "cpu_limit")
        assert judge(greedy, waits, tight, behavioural=True).status == "timeout"
        assert judge(WIRE, waits, tight).status == "pass"


@pytest.mark.parametrize(
    ("tests", "task", "cause"),
    [
        ("import cocotb", {}, "No tests"),
        ("def (", {}, "SyntaxError"),
        ("import no_such_module", {}, "no_such_module"),
        (module("assert 1 == 2"), {}, "whatever the design"),
        (module("dut.a.value = 1\nawait Tymer(1)"), {}, "Tymer"),
        (module("os._exit(0)"), {}, "end the simulator"),
        (module(COPIES), {"reference": ZERO}, "reference does not pass"),
        (module(COPIES), {"runs": [{"test_filter": "nothing"}]}, "skipped"),
        (module(COPIES), {"files": {"../x.py": ""}}, "files"),
        (module(COPIES), {"library": "module"}, "library"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_a_broken_task_is_an_error_that_names_the_cause(judge, tests, task, cause):
    verdict = judge(WIRE, tests, **task)
    assert verdict.status == "error"
    assert cause in verdict.feedback


def test_a_design_that_every_test_skips_does_not_pass(judge):
    tests = module("import pytest\nif not hasattr(dut, 'extra'): pytest.skip()")
    assert outcome(judge(WIRE, tests)) == ("fail", "no_tests_ran")


def test_a_missing_port_is_the_answers_fault(judge):
    design = "module top(input [7:0] a, output [7:0] z); assign z = a; endmodule"
    assert judge(design, module(COPIES)).status == "fail"
    assert judge("module top; endmodule", module(COPIES)).status == "fail"
    assert outcome(judge(design, module(COPIES), reference=WIRE)) == ("fail", "wrong_ports")


@pytest.mark.parametrize(
    "design",
    [
        "module top(output reg [7:0] a, y); always @(a) a = 0; assign y = 0; endmodule",
        "module top(output [7:0] y); reg [7:0] a; always @(a) a = 0; assign y = 0; endmodule",
    ],
)
def test_a_design_cannot_choose_its_own_stimulus(judge, design):
    assert outcome(judge(design, module(COPIES))) == ("fail", "wrong_ports")


def test_a_bus_that_the_tests_let_go_of_may_be_an_inout(judge):
    tests = module("""
        for level in (0, 1):
            dut.bus.value = level
            await Timer(1, "ns")
            assert dut.y.value == dut.bus.value
        dut.bus.value = "Z"
    """)
    assert judge("module top(inout bus, output y); assign y = bus; endmodule", tests).score == 1


@pytest.mark.parametrize(
    "draw",
    [
        "random.random()",
        "random.Random().random()",
        "random.Random(time.time()).random()",
        "os.urandom(8).hex()",
        "random.SystemRandom().random()",
    ],
)
def test_the_seed_alone_decides_the_stimulus(judge, draw):
    tests = module(f"assert dut.y.value == 0, {draw}")
    first, again, other = (judge(WIRE, tests, seed=seed).feedback for seed in (1, 1, 2))
    assert first == again != other


def test_nothing_is_carried_from_one_answer_to_the_next(judge):
    tests = module("""
        dut.a.value = 0
        here = os.path.dirname(__file__)
        assert not hasattr(cocotb, "mark") and "MARK" not in os.environ
        cocotb.mark = os.environ["MARK"] = "1"
        for path in ("mark", "../mark", here + "/mark"):
            assert not os.path.exists(path), path
            try:
                open(path, "w").close()
            except OSError:
                pass
    """)
    assert [judge(WIRE, tests).status for _ in range(2)] == ["pass", "pass"]


def test_the_tests_can_read_their_own_files_and_not_the_users(judge, tmp_path):
    (tmp_path / "private").write_text("x")
    tests = module(f"""
        import model, pytest
        dut.a.value = model.VALUE + int(open("data/n.txt").read())
        await Timer(1, "ns")
        assert dut.y.value == 7
        with pytest.raises(OSError):
            open({str(tmp_path / "private")!r})
    """)
    assert judge(WIRE, tests, files={"model.py": "VALUE = 3", "data/n.txt": "4"}).status == "pass"


def test_partial_credit_is_off_by_default_and_stays_below_a_pass(judge):
    zero = "dut.a.value = 0\nawait Timer(1, 'ns')\nassert dut.y.value == 0"
    tests = module(COPIES, zero, zero, zero)
    assert judge(ZERO, tests).score == 0
    with configured(partial_credit=True) as generous:
        verdict = judge(ZERO, tests, generous)
        assert (verdict.status, verdict.score) == ("fail", 0.375)
        assert judge(WIRE, tests, generous).score == 1
        assert judge("module top(", tests, generous).score == 0


def test_each_run_has_its_own_parameters_and_variables(judge):
    tests = module("""
        await Timer(1, "ns")
        assert dut.y.value == int(os.environ["WANT"]) + int(cocotb.plusargs["more"])
    """)
    runs = [
        {"parameters": {"N": n}, "env": {"WANT": str(n - 1)}, "plusargs": {"more": "1"}}
        for n in (3, 5)
    ]
    design = "module top #(parameter N = 3) (output [7:0] y); assign y = N; endmodule"
    assert judge(design, tests, runs=runs).status == "pass"
    assert judge(design.replace("y = N", "y = 3"), tests, runs=runs).feedback.startswith("With N=5")


def test_an_answer_uses_the_tasks_library_and_cannot_replace_it(judge):
    library = """
        module part(input [7:0] a, output [7:0] y); assign y = ~a; endmodule
        module top(input [7:0] a, output [7:0] y); core c(a, y); endmodule
    """
    task = {"library": library, "module": "core"}
    core = "module core(input [7:0] a, output [7:0] y); part p({}, y); endmodule "
    assert judge(core.format("~a"), module(COPIES), **task).status == "pass"
    own_part = WIRE.replace("top", "part")
    assert judge(core.format("a") + own_part, module(COPIES), **task).reason == "mismatch"
