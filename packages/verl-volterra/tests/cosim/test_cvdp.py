import json

import pytest

from magnon_verl.core import InputError
from magnon_verl.core.data.audit import Auditor
from magnon_verl.volterra.cvdp.importer import CvdpImporter, CvdpOptions

COMPOSE = "services:\n  direct:\n    env_file: ./src/.env\n    command: pytest -s /src/run.py\n"
VARIABLES = "SIM = icarus\nVERILOG_SOURCES = {}\nTOPLEVEL = {}\nMODULE = check\n"
RUNNER = """
import os, pytest
from cocotb_tools.runner import get_runner

@pytest.mark.parametrize("repeat", range(2))
@pytest.mark.parametrize("step", [1, 3])
def test_steps(step, repeat):
    runner, top = get_runner(os.getenv("SIM")), os.getenv("TOPLEVEL")
    sources = os.getenv("VERILOG_SOURCES").split()
    runner.build(sources=sources, hdl_toplevel=top, parameters={"STEP": step})
    runner.test(hdl_toplevel=top, test_module=os.getenv("MODULE"), plusargs=[f"+step={step}"])
"""
TESTS = """
import cocotb, shared
from cocotb.triggers import Timer

@cocotb.test()
async def adds(dut):
    dut.a.value = shared.START
    await Timer(1, "ns")
    assert dut.y.value == shared.START + int(cocotb.plusargs["step"])
"""
PORTS = "#(parameter STEP = 1) (input [7:0] a, output [7:0] y);"
DESIGN = f"module inc {PORTS} assign y = a + STEP; endmodule"
WRAPPER = f"module outer {PORTS} inc #(STEP) inner(a, y); endmodule"


def problem(name="p", solution=DESIGN, context=None, harness=None):
    files = {
        "docker-compose.yml": COMPOSE,
        "src/.env": VARIABLES.format("/code/rtl/inc.sv", "inc"),
        "src/run.py": RUNNER,
        "src/check.py": TESTS,
        "src/shared.py": "START = 40",
    }
    return {
        "id": name,
        "input": {"prompt": "Add STEP.", "context": context or {}},
        "output": {"response": "", "context": {"rtl/inc.sv": solution}},
        "harness": {"files": files | (harness or {})},
    }


@pytest.fixture
def imported(tmp_path):
    def read(*problems, **options):
        path, notes = tmp_path / "cvdp.jsonl", []
        path.write_text("".join(json.dumps(each) + "\n" for each in problems))
        return list(CvdpImporter().rows(path, CvdpOptions(**options), notes.append)), notes

    return read


def test_the_audit_flags_the_public_problem_that_a_constant_passes(shared_data, scorer):
    (path,) = (shared_data / "cvdp").glob("*.jsonl")
    (row,) = CvdpImporter().rows(path, CvdpOptions(), print)
    assert row.id == "cvdp_copilot_lfsr_0001"
    problems = Auditor(scorer, mutants=0).audit(row).problems
    assert problems == ("trivial_answer_passes: every output constant 0",)


def test_each_call_of_the_runner_becomes_a_run(imported, scorer):
    (row,), notes = imported(problem(), max_runs=3)
    runs = [(run["parameters"]["STEP"], run.get("seed", 0)) for run in row.task["runs"]]
    assert runs == [(1, 0), (3, 0), (1, 1)]
    assert notes == ["Mended p: kept 3 of its 4 simulations."]
    assert scorer.score(row.answered(row.solution)).status == "pass"
    assert scorer.score(row.answered(DESIGN.replace("+ STEP", "+ 1"))).reason == "mismatch"


def test_a_problem_with_a_wrapper_and_no_solution_can_be_answered(imported, scorer):
    variables = VARIABLES.format("/code/rtl/inc.sv /code/rtl/outer.sv", "outer")
    given = {"context": {"rtl/outer.sv": WRAPPER}, "harness": {"src/.env": variables}}
    (row,), _ = imported(problem(solution="", **given))
    assert row.solution is None
    assert WRAPPER in row.prompt
    assert "module `inc`" in row.prompt
    assert scorer.score(row.answered(DESIGN)).status == "pass"


def test_what_cocotb_cannot_check_is_left_out_with_its_cause(imported):
    lint = {
        "docker-compose.yml": COMPOSE + "  lint:\n    command: pytest /src/lint.py\n",
        "src/lint.py": "def test_lint(): open('report.log')",
    }
    rows, notes = imported(
        problem("linted", harness=lint),
        problem("commercial", harness={"src/.env": "SIM = xcelium"}),
        problem("bare", harness={"docker-compose.yml": ": ["}),
        {"id": "agent", "prompt": "", "patch": {}},
        problem("question") | {"output": {"response": "Yes."}},
        problem("kept"),
    )
    assert [row.id for row in rows] == ["kept"]
    causes = ("`lint`", "xcelium", "docker-compose.yml", "agentic", "no design")
    assert all(cause in note for cause, note in zip(causes, notes, strict=True))


def test_a_file_of_another_kind_is_refused(imported):
    with pytest.raises(InputError, match=r"cvdp\.jsonl:1.*input"):
        imported({"id": "x", "question": "?"})
    with pytest.raises(InputError, match="holds no"):
        imported()
