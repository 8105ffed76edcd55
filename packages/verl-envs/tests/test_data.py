import json

import pytest

from magnon_verl.core import InputError, Settings
from magnon_verl.core.data.audit import Auditor
from magnon_verl.core.data.generate import generate
from magnon_verl.envs.importers import Gsm8kImporter, HumanEvalImporter
from magnon_verl.envs.maths.grading import grade, read_gold


@pytest.mark.parametrize("name", ["math", "code", "search", "sokoban", "zebra"])
def test_generated_episodes_pass_the_audit(scorer, name):
    def rows(seed):
        sizes = {"train_size": 4, "test_size": 2, "options": {"multi_turn": True}}
        return [row for _, row in generate(f"envs.{name}", seed=seed, **sizes)]

    assert rows(0) == rows(0) != rows(1)
    for row, finding in Auditor(scorer, mutants=5).audit_all(rows(0)):
        assert (row.env, finding.problems) == (f"envs.{name}", ())
        assert finding.killed > 0


def test_every_gsm8k_solution_passes(shared_data):
    rows = list(Gsm8kImporter().rows(shared_data / "gsm8k", Settings(), print))
    assert (rows[0].id, rows[0].task, len(rows) >= 300) == ("gsm8k-test-0", {"answer": "18"}, True)
    for row in rows:
        assert "<<" not in row.solution
        assert grade(read_gold(row.task["answer"]), row.solution).status == "pass"


@pytest.mark.parametrize(
    ("importer", "fields", "message"),
    [
        (Gsm8kImporter, {"question": "?", "answer": "18"}, ":1: answer: it does not end"),
        (Gsm8kImporter, {"answer": "#### 18"}, ":1: question"),
        (HumanEvalImporter, {"task_id": "a", "prompt": "x", "test": "x"}, ":1: entry_point"),
        (
            HumanEvalImporter,
            {"task_id": "a", "prompt": "def f(x):", "entry_point": "f", "test": "assert"},
            ":1: test: not Python",
        ),
    ],
)
def test_a_bad_row_is_named(tmp_path, importer, fields, message):
    (file := tmp_path / "rows.jsonl").write_text(json.dumps(fields) + "\n")
    with pytest.raises(InputError, match=message):
        list(importer().rows(file, Settings(), print))


@pytest.mark.parametrize(("final", "answer"), [("1,200", "1200"), ("1,2", "1,2"), ("(3, 4)",) * 2])
def test_only_the_last_mark_is_the_answer_and_lists_keep_their_commas(tmp_path, final, answer):
    fields = {"question": "?", "answer": f"#### Step 1\nAdd.\n#### {final}"}
    (file := tmp_path / "rows.jsonl").write_text(json.dumps(fields) + "\n")
    (row,) = Gsm8kImporter().rows(file, Settings(), print)
    assert row.task == {"answer": answer}
    assert row.solution.startswith("#### Step 1\n")
    assert grade(read_gold(answer), row.solution).status == "pass"
