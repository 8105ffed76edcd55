import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import InputError
from magnon_verl.volterra.mining.checkout import find_checkout
from magnon_verl.volterra.mining.definitions import split
from magnon_verl.volterra.mining.module import configurations
from magnon_verl.volterra.mining.repository import Repository

WIRE = "module {} (input [`WIDTH-1:0] a, output [`WIDTH-1:0] y);\n  assign y = a;\nendmodule\n"


def modules(folder, file_list=None):
    return {module.name: module for module in Repository(find_checkout(folder, file_list)).modules}


@pytest.mark.parametrize(
    "listed",
    [
        b"+incdir+inc\n+define+WIDTH=3\nsrc/one.v\n",
        b"\xef\xbb\xbf// sources\r\n-I inc -DWIDTH=3\r\n\r\nsrc\\one.v  # the top\r\n",
        "+define+WIDTH=3+OTHER\n-sv -timescale 1ns/1ps\n${SOURCES}/one.v".encode("utf-16"),
        b'-f inner.f\n"src/one.v"\n',
    ],
)
def test_a_file_list_reads_as_tools_write_it(checkout, listed, monkeypatch):
    files = {"src/one.v": WIRE.format("one"), "src/two.v": WIRE.format("two"), "inc/x.vh": ""}
    folder = checkout(files | {"all.f": listed, "inner.f": "+define+WIDTH=3"})
    monkeypatch.setenv("SOURCES", str(folder / "src"))
    found = modules(folder, "all.f")
    assert list(found) == ["one"]
    assert "[3-1:0]" in found["one"].text


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ("one.v\nmissing.v", "all.f:2: missing.v does not exist"),
        ("$NO_SUCH_FOLDER/one.v", "all.f:1: the environment variable NO_SUCH_FOLDER is not set"),
        ("-f all.f", "includes itself"),
    ],
)
def test_a_faulty_file_list_names_the_place(checkout, listed, message):
    with pytest.raises(InputError, match=message):
        modules(checkout({"one.v": WIRE.format("one"), "all.f": listed}) / "all.f")


def test_a_macro_comes_from_the_nearest_file_that_defines_it(checkout):
    files = {"a/defs.vh": "`define WIDTH 5\n", "b/defs.vh": "`define WIDTH 9\n"}
    found = modules(checkout(files | {f"{x}/wire.v": WIRE.format(x) for x in "ab"}))
    assert "[5-1:0]" in found["a"].text
    assert "[9-1:0]" in found["b"].text


def test_an_include_cannot_reach_outside_the_checkout(checkout, tmp_path):
    (tmp_path / "outside.vh").write_text("`define WIDTH 5\n")
    folder = checkout({"one.v": '`include "../outside.vh"\n' + WIRE.format("one")})
    repository = Repository(find_checkout(folder))
    assert not repository.modules
    assert "an included file is missing" in str(repository.unreadable[folder / "one.v"])


def test_what_synthesis_ignores_and_licences_are_left_out(checkout):
    text = """// Copyright 2020 Example. Licensed under a licence, without warranty.

// Passes its input on.
module one (input clk, a, output y);
  assign y = a;
`ifndef SYNTHESIS
  wire first;
`endif
  // synopsys translate_off
  wire second;
  // synopsys translate_on
  always @(posedge clk) $display(a);
  assert property (@(posedge clk) a == y);
endmodule
"""
    module = modules(checkout({"one.sv": text}))["one"]
    assert module.comment == "// Passes its input on."
    assert " ".join(module.text.split()).endswith("output y); assign y = a; endmodule")


def test_parameters_without_a_usable_default_get_values(checkout):
    text = """module one #(parameter int NumPorts = 0, parameter DEPTH = 4096, parameter BIAS,
  parameter type word_t, parameter MODE = 0) (input word_t [NumPorts-1:0] a, output word_t y);
  assign y = a[0] + BIAS;
endmodule"""
    module = next(configurations(modules(checkout({"one.sv": text}))["one"], []))
    assert module.parameters == {"NumPorts": 4, "DEPTH": 16, "BIAS": 4}
    assert "word_t = logic [7:0]" in module.text


PIECES = (
    "module m ( input a , output y ) ; assign = endmodule package endpackage begin end é \n // /*"
)


@given(st.lists(st.sampled_from(PIECES.split(" ")), max_size=30))
def test_any_text_splits_into_definitions_from_that_text(tmp_path_factory, words):
    text = " ".join(words)
    for definition in split(text, tmp_path_factory.getbasetemp(), None):
        assert definition.name in text or definition.name.startswith("declarations_")
