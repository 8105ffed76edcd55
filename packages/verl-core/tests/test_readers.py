import csv
import gzip
import io
import json
import tracemalloc

import pyarrow
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from magnon_verl.core import InputError, Sample
from magnon_verl.core.machinery.readers import read_records, read_samples, read_tasks, read_text
from magnon_verl.core.machinery.readers.documents import DocumentError, load_document
from magnon_verl.core.machinery.readers.hub import is_dataset_id

ROWS = [
    {"id": "é", "reward": "a", "task": {"n": 1}, "prompt": 'x;"y",\nz', "response": "[1]"},
    {"id": "2", "reward": "b", "task": {"m": [2]}, "prompt": "\u2028{", "response": ""},
]
GOOD = json.dumps(ROWS[0])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.text('ab \n"é:#'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc"), inner, max_size=3),
    max_leaves=8,
)


def as_csv(rows, delimiter=",", header=str, cell=json.dumps):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(map(header, rows[0]))
    writer.writerows([v if isinstance(v, str) else cell(v) for v in row.values()] for row in rows)
    return text.getvalue()


def as_parquet(rows):
    content = io.BytesIO()
    parquet.write_table(pyarrow.Table.from_pylist(rows), content)
    return content.getvalue()


LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
TEXTS = {
    "jsonl": "\n".join(LINES),
    "crlf and blank lines": "\r\n" + "\r\n \r\n".join(LINES) + "\r\n\r\n",
    "cr": "\r".join(LINES),
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped": json.dumps({"samples": ROWS}),
    "csv": as_csv(ROWS),
    "semicolons and capitals": as_csv(ROWS, ";", lambda name: f" {name.upper()}") + ";;;;\r\n",
    "tabs": as_csv(ROWS, "\t"),
    "separator hint": "sep=;\r\n" + as_csv(ROWS, ";"),
    "pandas": as_csv(ROWS, cell=repr),
}


def samples_in(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    return [sample for _, sample in read_samples(tmp_path / "file")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("form", TEXTS)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, form, encoding):
    mark = "\ufeff" if "16" in encoding else ""
    content = (mark + TEXTS[form]).encode(encoding)
    expected = [Sample(**row) for row in ROWS]
    assert samples_in(tmp_path, content) == expected
    assert samples_in(tmp_path, gzip.compress(content)) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
@pytest.mark.parametrize("text", ['{"id": "é"}\n', "id,reward\né,a\n"])
@pytest.mark.parametrize("read", [read_text, lambda file: list(read_records(file))])
def test_any_other_encoding_is_refused_with_the_file_and_the_fix(tmp_path, read, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    with pytest.raises(InputError, match=r"file:\d: not valid UTF-8.*save it as UTF-8"):
        read(tmp_path / "file")


def test_utf_16_that_is_cut_short_names_the_file(tmp_path):
    (tmp_path / "file").write_bytes("module".encode("utf-16")[:-1])
    with pytest.raises(InputError, match="file: not valid UTF-8"):
        read_text(tmp_path / "file")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_rows_do_not_gain_each_others_keys(tmp_path, pack):
    assert samples_in(tmp_path, pack(as_parquet(ROWS))) == [Sample(**row) for row in ROWS]


@given(st.lists(st.fixed_dictionaries({"a": VALUES, "b": VALUES})), st.sampled_from([None, 1]))
def test_json_rows_come_back_as_they_were_written(tmp_path_factory, rows, indent):
    file = tmp_path_factory.getbasetemp() / "round-trip.json"
    for text in (json.dumps(rows, indent=indent), "\n".join(map(json.dumps, rows))):
        file.write_text(text)
        assert [record.fields for record in read_records(file)] == rows


def test_rows_longer_than_the_read_buffer_are_whole(tmp_path):
    rows = [{**ROWS[0], "response": "é" * size} for size in (70_000, 3, 300_000)]
    for text in (json.dumps(rows), "\n".join(map(json.dumps, rows)), as_csv(rows)):
        assert samples_in(tmp_path, text.encode()) == [Sample(**row) for row in rows]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f'{GOOD}\n\n{{"id": "x", "reward": "a"}}\n', r"file:3: response: Field required"),
        (f'{GOOD}\n{{"id": "x", "reward": \n{GOOD}\n', r"file:2: not valid JSON"),
        (f'{GOOD}\n{{"id": "x', r"file:2: not valid JSON"),
        (f"{GOOD}\n7\n", r"file:2: a row must be a JSON object"),
        (f"[{GOOD},\n{GOOD}", r"file:2: .*cut short"),
        (f'{GOOD}\n{{"id": 1, "id": 2}}', r"file:2: The key 'id' appears twice"),
        ('{"a": ' + "[" * 200 + "]" * 200 + "}", r"file:1: .*nested"),
        ('{"a": ' + "[" * 10**6, r"file:1: .*nested"),
        ('{"a": ' + "1" * 9999 + "}", r"file:1: "),
        (GOOD.encode() + b'\n{"id": "\xff"}', r"file:2: not valid UTF-8"),
        ('id,reward,response\na,b,"c\nd"\na,b,c,d\n', r"file:4: 4 cells"),
        ('id,reward,response\na,b,"c\n', r"file:2: not valid CSV"),
        ("id,reward,ID\n", r"file:1: the column 'id' appears twice"),
        ("id,reward,task,response\na,b,{oops,c\n", r"file:2: task: "),
        ('{"id": "a", "task_id": "b", "response": ""}', r"--tasks"),
        (gzip.compress(GOOD.encode())[:-9], r"file: the gzip data is damaged"),
        (as_parquet(ROWS)[:-9], r"file: not a readable Parquet file"),
    ],
    ids=lambda value: ascii(value[-25:]),
)
def test_a_bad_row_is_reported_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        samples_in(tmp_path, content if isinstance(content, bytes) else content.encode())


def test_an_endless_row_is_refused(tmp_path):
    with pytest.raises(InputError, match="over the limit"):
        samples_in(tmp_path, gzip.compress(b'{"a": "' + b"x" * 2**28, 1))


@pytest.mark.parametrize("write", [json.dumps, as_csv, lambda r: "\n".join(map(json.dumps, r))])
def test_ten_times_the_rows_take_the_same_memory(tmp_path, write):
    def peak(count):
        (tmp_path / "file").write_text(write([{**ROWS[0], "response": "x" * 999}] * count))
        tracemalloc.start()
        assert sum(1 for _ in read_samples(tmp_path / "file")) == count
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(300) * 1.5 > peak(3000)


def test_a_repeated_task_id_names_both_lines(jsonl):
    with pytest.raises(InputError, match=r"jsonl:2: id: 'é' is already used at .*jsonl:1"):
        list(read_tasks(jsonl([ROWS[0], ROWS[0]])))


def test_a_verl_file_is_read_as_tasks(probe, tmp_path):
    def row(source, truth):
        prompt = [{"role": "user", "content": "Add."}]
        return {"data_source": source, "prompt": prompt, "reward_model": {"ground_truth": truth}}

    file = tmp_path / "verl.parquet"
    file.write_bytes(as_parquet([row("probe.two_numbers", t) for t in ("7", '{"total": 8}')]))
    assert [(r.reward, r.task, r.messages[0].content) for _, r in read_tasks(file)] == [
        ("probe.two_numbers", {"total": "7"}, "Add."),
        ("probe.two_numbers", {"total": 8}, "Add."),
    ]
    file.write_bytes(as_parquet([row("someone/else", "7")]))
    with pytest.raises(InputError, match=r"row 1: data_source: .*data import table"):
        list(read_tasks(file))


def test_a_mistyped_path_is_not_taken_for_a_hub_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    assert all(map(is_dataset_id, ["team/set", "team/set:main:test", "hf://data/set"]))
    assert not any(map(is_dataset_id, ["data/set", "dta/train.jsonl", "/team/set", "./set", "set"]))


@given(VALUES)
def test_a_document_reads_the_same_as_json_and_as_yaml(value):
    assert load_document(json.dumps(value)) == value
    assert load_document(yaml.safe_dump(value)) == value


def test_yaml_scalars_mean_what_people_expect():
    text = "base: &b {on: no, rate: 1e-6}\nown: {<<: *b, at: 1:30, zip: 007, day: 2020-01-01}"
    assert load_document(text)["own"] == {
        "on": "no",
        "rate": 1e-6,
        "at": "1:30",
        "zip": "007",
        "day": "2020-01-01",
    }


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25)),
            "too_large",
        ),
        ("a: &a " + "x" * 99_999 + "\nb: [" + "*a, " * 999 + "]", "too_large"),
        ("x" * 2**21, "too_large"),
        ("[" * 99_999, "too_deep"),
        ("- " * 99_999 + "x", "too_deep"),
        ("&a [*a]", "syntax_error"),
        ("!!python/object/apply:os.getcwd []", "syntax_error"),
        ("a: 1\na: 2", "syntax_error"),
        ("[1e999]", "syntax_error"),
        ("a: \0", "syntax_error"),
    ],
    ids=lambda value: ascii(value[:15]),
)
def test_hostile_documents_are_refused(text, reason):
    with pytest.raises(DocumentError) as refusal:
        load_document(text)
    assert refusal.value.reason == reason
