"""Cells that spreadsheets, pandas and pasting have changed, and cells that hold no text."""

import base64
import csv
import json
import os
import pickle

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import InputError
from magnon_verl.core.api import score
from magnon_verl.core.data.table_importer import Table, TableOptions
from magnon_verl.core.machinery.readers import read_records, read_samples, read_tasks


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "file").write_text(text, "utf-8")
        return [record.fields for record in read_records(tmp_path / "file")]

    return run


def imported(file, **mapping):
    return list(Table().rows(file, TableOptions(reward="probe.obey", **mapping), print))


@pytest.mark.parametrize(
    ("delimiter", "cell", "meant", "cause"),
    [
        (",", "1813.0", "1813", "without its `.0`"),
        ("\t", "-7.0", "-7", "without its `.0`"),
        (";", "1,5", "1.5", "decimal comma"),
        (";", "-0,125", "-0.125", "decimal comma"),
        (";", "1,5E-05", "1.5E-05", "decimal comma"),
        (";", "1.234,56", "1234.56", "decimal comma"),
        (";", "12,5 %", "12.5 %", "decimal comma"),
        (";", "\u22121,50\u00a0€", "\u22121.50 €", "decimal comma"),
        (";", " 1,5 ", " 1.5 ", "decimal comma"),
        (";", "1.234", "1.234", "not as thousands"),
        ("\t", "1,5", "1,5", "if it is a decimal comma"),
        (",", "New\u00a0York\u00a0", "New York", "no-break"),
        (",", "1\u202f813", "1813", "no-break"),
        (";", "1\u00a0234,5", "1234.5", "decimal comma"),
    ],
)
def test_a_changed_cell_is_read_as_meant_with_one_warning(
    read, caplog, delimiter, cell, meant, cause
):
    rows = read(f"id{delimiter}answer\n" + f"a{delimiter}{cell}\n" * 3)
    assert [row["answer"] for row in rows] == [meant] * 3
    (warning,) = [message for message in caplog.messages if cause in message]
    assert "file:2: answer: " in warning


@pytest.mark.parametrize("cell", ["3.10", "007.0", "2.00", "v1.0", "1,2,3", "1, 2", "x = 1.0", "é"])
def test_other_cells_stay_as_they_are(read, caplog, cell):
    assert read(f"id;answer\na;{cell}\n") == [{"id": "a", "answer": cell}]
    assert not caplog.messages


def test_pasted_code_keeps_its_indentation_and_a_header_its_name(read):
    rows = read('task\u00a0id,code\u00a0\na,"\u00a0\u00a0if x:\n\u00a0\u00a0\u00a0y"\n')
    assert rows == [{"task id": "a", "code": "  if x:\n   y"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;answer\na;1,234\n", r"file:2: answer: '1,234' is 1.234 if .* else 1234"),
        ('id\tq\tn\na\t"Go\t1\nb\tStop\t2\nc\tWait"\t3\n', r"file:2: a quotation mark .* 3 lines"),
        ('id\tq\na\t"Go\n\nb\t5 ft 2"\n', r"file:2: a quotation mark"),
        ('id\tq\na\t"Go\nb\t\nc\t5 ft 2"\n', r"file:2: a quotation mark"),
        ('id\tq\na\t"Go\n\tStop\nc\t5 ft 2"\n', r"file:2: a quotation mark"),
        ('id\tq\tn\na\t"Go\t\nb\tStop\nc\tWait"\t3\n', r"file:2: a quotation mark"),
        ('id\tq\na\t"Go," she said\n', r"file:2: not valid CSV .* quotation mark"),
        ('id\tq\na\t"Go\nb\tStop\n', r"file:2: not valid CSV .* quotation mark"),
        ('{"id":\u00a0"a"}\n', r"file:1: not valid JSON \(a no-break space.*column 7"),
    ],
)
def test_a_file_with_two_readings_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("delimiter", ",;|")
def test_rows_that_quotation_marks_may_have_joined_get_one_warning(read, caplog, delimiter):
    rows = read(("id,q\n" + 'a,"Go\nb,5 ft 2"\n' * 2 + 'c,"Go,\nstop"\n').replace(",", delimiter))
    assert [row["id"] for row in rows] == ["a", "a", "c"]
    (warning,) = caplog.messages
    assert "file:2: a quotation mark" in warning


def test_indented_code_in_a_middle_column_is_one_cell(read):
    assert read('id\tcode\tn\na\t"\tx\n\ty\n\tz"\t1\n')[0]["code"] == "\tx\n\ty\n\tz"


def test_a_comma_in_a_columns_name_is_not_taken_for_the_delimiter(read):
    assert read("item;price, net\ntea;1,5\n") == [{"item": "tea", "price, net": "1.5"}]


LINES = st.lists(st.from_regex(r'\t{0,2}[a-z",; ]{1,6}', fullmatch=True), min_size=1, max_size=4)


@given(st.lists(LINES.map("\n".join), min_size=1, max_size=3))
def test_indented_code_in_a_quoted_tsv_comes_back_whole(tmp_path_factory, cells):
    file = tmp_path_factory.getbasetemp() / "code.tsv"
    with file.open("w", newline="") as text:
        csv.writer(text, delimiter="\t").writerows([("id", "code"), *(("a", c) for c in cells)])
    assert [record.fields["code"] for record in read_records(file)] == cells


@pytest.mark.parametrize("form", ["csv", "parquet", "json", "jsonl"])
def test_integers_that_pandas_made_floats_are_integers_again(probe, tmp_path, form):
    table = pandas.DataFrame({"id": [1.0, 2.0], "prompt": "When?", "prepare": [1813, None]})
    if form == "jsonl":
        table.to_json(tmp_path / "file", orient="records", lines=True)
    else:
        getattr(table, f"to_{form}")(tmp_path / "file")
    rows = imported(tmp_path / "file")
    assert [(row.id, row.task) for row in rows] == [("1", {"prepare": "1813"}), ("2", {})]


def test_an_id_that_loses_its_point_zero_still_joins_a_task_and_its_answer(jsonl, tmp_path):
    table, ids = tmp_path / "table.csv", ("1.0", "1.1")
    table.write_text("id,reward\n1.0,format\n1.1,format\n")
    answers = jsonl([{"task_id": id, "response": "x"} for id in ids], "answers.jsonl")
    assert [sample.id for _, sample in read_samples(answers, table)] == ["1", "1.1"]
    table.write_text("task_id,response\n1.0,x\n1.1,x\n")
    tasks = jsonl([{"id": id, "reward": "format"} for id in ids])
    assert tuple(sample.id for _, sample in read_samples(table, tasks)) == ids


def test_a_null_response_is_an_empty_answer_and_the_rest_are_scored(probe, cli, jsonl):
    row = {"reward": "probe.two_numbers", "task": {"total": 3}}
    rows = [row | {"id": str(n), "response": text} for n, text in enumerate([None, "1 2", None])]
    done = cli("score", jsonl(rows))
    reasons = [json.loads(line)["reason"] for line in done.stdout.splitlines()]
    assert (done.returncode, reasons) == (0, ["no_answer", "ok", "no_answer"])
    assert done.stderr.count("rows.jsonl:1: a null response") == done.stderr.count("WARNING") == 1
    assert [verdict.reason for verdict in score(rows)] == reasons
    answers = jsonl([{"task_id": "0", "response": None}], "answers.jsonl")
    assert [sample.response for _, sample in read_samples(answers, jsonl(rows))] == [""]


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("source", ["codev", "probe.obey"])
@pytest.mark.parametrize("form", [bytes, repr, lambda data: base64.b64encode(data).decode()])
def test_a_pickle_is_refused_unloaded_with_what_to_use_instead(probe, tmp_path, source, form):
    truth = form(pickle.dumps(MakesFolder(tmp_path / "loaded")))
    row = {"data_source": source, "prompt": "Go.", "reward_model": {"ground_truth": truth}}
    file = tmp_path / "file"
    pandas.DataFrame([row]).to_parquet(file)
    message = r"row 1: reward_model.ground_truth holds a Python pickle.*data import FORMAT.*table"
    with pytest.raises(InputError, match=message):
        list(read_tasks(file))
    for column in ("reward_model.ground_truth", "reward_model", "Is {reward_model.ground_truth}"):
        with pytest.raises(InputError, match=message):
            imported(file, **{"task.prepare": column})
    assert not (tmp_path / "loaded").exists()
    assert [row.prompt for row in imported(file)] == ["Go."]


def test_a_column_of_bytes_is_text_or_is_refused(probe, tmp_path):
    pandas.DataFrame({"prompt": ["é".encode()], "raw": [b"\xff"]}).to_parquet(tmp_path / "file")
    assert [row.prompt for row in imported(tmp_path / "file")] == ["é"]
    with pytest.raises(InputError, match="row 1: raw holds binary data"):
        imported(tmp_path / "file", prompt="raw")
