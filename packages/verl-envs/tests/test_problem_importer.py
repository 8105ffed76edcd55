import base64
import json
import pickle
import zlib

import pytest

from magnon_verl.core import InputError
from magnon_verl.envs.coding.importer import ProblemImporter, ProblemOptions

HALVE = "print(int(input()) / 2)"


def packed(value):
    return base64.b64encode(zlib.compress(pickle.dumps(value))).decode()


@pytest.fixture
def imported(tmp_path):
    def read(*problems, note=print, **options):
        (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, problems)))
        return list(ProblemImporter().rows(file, ProblemOptions(**options), note))

    return read


@pytest.mark.parametrize(
    "problem",
    [
        {
            "question": "Halve it.",
            "input_output": json.dumps({"inputs": ["3\n", ["8"]], "outputs": ["1.500", ["4"]]}),
            "solutions": json.dumps([HALVE]),
        },
        {
            "description": "Halve it.",
            "difficulty": 7,
            "public_tests": {"input": ["3\n"], "output": ["1.500"]},
            "private_tests": {"input": [], "output": []},
            "generated_tests": {"input": ["8"], "output": ["4"]},
            "solutions": {"language": [2, 3], "solution": ["int main() {}", HALVE]},
        },
    ],
    ids=["taco", "code_contests"],
)
def test_a_program_is_tested_on_every_case_with_a_tolerance(scorer, imported, problem):
    (row,) = imported(problem)
    assert scorer.score(row.answered(row.solution)).status == "pass"
    assert scorer.score(row.answered("print(1.5)")).status == "fail"
    assert len(imported(problem, max_tests=1)[0].task["tests"]) == 1


def test_packed_tests_of_a_method_are_read_without_unpickling(scorer, imported):
    problem = {
        "question_id": 17,
        "question_content": "Join them.",
        "starter_code": "class Solution:\n    def join(self, words: List[str], gap: str) -> str:",
        "public_test_cases": json.dumps([{"input": '["a"]\n"-"', "output": '"a"'}]),
        "private_test_cases": packed(json.dumps([{"input": '["a", "b"]\n"+"', "output": '"a+b"'}])),
        "metadata": '{"func_name": "join"}',
    }
    (row,) = imported(problem)
    for body, status in (("gap.join(words)", "pass"), ("words[0]", "fail")):
        answer = f"{problem['starter_code']}\n        return {body}"
        assert scorer.score(row.answered(answer)).status == status
    with pytest.raises(InputError, match="private_test_cases"):
        imported(problem | {"private_test_cases": packed(print)})


def test_what_is_left_out_is_counted_and_a_broken_row_is_named(imported):
    notes = []
    calls = {"inputs": [[1]], "outputs": [[1]], "fn_name": "f"}
    rows = [{"question": "?", "input_output": ""}, {"question": "?", "input_output": calls}]
    assert imported(*rows, note=notes.append) == []
    assert [note.split(":")[0] for note in notes] == ["Left out 1 problems"] * 2
    with pytest.raises(InputError, match=":1: its tests"):
        imported({"question": "?", "input_output": {"inputs": ["1"], "outputs": []}})
