import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.volterra.verilog.design import Rejected
from magnon_verl.volterra.verilog.gate import admit

RIGHT = "module top(input a, output y);\n  assign y = ~a;\nendmodule"
DRAFT = RIGHT.replace("~a", "a")
HELPER = "module flip(input a, output y);\n  assign y = ~a;\nendmodule"
USER = "module top(input a, output y);\n  flip f(.a(a), .y(y));\nendmodule"
BENCH = "module tb;\n  reg a; wire y;\n  top u(a, y);\n  initial #5 $finish;\nendmodule"


def fence(text, language="verilog"):
    return f"```{language}\n{text}\n```\n"


@pytest.mark.parametrize(
    "response",
    [
        RIGHT,
        RIGHT.replace("\n", "\r\n"),
        f"Here's the module top (an inverter):\n{RIGHT}\nThat's the whole module.",
        f'It is 1" wide /* really:\n\n{RIGHT}',
        fence(RIGHT, ""),
        fence(RIGHT, "SystemVerilog"),
        f"```verilog\n{RIGHT}",
        f"<think>{fence(DRAFT)}</think><answer>{RIGHT}</answer>",
        f"{fence(DRAFT)}</think>{fence(RIGHT)}",
        f"{fence(DRAFT)}That is wrong. Again:\n{fence(RIGHT)}",
        fence(f"{RIGHT}\n{BENCH}"),
        fence(f"`timescale 1ns/1ps\n{BENCH}\n{RIGHT}"),
        fence(RIGHT) + fence(f'`include "top.v"\n{BENCH}'),
        fence(RIGHT) + fence("top u(.a(x), .y(z));") + fence("iverilog top.v", "sh"),
        fence(RIGHT) + fence(BENCH)[:40],
        fence(RIGHT) + "Its interface is:\n" + fence("module top(input a, output y);"),
        fence(RIGHT) + "Save it like this:\n" + fence("import cocotb\nx = 1", "python"),
        fence(RIGHT) + "In outline:\n" + fence("module top(...);\n  ...\nendmodule"),
        fence(RIGHT)
        + "Its ports:\n"
        + fence("module top(input a, output y);\n// logic\nendmodule"),
        fence(RIGHT) + "In short:\n" + fence(DRAFT.replace("  assign", "  // ...\n  assign")),
        fence("localparam N = 1;\nassign y = N;") + "In full:\n" + fence(RIGHT),
        fence(f"parameter N = 1;\n{DRAFT}") + fence(f"parameter N = 2;\n{RIGHT}"),
        fence("typedef logic t;") + fence(RIGHT.replace("input a", "input t a")),
        f"{RIGHT}\nThe module top (above) inverts its input.",
        fence(f"// module top(input old); endmodule\n{RIGHT} : top"),
        fence(RIGHT.replace("assign", "// négation → y\n  assign")),
    ],
    ids=itertools.count(),
)
def test_the_final_design_is_found_as_models_write_it(response):
    design = admit(response, "top")
    assert design.modules == ("top",)
    assert "~a" in design.text


@pytest.mark.parametrize(
    "response",
    [
        fence(f"{HELPER}\n{USER}\n{BENCH}"),
        fence(HELPER) + fence(f'`include "flip.v"\n{USER}'),
        fence(USER) + "It uses:\n" + fence(HELPER),
        fence(HELPER.replace("~a", "a")) + fence(USER) + "Fixed:\n" + fence(HELPER),
    ],
    ids=["together", "included", "apart", "revised"],
)
def test_helper_modules_are_kept(response):
    design = admit(response, "top")
    assert sorted(design.modules) == ["flip", "top"]
    assert "~a" in design.text


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ("I cannot do that.", "no_answer"),
        (f"<think>{fence(RIGHT)}", "no_answer"),
        (fence(HELPER), "wrong_module"),
        (fence(USER), "compile_error"),
        (fence(RIGHT) + "No, rather:\n" + fence(RIGHT)[:-20], "compile_error"),
    ],
)
def test_a_response_without_a_whole_design_says_why(response, reason):
    with pytest.raises(Rejected) as rejection:
        admit(response, "top")
    assert rejection.value.reason == reason


PIECES = [RIGHT, BENCH, "module top", "endmodule", "```", "`define A ", "`A", "`ifdef A", "``"]
PIECES += ["\n", '"', "/*", "*/", "//", "\\", "(*", "*)", "(", ");", "$finish;", "\0", "é", "#"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_admitted_or_rejected_and_nothing_else(response):
    try:
        design = admit(response, "top")
    except Rejected:
        return
    assert "`" not in design.text
    assert admit(design.text, "top").ports == design.ports
