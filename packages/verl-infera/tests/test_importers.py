import json

import pytest

from magnon_verl.core import TaskRow

SOURCE = """\
/-! Évens. -/
namespace Evens

def IsEven (n : Nat) : Prop := ∃ k, n = 2 * k

/-- Zero is even: 0 = 2 · 0. -/
@[simp] protected theorem zero : IsEven 0 := ⟨0, rfl⟩

variable {n : Nat} (h : IsEven n)

include h in
private theorem step : IsEven (n + 2) := by
  obtain ⟨k, rfl⟩ := h
  exact ⟨k + 1, by omega⟩

theorem twice : ∀ n, IsEven (2 * n)
  | 0 => Evens.zero
  | n + 1 => step (twice n)

-- theorem commented : False := sorry
theorem open_problem : IsEven 4 := sorry

end Evens
"""


@pytest.fixture
def score(scorer):
    def score(row, response=None, **settings):
        variant = scorer.variant(timeout_s=None, settings={"infera.lean": settings}, cache=False)
        return variant.score(TaskRow.model_validate(row).answered(response or row["solution"]))

    return score


def table(folder, *rows):
    file = folder / "table.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def test_minif2f_rows_keep_their_names_headers_and_statements(imported, shared_data):
    file = shared_data / "minif2f" / "minif2f.jsonl"
    rows, _ = imported("minif2f", file)
    given = [json.loads(line) for line in file.read_text().splitlines()]
    assert list(rows) == [row["name"] for row in given]
    for row in given:
        task = rows[row["name"]]["task"]
        assert task["header"] == row["header"]
        assert task["formal_statement"].split() == row["formal_statement"].split()


def test_proofnet_and_lean_workbook_names_are_read(imported, tmp_path, score):
    proofnet = {
        "id": "Book|exercise_1",
        "nl_statement": "Zero is neutral.",
        "formal_statement": "theorem exercise_1 (n : Nat) :\n  n + 0 = n :=",
        "src_header": "open Nat",
    }
    workbook = {
        "natural_language_statement": "Doubling.",
        "formal_statement": "theorem lean_workbook_7 (n : Nat) : n + n = 2 * n := by sorry",
        "proof": ["omega"],
    }
    rows, notes = imported("minif2f", table(tmp_path, proofnet, workbook, workbook), 'header=""')
    assert list(rows) == ["Book|exercise_1", "lean_workbook_7"]
    assert "Zero is neutral." in rows["Book|exercise_1"]["prompt"]
    assert score(rows["Book|exercise_1"], "exact Nat.add_zero n").status == "pass"
    assert score(rows["lean_workbook_7"]).status == "pass"
    assert "1 rows repeat" in notes


def test_a_split_can_be_chosen_and_namesakes_are_kept(imported, cli, tmp_path):
    given = [
        {"name": "t", "split": split, "formal_statement": f"theorem t : {n} = {n} := by"}
        for n, split in enumerate(["valid", "test", "test"])
    ]
    file = table(tmp_path, *given)
    assert list(imported("minif2f", file, "split=test")[0]) == ["t", "t#2"]
    refused = cli("data", "import", "minif2f", file, "split=dev", "-o", tmp_path / "out")
    assert refused.status == 2
    assert "It has: test, valid" in refused.err


def test_a_row_without_a_statement_is_refused_with_its_place(cli, tmp_path):
    file = table(tmp_path, {"formal_statement": "theorem t : True"}, {"name": "u"})
    refused = cli("data", "import", "minif2f", file, "-o", tmp_path / "out")
    assert refused.status == 2
    assert "table.jsonl:2" in refused.err
    assert "formal_statement" in refused.err


def test_each_theorem_of_a_folder_sees_only_what_came_before_it(imported, tmp_path, score):
    (tmp_path / "Evens.lean").write_bytes(SOURCE.replace("\n", "\r\n").encode("utf-8-sig"))
    rows, notes = imported("lean", tmp_path)
    assert list(rows) == ["Evens.zero", "Evens.step", "Evens.twice", "Evens.open_problem"]
    for name in ("Evens.zero", "Evens.step", "Evens.twice"):
        assert score(rows[name]).status == "pass"
    assert "solution" not in rows["Evens.open_problem"]
    assert "Evens.lean:21: Evens.open_problem has no solution" in notes

    assert "⟨0, rfl⟩" not in rows["Evens.zero"]["prompt"]
    assert score(rows["Evens.zero"], "exact twice 0").status == "fail"
    assert score(rows["Evens.zero"], "exact Evens.zero").status == "fail"
    assert score(rows["Evens.open_problem"], "exact twice 2").status == "pass"


def test_a_faulty_file_is_reported_and_costs_only_its_own_rest(imported, tmp_path):
    theorem = "theorem t : True := trivial\n"
    (tmp_path / "A.lean").write_text(f"{theorem}def n : Nat := missing\ntheorem u : True := t\n")
    (tmp_path / "B.lean").write_text(theorem)
    (tmp_path / "C.lean").write_text(f"import Mathlib\n{theorem}")
    rows, notes = imported("lean", tmp_path)
    assert list(rows) == ["t", "B.lean:t"]
    assert "A.lean:2: the rest is left out" in notes
    assert "C.lean: left out. Cannot import Mathlib" in notes


def test_a_file_in_a_project_is_read_with_that_project(imported, project):
    rows, notes = imported("lean", project / "Demo" / "Facts.lean")
    assert list(rows) == ["Demo.double_eq", "Demo.double_double"]
    assert all("solution" in row for row in rows.values())
    assert f"infera.lean.project={project}" in notes


def dojo_row(name, first, last, file="Evens.lean"):
    """As lean-dojo exports a theorem: from its keyword to just past its end, counting from 1."""

    def position(index):
        return [SOURCE.count("\n", 0, index) + 1, index - SOURCE.rfind("\n", 0, index)]

    return {
        "url": "checkout",
        "commit": "0123abc",
        "file_path": file,
        "full_name": name,
        "start": position(SOURCE.index(first)),
        "end": position(SOURCE.index(last) + len(last)),
        "traced_tactics": [],
    }


@pytest.fixture
def split(tmp_path):
    (tmp_path / "Evens.lean").write_text(SOURCE)

    def write(*rows):
        (tmp_path / "test.json").write_text(json.dumps(rows))
        return "leandojo", tmp_path / "test.json", f"source={tmp_path}"

    return write


def test_leandojo_rows_are_cut_from_the_checkout(imported, split, score):
    rows, notes = imported(
        *split(
            dojo_row("Evens.twice", "theorem twice", "step (twice n)"),
            dojo_row("Evens.zero", "theorem zero", "⟨0, rfl⟩"),
            dojo_row("Evens.step", "theorem step", "by omega⟩"),
            dojo_row("gone", "theorem step", "by omega⟩", ".lake/packages/other/Gone.lean"),
        )
    )
    assert list(rows) == ["Evens.twice", "Evens.zero", "Evens.step"]
    assert "gone is left out" in notes
    for row in rows.values():
        assert score(row).status == "pass"
    assert score(rows["Evens.zero"], "exact twice 0").status == "fail"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"full_name": "Evens.other"}, "Check out the benchmark's commit 0123abc"),
        ({"end": [900, 1]}, "Check out the benchmark's commit 0123abc"),
        ({"file_path": "../Evens.lean"}, "inside the checkout"),
        ({"start": [0, 0]}, "start"),
    ],
)
def test_leandojo_rows_that_do_not_fit_the_checkout_are_refused(cli, split, change, words):
    arguments = split(dojo_row("Evens.zero", "theorem zero", "⟨0, rfl⟩") | change)
    refused = cli("data", "import", *arguments, "-o", arguments[1].with_name("out"))
    assert refused.status == 2
    assert words in refused.err


def test_statements_that_hold_more_than_a_named_theorem_become_usable_tasks(
    imported, prove, tmp_path
):
    statements = {
        "proved": "def one := 1\ntheorem t : let n := one; n = 1 := by\n  rfl",
        "begun": "theorem t : 1 = 1 := by\n  skip\n  sorry",
        "unnamed": "example : 1 = 1 := by sorry",
        "lean3": "theorem t : 1 = 1 :=\nbegin\n  sorry\nend",
    }
    table = tmp_path / "table.jsonl"
    table.write_text(
        "".join(
            json.dumps({"name": name, "header": "", "formal_statement": statement}) + "\n"
            for name, statement in statements.items()
        )
    )
    rows, remarks = imported("minif2f", table)
    assert list(rows) == ["proved", "begun", "unnamed"]
    assert "table.jsonl:4: left out, since it is in Lean 3" in remarks
    assert [row.get("solution") for row in rows.values()] == [
        "```lean4\n:= by\n  rfl\n```",
        None,
        None,
    ]
    for row in rows.values():
        assert prove(":= by\n  rfl", row["task"]["formal_statement"]).status == "pass"


def test_examples_become_tasks_or_are_named_and_a_matcher_can_be_used(imported, tmp_path, score):
    (tmp_path / "A.lean").write_text(
        "theorem first (n : Nat) : n = n := match n with | 0 => rfl | _ + 1 => rfl\n"
        "#check first.match_1_1\n"
        "namespace Né\n"
        "open Nat in\n/-- An example. -/\nexample (n : Nat) : succ n = n + 1 := rfl\n"
        "example : Nat := 3\n"
        "#guard_msgs in theorem hidden : True := trivial\n"
        "theorem last : 2 = 2 := first 2\n"
        "theorem wrong : 2 = 3 := by simp\n"
        "theorem unread : True := trivial\n"
    )
    rows, notes = imported("lean", tmp_path)
    assert list(rows) == ["first", "Né.example_4", "Né.last", "Né.wrong"]
    assert score(rows["Né.example_4"]).status == score(rows["Né.last"]).status == "pass"
    assert "A.lean:7: this `example` is left out" in notes
    assert "A.lean:8: what stands inside `#guard_msgs` is left out" in notes
    assert "A.lean:10: the rest is left out" in notes


def verina_problem(folder, name, program, lemmas="", proof="sorry"):
    def marked(part, text):
        return f"-- !benchmark @start {part}\n{text}\n-- !benchmark @end {part}\n"

    text = marked("code", program) + marked("proof_aux", lemmas)
    text += "theorem f_spec (n : Nat) :\n    (f n).size = n := by\n" + marked("proof", f"  {proof}")
    (folder / name).mkdir()
    (folder / name / "task.lean").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))


def test_verina_keeps_the_proofs_lemmas_out_of_the_task(imported, tmp_path, score):
    program = "def f (n : Nat) := Array.range n"
    lemma = "theorem key (n : Nat) : (f n).size = n := by simp [f]"
    verina_problem(tmp_path, "verina_basic_1", program, lemma, "exact key n")
    verina_problem(tmp_path, "verina_basic_2", "def f (n : Nat) := mkArray n 0")
    verina_problem(tmp_path, "verina_basic_3", program, proof="rfl")
    verina_problem(tmp_path, "verina_basic_4", "def f (n : Nat) := missing n")
    rows, notes = imported("verina", tmp_path)
    proved, renamed, stale = rows.values()
    assert "key" not in proved["prompt"] + json.dumps(proved["task"])
    assert score(proved).status == score(renamed, "simp [f]").status == "pass"
    assert proved["tags"] == {"source": "verina", "family": "basic", "origin": "verina_basic_1"}
    assert "solution" not in renamed | stale
    assert "verina_basic_3 has no solution" in notes
    assert "verina_basic_4 is left out. The header does not compile" in notes


def test_the_shared_verina_problems_are_posed(imported, shared_data):
    rows, _ = imported("verina", shared_data / "verina")
    assert len(rows) >= 36
    for row in rows.values():
        assert "_spec_satisfied" in row["task"]["formal_statement"]
        assert "!benchmark" not in row["prompt"]
