"""A prompt holds what its answer needs and not the answer, and any usual form of it counts."""

import pytest

from magnon_verl.core import TaskRow
from magnon_verl.volterra.mining.checkout import find_checkout
from magnon_verl.volterra.mining.excerpt import supplied
from magnon_verl.volterra.mining.module import configurations
from magnon_verl.volterra.mining.repository import Repository
from magnon_verl.volterra.verilog.hole import Hole, as_response

REGISTER = """module register (input clk, rst, load, d, output reg q);
  always @(posedge clk)
    if (rst) q <= 0;
    else if (load) q <= d;
endmodule"""
LINE = "else if (load) q <= d;"
HOLE = Hole("register", REGISTER, 4, 4, "else if (load) q <=")


@pytest.mark.parametrize(
    "response",
    [
        as_response("q <= d;"),
        as_response("if (load) q<=d;"),
        f"The statement is `{LINE}`.",
        f"Here is the code:\n\n{LINE}\n\nIt loads `d`.",
        f"{as_response(LINE)}\nIt needs\n{as_response('package p; localparam A = 1; endpackage')}",
    ],
)
def test_each_form_of_a_line_completes_the_module(response):
    assert "".join(HOLE.completed(response).split()) == "".join(as_response(REGISTER).split())


def test_a_whole_module_counts_although_lines_are_quoted_around_it():
    faulty, whole = as_response("else q <= 1;"), as_response(REGISTER)
    for response in (f"Wrong:\n{faulty}\nRight:\n{whole}", f"{whole}\nSee:\n{as_response(LINE)}"):
        assert HOLE.completed(response) == response
    assert "q <= 1" in HOLE.completed(f"{whole}\nOr rather:\n{faulty}")


def test_a_statement_passes_without_the_branch_on_its_line(checkout, imported, scorer):
    (row,), _ = imported(checkout({"register.v": REGISTER}), "kinds=fill", "levels=1")
    task = TaskRow.model_validate(row)
    verdicts = [scorer.score(task.answered(answer)) for answer in ("q <= d;", "else q <= d;")]
    assert [each.reason for each in verdicts] == ["proved", "mismatch"]


def test_one_line_modules_in_latin_1_give_tasks(checkout, imported):
    text = "// Gr\xf6\xdfe\r\nmodule one(a, y); input a; output y; assign y = ~a; endmodule\r\n"
    rows, _ = imported(checkout({"one.v": text.encode("latin-1")}), "kinds=fill")
    assert {row["tags"]["level"] for row in rows} == {1, 4}


def test_no_task_has_its_answer_in_a_comment(checkout, imported):
    text = """module gates (input a, b, output x, y, z);
  // was: assign x = a & b;
  assign x = a & b;
  assign y = a ^ b; // a^b
  assign z = a | b; // either
endmodule"""
    rows, _ = imported(checkout({"gates.v": text}), "levels=1")
    asked = {(row["tags"]["kind"], row["solution"].split()[2]) for row in rows}
    # A faulty line is shown without its own comment.
    assert asked == {("fill", "z"), ("repair", "y"), ("repair", "z")}


def test_a_long_body_is_asked_for_only_if_something_describes_it(checkout, imported):
    body = "".join(f"  assign y[{n}] = a[{15 - n}];\n" for n in range(16))
    text = f"module NAME (input [15:0] a, output [15:0] y);\n{body}endmodule"
    files = {
        "bare.v": text.replace("NAME", "bare"),
        "told.v": "// Reverses the bits.\n" + text.replace("NAME", "told"),
    }
    rows, _ = imported(checkout(files), "kinds=fill", "levels=4")
    assert [row["id"] for row in rows] == ["told/fill-1"]


def test_a_supplied_type_comes_with_its_width(checkout):
    text = """package sizes;
  localparam BITS = 4;
  localparam OTHER = 1;
endpackage
package types;
  localparam WIDTH = 2 * sizes::BITS;
  typedef logic [WIDTH-1:0] word_t;
endpackage
module one (input types::word_t a, output y);
  assign y = ^a;
endmodule"""
    repository = Repository(find_checkout(checkout({"one.sv": text})))
    (definition,) = repository.modules
    module = next(configurations(definition, repository.needed_by(definition)))
    shown = supplied(module, module.text, brief=False)
    assert shown.index("BITS = 4") < shown.index("WIDTH = 2")
    assert "OTHER" not in shown
