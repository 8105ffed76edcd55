import json
import re

from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.volterra.verilog.fingerprint import fingerprints
from magnon_verl.volterra.verilog.tokens import names_in, without_comments

ADDER = """module half (input a, b, output s);
  assign s = a ^ b;
endmodule
module adder (x, y, sum);
  input x, y;
  output sum;
  half inner (x, y, sum);
endmodule"""
BENCH = "module bench;\n  reg x;\n  adder dut (x, x, );\nendmodule"


def disguised(text, order=None, space=" "):
    """With other names, no comments and another layout."""
    names = names_in(text)
    new = {name: f"n{number}" for name, number in zip(names, order or range(999), strict=False)}
    renamed = re.sub(
        r"(?<![\w$'])[A-Za-z_]\w*", lambda m: new.get(m[0], m[0]), without_comments(text)
    )
    return "// Mine.\n" + re.sub(r"\s+", space, renamed)


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def equiv_row(name, reference, prompt="Write it."):
    task = {
        "top": re.findall(r"\bmodule\s+(\w+)", without_comments(reference))[-1],
        "reference": reference,
    }
    return {"id": name, "reward": "volterra.equiv", "prompt": prompt, "task": task}


@given(st.permutations(range(40)), st.sampled_from([" ", "\n", "\t /* */ "]))
def test_names_comments_and_layout_do_not_change_a_fingerprint(example, order, space):
    for name in ("alu.sv", "stream_register.v", "gray.v"):
        text = (example / "src" / name).read_text()
        assert list(fingerprints(disguised(text, order, space))) == list(fingerprints(text))


def test_audit_finds_a_benchmarks_designs_under_other_names(shared_data, imported, cli, tmp_path):
    benchmark, _ = imported(shared_data / "verilog-eval", importer="verilog-eval")
    copies = [equiv_row(row["id"], disguised(row["task"]["reference"])) for row in benchmark]
    libraries = [shared_data / "rtl" / name / "rtl" for name in ("verilog-axis", "verilog-uart")]
    files = [file for folder in libraries for file in folder.glob("*.v")]
    others = [equiv_row(file.name, file.read_text()) for file in files]
    mine = write(tmp_path / "mine.jsonl", copies + others)
    audit = cli("audit", mine, "--against", tmp_path / "tasks.jsonl", "--overlap-only", "--json")
    assert {line["id"] for line in audit.lines if not line["sound"]} == {
        row["id"] for row in copies
    }


def test_audit_names_what_a_prompt_leaves_out(cli, tmp_path):
    tests = "import cocotb\n@cocotb.test()\nasync def t(dut):\n    assert dut.ready.value\n"
    rows = [
        equiv_row("whole", ADDER, "Write `adder`: sum is x + y."),
        equiv_row("partial", ADDER, "Write a module that adds x and y, for summing."),
        {"id": "tested", "reward": "volterra.cocotb", "prompt": "Write `top`."}
        | {"task": {"top": "top", "tests": tests}},
    ]
    audit = cli("audit", write(tmp_path / "mine.jsonl", rows), "--json", "--workers", 1)
    assert [line["problems"] for line in audit.lines] == [
        [],
        ["unstated_names: the prompt never gives adder, sum"],
        ["unstated_names: the prompt never gives ready"],
    ]


def test_rtlcoders_rows_import_with_their_top_and_their_names(imported, cli, tmp_path):
    rows = [
        {"Instruction": "Write adder(x, y, sum).", "Response": [f"{ADDER}\n{BENCH}"]},
        {"Instruction": "Add two bits.", "Response": ["No.", disguised(ADDER)], "Score": [0.2, 1]},
        {"Instruction": "Explain a latch.", "Response": ["A module that holds (a value)."]},
    ]
    (first, second), said = imported(write(tmp_path / "Resyn.json", rows), importer="rtlcoder")
    assert first["task"] == {"top": "adder", "reference": ADDER}
    assert first["prompt"] == rows[0]["Instruction"]
    assert second["prompt"].endswith("module n4 (n5, n6, n7); input n5, n6; output n7;\n```")
    assert first["tags"]["origin"] == second["tags"]["origin"]
    assert "Resyn.json:3: its answer has no Verilog module" in said
    assert cli("audit", tmp_path / "tasks.jsonl", "--mutants", 0, "--workers", 1).status == 0


def test_chat_rows_keep_their_turns_and_their_reasoning(imported, tmp_path):
    answer = f"<think>module draft(input a); endmodule</think>\n```verilog\n{ADDER}\n```"
    turns = [("system", "Be brief."), ("user", "Write adder(x, y, sum)."), ("assistant", answer)]
    messages = [{"role": role, "content": content} for role, content in turns]
    (row,), _ = imported(write(tmp_path / "sft.jsonl", [{"messages": messages}]), importer="chat")
    assert (row["prompt"], row["solution"], row["task"]["top"]) == (messages[:2], answer, "adder")
    parts = [each | {"content": [{"type": "text", "text": each["content"]}]} for each in messages]
    for form in (parts, json.dumps(messages)):
        file = write(tmp_path / "sft.jsonl", [{"messages": form}])
        assert imported(file, importer="chat")[0] == [row]
    for_rl = write(tmp_path / "rl.jsonl", [{"prompt": messages[:2], "reward_model": {}}])
    assert "pickle, which is never loaded" in imported(for_rl, importer="chat")[1]
    silent = write(
        tmp_path / "sft.jsonl", [{"messages": [messages[1] | {"content": ""}, messages[2]]}]
    )
    assert "last message is empty" in imported(silent, importer="chat")[1]
    unanswered = write(tmp_path / "sft.jsonl", [{"messages": messages[:2]}])
    assert "sft.jsonl:1: messages: must end with" in imported(unanswered, importer="chat")[1]
