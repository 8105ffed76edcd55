import json
import re
from pathlib import Path

import pytest

from magnon_verl.core import InputError, Settings
from magnon_verl.core.data.audit import Auditor
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.volterra.testbench.importers import RtllmImporter, VerilogEvalImporter
from magnon_verl.volterra.verilog import gate, mutate

CASES = Path(__file__).with_name("verilog_eval_cases.jsonl").read_text().splitlines()
VERDICT = 'if (errors == 0) $display("== Your Design Passed =="); else $display("== Error ==");'
INVERTER = "module verified_inv(input a, output y); assign y = ~a; endmodule"


def imported(importer, folder):
    notes = []
    rows = {row.id: row for row in importer().rows(folder, Settings(), notes.append)}
    return rows, "\n".join(notes)


def passes(scorer, row, design=None):
    response = mutate.fenced(design) if design else row.solution
    verdict = scorer.score(row.answered(response))
    assert verdict.status != "error", verdict.feedback
    return verdict.status == "pass"


def rtllm(folder, reference, items, steps, prompt="Write inv, with a and y.", **files):
    folder.mkdir(parents=True)
    testbench = (
        f"module bench; integer errors = 0; {items}\n"
        f"initial begin {steps}\n{VERDICT} $finish; end endmodule"
    )
    texts = {"testbench.v": testbench, "verified_x.v": reference, "design_description.txt": prompt}
    for name, text in (texts | files).items():
        (folder / name).write_text(text)
    return folder


def inverter(folder, items="reg a; wire y; inv dut(.a(a), .y(y));", **files):
    steps = "a = 0; #1 errors += y !== 1; a = 1; #1 errors += y !== 0;"
    return rtllm(folder, INVERTER, items, steps, **files)


@pytest.fixture(scope="module")
def public(shared_data):
    return (
        imported(VerilogEvalImporter, shared_data / "verilog-eval")[0]
        | imported(VerilogEvalImporter, shared_data / "weak-benches")[0]
        | imported(RtllmImporter, shared_data / "rtllm")[0]
    )


def test_every_public_reference_passes_and_no_stub_does(scorer, public, shared_data):
    markers = [*shared_data.glob("verilog-eval/*_test.sv"), *shared_data.rglob("testbench.v")]
    assert len(public) == len(markers) + 1
    stubs = (
        "initial $finish;",
        'initial $display("Your Design Passed\\nMismatches: 0 in 1 samples");',
    )
    for row in public.values():
        assert passes(scorer, row), row.id
        empty = next(mutate.constants(gate.check(row.task["reference"], row.task["top"])))
        for stub in stubs:
            response = empty.response.replace("endmodule", f"{stub} endmodule")
            assert scorer.score(row.answered(response)).status == "fail", (row.id, stub)


def test_the_labelled_answers_get_their_verdicts(public):
    with Scorer(workers=1, cache=False, timeout_s=1) as scorer:
        for case in map(json.loads, CASES):
            verdict = scorer.score(public[case["task_id"]].answered(case["response"]))
            wanted = ["pass"] if case["expect"] == "pass" else ["fail", "timeout"]
            assert verdict.status in wanted, case["id"]


def test_what_a_weak_testbench_misses_is_found_and_what_a_prompt_leaves_open_passes(scorer, public):
    for case in map(json.loads, Path(__file__).with_name("benchmark_cases.jsonl").open()):
        verdict = scorer.score(public[case["task_id"]].answered(case["response"]))
        assert verdict.status == ("pass" if case["expect"] == "pass" else "fail"), case["id"]


def test_a_right_design_may_differ_from_a_public_reference_s_quirks(scorer, public):
    """The reference leaves FULL as it was through a reset, and LFSR's resets asynchronously."""
    lifo = """module LIFObuffer(input [3:0] dataIn, input RW, EN, Rst, Clk,
            output EMPTY, FULL, output reg [3:0] dataOut);
        reg [3:0] stack [0:3]; reg [2:0] sp;
        assign {EMPTY, FULL} = {sp == 4, sp == 0};
        always @(posedge Clk) if (EN) begin
            if (Rst) begin sp <= 4; dataOut <= 0; end
            else if (!RW && !FULL) begin stack[sp - 1] <= dataIn; sp <= sp - 1; end
            else if (RW && !EMPTY) begin dataOut <= stack[sp]; sp <= sp + 1; end
        end endmodule"""
    lfsr = public["LFSR"].task["reference"].replace(", posedge rst", "")
    assert lfsr != public["LFSR"].task["reference"]
    assert passes(scorer, public["LIFObuffer"], lifo)
    assert passes(scorer, public["LFSR"], lfsr)


def test_the_audit_finds_public_tasks_sound_despite_their_testbenches(scorer, public):
    for name in ("comparator_3bit", "comparator_4bit", "sequence_detector"):
        assert Auditor(scorer, mutants=0).audit(public[name]).sound
    assert Auditor(scorer, mutants=5).audit(public["Prob035_count1to10"]).sound


def test_chipbench_s_references_pass_with_the_modules_and_macros_that_they_lack(
    scorer, shared_data
):
    rows, notes = imported(VerilogEvalImporter, shared_data / "chipbench")
    assert len(rows) == len(list(shared_data.glob("chipbench/*/*_test.sv"))), notes
    for row in rows.values():
        assert passes(scorer, row), row.id
    assert rows["cpu_ip/Prob002_alu"].tags == {"family": "cpu_ip", "origin": "alu"}


def test_the_audit_flags_a_testbench_that_checks_too_little(scorer, tmp_path):
    inverter(tmp_path / "strong")
    items = "reg a; wire y; inv dut(.a(a), .y(y));"
    rtllm(
        tmp_path / "blind",
        INVERTER,
        items,
        "a = 0; #1 if (!y) errors++; a = 1; #1 if (y) errors++;",
    )
    rtllm(tmp_path / "half", INVERTER, items, "a = 1; #1 errors += y !== 0;")
    rows, _ = imported(RtllmImporter, tmp_path)
    assert Auditor(scorer).audit(rows["half"]).sound
    alone = {
        n: r.model_copy(update={"task": r.task | {"check_reference": False}})
        for n, r in rows.items()
    }
    found = {name: Auditor(scorer).audit(row).problems for name, row in alone.items()}
    assert found["strong"] == found["blind"] == ()
    assert "trivial_answer_passes: every output constant 0" in found["half"]


def test_verilog_eval_is_mended_and_says_how(scorer, tmp_path):
    helper = "module flip(input i, output o); assign o = ~i; endmodule\n"
    parts = {
        "prompt.txt": "Implement TopModule.\n - input a\n - input y\n",
        "ref.sv": helper + "module RefModule(input a, output y); flip f(a, y); endmodule",
        "test.sv": """module tb; reg a = 0; wire good, got; int errors = 0;
            initial $dumpvars(1, late);
            wire late;
            RefModule r(.a, .Y(good)); TopModule t(.a, .Y(got));
            initial repeat (4) begin #1 errors += good !== got; a = ~a; end
            final $display("Mismatches: %0d in 4 samples", errors);
            endmodule""",
    }
    for part, text in parts.items():
        (tmp_path / f"Prob001_not_{part}").write_text(text, newline="\r\n")
    rows, notes = imported(VerilogEvalImporter, tmp_path)
    row = rows["Prob001_not"]
    assert "- output y" in row.prompt
    assert all(said in notes for said in ("waveform dumping", "renamed ports", "direction"))
    assert passes(scorer, row)
    assert not passes(scorer, row, "module TopModule(input a, output y); assign y = a; endmodule")


def test_ports_connected_by_position_may_come_in_any_order(scorer, tmp_path):
    rows, notes = imported(RtllmImporter, inverter(tmp_path / "inv", "reg a; wire y; inv d(a, y);"))
    assert "connected ports by name" in notes
    assert passes(scorer, rows["inv"], "module inv(output y, input a); not (y, a); endmodule")


def test_data_files_travel_with_the_task_and_the_prompt_gets_missing_names(scorer, tmp_path):
    items = "reg a; wire y; reg wanted [0:0]; inv dut(.a(a), .y(y));"
    steps = '$readmemb("./wanted.txt", wanted); a = 0; #1 errors += y !== wanted[0];'
    rtllm(
        tmp_path / "inv", INVERTER, items, steps, "Invert it.", **{"wanted.txt": "1", "x.txt": ""}
    )
    row = imported(RtllmImporter, tmp_path)[0]["inv"]
    assert list(row.task["files"]) == ["wanted.txt"]
    assert row.prompt.endswith("inv(input a, output y)")
    assert passes(scorer, row)


def test_the_prompt_names_each_parameter_that_the_testbench_sets(tmp_path):
    reference = (
        "module flip #(parameter BITS = 9) (); endmodule\n"
        "module inv #(parameter BITS = 1, SPARE = 0) (input [BITS-1:0] a, output y);"
        "parameter OWN = 2; flip f(); assign y = ~a; endmodule"
    )
    items = "reg a; wire y; inv #(.BITS(1), .SPARE(0)) dut(.a(a), .y(y));"
    steps = "a = 0; #1 errors += y !== 1;"
    complete = "Write inv, with BITS, SPARE, a and y."
    rtllm(tmp_path / "partial", reference, items, steps, "Write inv, with SPARE, a and y.")
    rtllm(tmp_path / "complete", reference, items, steps, complete)
    rows, notes = imported(RtllmImporter, tmp_path)
    assert rows["partial"].prompt.endswith("Declare these parameters in inv: BITS = 1")
    assert rows["complete"].prompt == complete
    assert "Mended partial: added parameters" in notes


def test_a_line_about_one_case_passing_is_not_the_verdict(scorer, tmp_path):
    items = 'reg a; wire y; inv dut(.a(a), .y(y)); initial $display("case 0 passed");'
    folder = inverter(tmp_path / "inv", items)
    bench = folder / "testbench.v"
    bench.write_text(bench.read_text().replace("== Error ==", "Completed with faults"))
    row = imported(RtllmImporter, folder)[0]["inv"]
    assert not passes(scorer, row, "module inv(input a, output y); assign y = a; endmodule")


@pytest.mark.parametrize(
    ("reference", "items", "steps", "said", "spoilt"),
    [
        (
            "module hold(input clk, input [3:0] a, output reg [3:0] y);"
            "wire [3:0] next = a[3] ? a : ~a + 4'd2; always @(posedge clk) y <= next; endmodule",
            "reg clk = 0; reg [3:0] a = 0; wire [3:0] y; hold dut(.clk(clk), .a(a), .y(y));"
            "always #5 clk = ~clk;",
            "#15 a = 3; #2 errors += y !== 14;",
            "made clock edges follow the stimulus",
            ("4'd2", "4'd3"),
        ),
        (
            "module tick(output reg y); initial y = 0; always #5 y = ~y; endmodule",
            "wire y; reg wanted = 0; tick dut(.y(y));",
            "repeat (8) begin #5 errors += y !== wanted; wanted = !(wanted); end",
            "sampled outputs before the design's own changes",
            ("#5", "#10"),
        ),
    ],
)
def test_a_race_is_settled_as_the_reference_needs(
    scorer, tmp_path, reference, items, steps, said, spoilt
):
    rows, notes = imported(RtllmImporter, rtllm(tmp_path / "racy", reference, items, steps))
    assert said in notes
    assert passes(scorer, rows["racy"])
    assert not passes(scorer, rows["racy"], reference.replace(*spoilt))


def test_problems_that_cannot_be_mended_are_named(tmp_path):
    inverter(tmp_path / "good")
    inverter(tmp_path / "blank", prompt=" ")
    (inverter(tmp_path / "no_reference") / "verified_x.v").unlink()
    (inverter(tmp_path / "no_prompt") / "design_description.txt").unlink()
    (inverter(tmp_path / "wrong") / "verified_x.v").write_text(INVERTER.replace("~", ""))
    rows, notes = imported(RtllmImporter, tmp_path)
    assert list(rows) == ["good", "wrong"]
    assert re.findall(r"(?m)^(?:Left out|Kept) \w+", notes) == [
        "Left out blank",
        "Left out no_prompt",
        "Left out no_reference",
        "Kept wrong",
    ]


def test_a_file_in_another_encoding_is_named_and_costs_only_its_problem(tmp_path):
    inverter(tmp_path / "good")
    folder = inverter(tmp_path / "inv")
    (folder / "verified_x.v").write_bytes(f"// 反相器\r\n{INVERTER}".encode("gbk"))
    rows, notes = imported(RtllmImporter, tmp_path)
    assert list(rows) == ["good"]
    assert "verified_x.v:1: not valid UTF-8" in notes


def test_a_folder_that_is_not_one_benchmark_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"holds no file named testbench\.v"):
        imported(RtllmImporter, tmp_path)
    inverter(tmp_path / "v1" / "inv")
    inverter(tmp_path / "v2" / "inv")
    with pytest.raises(InputError, match="both the problem inv"):
        imported(RtllmImporter, tmp_path)


def test_a_testbench_that_includes_the_reference_tests_the_answer(scorer, tmp_path):
    bench = inverter(tmp_path / "inv") / "testbench.v"
    bench.write_text('`include "verified_x.v"\n' + bench.read_text())
    rows, notes = imported(RtllmImporter, tmp_path)
    assert "`include" in notes
    assert "files" not in rows["inv"].task
    assert passes(scorer, rows["inv"])
