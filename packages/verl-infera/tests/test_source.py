import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.infera.answers import fenced, lean_code, read_answer
from magnon_verl.infera.source import (
    declaration_start,
    open_statement,
    proof_start,
    split_imports,
    tokens,
)

PIECES = [*"/-\"\\'«»()[]|` \n\n", "/-", "-/", "--", "/--", "@[", ":=", "=>", "```", "α", "\r\n"]  # noqa: RUF001
WORDS = ["import", "theorem", "by", "sorry", "let", "match", "in", "open", "module", "Std", "omega"]
lean_like = st.lists(st.sampled_from(PIECES + [f"{word} " for word in WORDS])).map("".join)


@given(lean_like)
def test_any_text_is_read_without_a_crash_and_keeps_its_lines(text):
    ends = [0]
    for token in tokens(text):
        assert ends[-1] <= token.start < token.end <= len(text)
        ends.append(token.end)
    assert split_imports(text)[1].count("\n") == text.count("\n")
    assert 0 <= (proof_start(text) or 0) <= len(text)
    assert 0 <= declaration_start(text) <= len(text)
    answer = read_answer(text, "open Nat\n", "theorem t : True := by")
    assert answer is None or answer.readings


COMMANDS = [
    "theorem t ",
    "theorem u ",
    "namespace A",
    "end",
    "mutual",
    "instance ",
    "example ",
    "u",
]
block_like = st.lists(st.sampled_from([*PIECES[:-3], *(f"\n{word}" for word in COMMANDS)]))


@given(st.lists(block_like.map("".join), min_size=2, max_size=4))
def test_no_other_block_displaces_a_last_block_that_proves_the_theorem(blocks):
    proof = "theorem t : True := by exact u"
    response = "\n".join(map(fenced, [*blocks, proof]))
    readings = read_answer(response, "", "theorem t : True := by").readings
    assert all(reading.endswith(proof) for reading in readings)
    read_answer("\n".join(map(fenced, blocks)), "", "theorem t : True := by")


@given(lean_like.filter(lambda text: "\r" not in text))
def test_fenced_code_is_read_back(text):
    code = f"theorem {text} x"
    assert lean_code(fenced(code)).split() == code.split()


def test_imports_end_at_the_first_command():
    source = (
        "/- import No -/\nmodule\npublic import A.B -- import No\nimport all C\nopen D\nimport E"
    )
    modules, rest = split_imports(source)
    assert modules == ("A.B", "C")
    assert rest.split() == ["open", "D", "import", "E"]


@pytest.mark.parametrize(
    "ending", ["", " :=", " := by\n", ":=\nby sorry", " := sorry", " := by\n  sorry -- later"]
)
def test_a_statement_may_end_in_any_usual_way(ending):
    assert open_statement(f"theorem t : 1 = 1{ending}") == "theorem t : 1 = 1 := by"


@pytest.mark.parametrize(
    ("signature", "proof"),
    [
        ("theorem t (n : Nat := 0) : n = n ", ":= rfl"),
        ("theorem t : let k := 3; k = 3 ", ":= by intro k; rfl"),
        ("theorem t : ∀ n : Int, |n| = |n|\n  ", "| 0 => rfl\n  | _ => rfl"),
        ("theorem t (b : Bool) : match b with | true => True | false => True ", ":= by simp"),
        ("theorem t /- := -/ : True ∧ True ", "where\n  left := trivial"),
    ],
)
def test_the_proof_begins_after_the_whole_statement(signature, proof):
    assert proof_start(signature + proof) == len(signature)


@pytest.mark.parametrize(
    "lead", ["", "private ", "/-- Doc. -/\n@[simp, grind =]\nprotected ", "open Nat in\n@[simp] "]
)
def test_modifiers_belong_to_the_declaration(lead):
    before = "def list := [1]\n\n"
    assert declaration_start(before + lead) == len(before)
