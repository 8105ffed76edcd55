import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from magnon_verl.core import TaskRow
from magnon_verl.volterra.mining import workbench

GATE = """module gate (input a, b, output y, output z);
  wire unused;
  assign unused = a ^ b;
  assign y = a & b;
  assign z = a | ~a;
endmodule
"""


def verdict(scorer, row, response):
    return scorer.score(TaskRow.model_validate(row).answered(response))


def test_a_checkout_gives_sound_tasks_of_each_kind_and_level(example, imported, cli, tmp_path):
    rows, said = imported(example, "per_module=5")
    modules = {"alu", "to_gray", "gray_counter", "edge_detector", "stream_register"}
    assert {row["tags"]["origin"] for row in rows} == modules
    assert {row["tags"]["kind"] for row in rows} == {"fill", "repair"}
    assert {row["tags"]["level"] for row in rows} == {1, 2, 4}
    assert "Left out alu_tb (tb/alu_tb.sv): a testbench" in said
    assert re.search(r"5 +gave tasks", said)
    libraries = {row["tags"]["module"]: row["task"].get("library", "") for row in rows}
    assert "to_gray" in libraries["gray_counter"]
    assert "alu_pkg" not in libraries["gray_counter"]
    assert not libraries["edge_detector"]
    for row in rows:
        assert ("Symptom: " in row["prompt"]) == (row["tags"]["kind"] == "repair")
    audit = cli("audit", tmp_path / "tasks.jsonl", "--mutants", 1, "--workers", 1)
    assert audit.status == 0, audit.out


def test_a_second_run_judges_nothing_and_a_fresh_one_gives_the_same_file(
    example, imported, tmp_path, monkeypatch
):
    source = example / "src" / "edge_detector.v"
    first, _ = imported(source)
    shutil.rmtree(tmp_path / "cache")
    assert imported(source, "workers=1")[0] == first
    monkeypatch.delattr(workbench.Workbench, "score")
    assert imported(source)[0] == first
    assert len(first) == 6


def test_dead_and_constant_code_gives_no_task(checkout, imported, scorer):
    (row,), _ = imported(checkout({"gate.v": GATE}), "kinds=fill", "levels=1")
    assert row["solution"] == "```verilog\nassign y = a & b;\n```"
    assert "a & b" not in row["prompt"]
    answers = {
        "```verilog\nassign y = ~(~a | ~b);\n```": "pass",
        "assign y = b && a;": "pass",
        f"Here is all of it:\n```verilog\n{GATE}```": "pass",
        "```verilog\nassign y = a | b;\n```": "fail",
        "```verilog\nassign y = 0;\n```": "fail",
        "": "fail",
        row["prompt"]: "fail",
    }
    assert {answer: verdict(scorer, row, answer).status for answer in answers} == answers


def test_a_module_that_the_prover_cannot_model_is_judged_by_simulation(checkout, imported, scorer):
    text = """module scaled (input [3:0] a, output [7:0] y);
  real factor = 1.5;
  assign y = a * factor;
endmodule
"""
    (row,), _ = imported(checkout({"scaled.v": text}), "kinds=fill", "levels=1")
    assert "require_proof" not in row["task"]
    answers = ("assign y = factor * a;", "assign y = a;")
    assert [verdict(scorer, row, answer).status for answer in answers] == ["pass", "fail"]


def test_a_prefilled_task_begins_its_solution(checkout, imported):
    (row,), _ = imported(checkout({"gate.v": GATE}), "kinds=fill", "levels=1", "prefill=true")
    assert row["prefill"] + " a & b" + row["stop"] + row["suffix"] == row["solution"]


def test_each_unusable_module_is_named_and_the_rest_go_on(checkout, imported):
    files = {
        "gate.v": GATE,
        "copy/gate.v": GATE.replace("  ", "\t"),
        "old/gate.v": GATE.replace("a & b", "a & ~b"),
        "twin.v": GATE.replace("gate", "twin").replace("unused", "spare"),
        "broken.v": "module broken (input a, output y);\n  assign y = a +;\nendmodule\n",
        "lonely.v": "module lonely (input a, output y);\n  absent u (a, y);\nendmodule\n",
        "lost.v": '`include "gone.vh"\nmodule lost (input a, output y);\nendmodule\n',
        "binary.v": b"\0\1",
    }
    rows, said = imported(checkout(files), "kinds=fill", "levels=1")
    origins = {row["id"]: row["tags"]["origin"] for row in rows}
    assert origins == {"gate/fill-1": "gate", "gate~2/fill-1": "gate", "twin/fill-1": "gate"}
    for line in (
        r"broken \(broken.v\): syntax error.*assign y = a \+;",
        r"lonely \(lonely.v\): needs a definition that is missing.*absent",
        r"lost.v: an included file is missing: gone.vh",
        r"binary.v: cannot be read",
        r"gate \(gate.v\): a copy of the one in copy/gate.v",
    ):
        assert re.search(f"Left out {line}", said), said


def test_a_long_module_is_cut_to_what_its_site_needs(checkout, imported):
    body = "".join(
        f"  wire w{n + 1};\n  assign w{n + 1} = w{n} ^ a[{n % 8}];\n" for n in range(200)
    )
    text = f"module chain (input [7:0] a, input w0, output y);\n{body}  assign y = w200;\nendmodule"
    rows, _ = imported(checkout({"chain.v": text}), "kinds=fill", "levels=1", "per_module=2")
    assert len(rows) == 2
    for row in rows:
        assert len(row["prompt"]) < len(text) / 3
        assert all(name in row["prompt"] for name in re.findall(r"w\d+", row["solution"]))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("kinds=fil", "no kind 'fil'"),
        ("kinds=spec", "needs server=URL"),
        ("parameters.gate.WIDTH=3", "parameters.gate.WIDTH: the module has no such parameter"),
        ("file_list=none.f", "none.f does not exist"),
    ],
)
def test_a_wrong_option_is_named(checkout, imported, option, message):
    assert message in imported(checkout({"gate.v": GATE}), option)[1]


def test_the_repositorys_own_tests_judge_under_its_makefiles_parameters(example, imported, scorer):
    (row,), said = imported(example, "kinds=tests", "levels=4")
    assert row["reward"] == "volterra.cocotb"
    assert row["task"]["runs"][0]["parameters"] == {"WIDTH": 8}
    assert len(json.loads(row["task"]["runs"][0]["env"]["SUITE_LIMITS_NS"])) == 2
    assert "Left out alu (src/alu.sv): has no cocotb tests" in said
    right = row["solution"]
    # The tests allow what a proof of equivalence would not.
    other = right.replace("m_axis_tdata <= 0;", "m_axis_tdata <= 1;")
    drops_words = right.replace("m_axis_tready || !m_axis_tvalid", "1")
    silent = right.replace("m_axis_tvalid <= s_axis_tvalid", "m_axis_tvalid <= 0")
    verdicts = [verdict(scorer, row, answer) for answer in (right, other, drops_words, silent)]
    assert [each.status for each in verdicts] == ["pass", "pass", "fail", "fail"]
    assert "still waiting" in verdicts[-1].feedback


def test_tests_that_lack_a_driver_say_which(example, imported, tmp_path):
    copy = shutil.copytree(example, tmp_path / "copy")
    tests = copy / "tb" / "stream_register" / "test_stream_register.py"
    tests.write_text(tests.read_text().replace("cocotbext.axi", "cocotbext.nowhere"))
    assert "they import cocotbext.nowhere" in imported(copy, "kinds=tests")[1]


@pytest.fixture
def describer():
    """A chat server with a description and a design for each module."""
    descriptions = {
        "good": "The output is high when both inputs are.",
        "vague": "It combines its inputs.",
        "leaky": "It does this: assign y = first & second;",
        "short": "It is `assign y = first;`.",
    }
    designs = {"good": "~(~first | ~second)", "vague": "first | second", "leaky": "first & second"}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = body["messages"][0]["content"]
            name = re.search(r"`(\w+)`", prompt)[1]
            text = (
                descriptions[name] if prompt.startswith("Describe") else gate(name, designs[name])
            )
            message = {"role": "assistant", "content": f"<think>Hm.</think>{text}"}
            self.reply({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})

        def do_GET(self):
            self.reply({"data": [{"id": "describer"}]})

        def reply(self, fields):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(fields).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def gate(name, value="first & second"):
    return f"module {name} (input first, second, output y);\n  assign y = {value};\nendmodule\n"


def test_a_description_is_kept_only_if_it_is_enough_to_write_the_module(
    checkout, imported, describer, scorer
):
    files = {f"{name}.v": gate(name) for name in ("good", "vague", "leaky")}
    folder = checkout(files | {"short.v": gate("short", "first")})
    (row,), said = imported(folder, "kinds=spec", f"server={describer}")
    assert row["id"] == "good/spec-1"
    assert "The output is high when both inputs are." in row["prompt"]
    assert "first & second" not in row["prompt"]
    assert "Hm." not in row["prompt"]
    assert verdict(scorer, row, row["solution"]).reason == "proved"
    assert "vague (vague.v): a design written from its description differs" in said
    assert "leaky (leaky.v): its description holds its code" in said
    assert "short (short.v): its description holds its code" in said
