"""Tables as pandas, NumPy and VeRL save them."""

import bz2
import json
import random
import tracemalloc
from decimal import Decimal

import numpy
import pandas
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import InputError, Sample, Task
from magnon_verl.core.data.table_importer import Table, TableOptions
from magnon_verl.core.machinery.readers import read_samples, read_tasks
from magnon_verl.core.machinery.readers.cells import structured, without_nulls
from magnon_verl.core.machinery.readers.task_cells import fitted
from magnon_verl.core.machinery.readers.verl_rows import write_verl_parquet

CHAT = [{"role": "system", "content": "Be 'brief'."}, {"role": "user", "content": "Go,\non."}]
ROWS = [
    {"id": "a", "reward": "probe.obey", "task": {"prepare": "[1, 2]"}, "response": "x"},
    {"id": "b", "reward": "probe.obey", "task": {"log": "/log"}, "response": "y"},
]
ROWS = [row | {"prompt": CHAT} for row in ROWS]
FLAT = pandas.json_normalize(ROWS)


def through_parquet(file):
    pandas.DataFrame(ROWS).to_parquet(file)
    return pandas.read_parquet(file)


WRITERS = {
    **{
        f"json by {orient}": lambda file, orient=orient: through_parquet(file).to_json(
            file, orient=orient
        )
        for orient in ("columns", "index", "split", "table", "records")
    },
    "csv of arrays": lambda file: through_parquet(file).to_csv(file),
    "flat csv": lambda file: FLAT.rename(columns=str.title).to_csv(file),
    "flat json": lambda file: FLAT.to_json(file, orient="records", lines=True),
    "flat parquet": FLAT.to_parquet,
}


@pytest.mark.parametrize("form", WRITERS)
def test_whatever_pandas_writes_gives_the_same_samples(probe, tmp_path, form):
    WRITERS[form](tmp_path / "file")
    found = [sample for _, sample in read_samples(tmp_path / "file")]
    assert [(s.id, without_nulls(s.task), s.prompt, s.response) for s in found] == [
        (row["id"], row["task"], Sample(**row).prompt, row["response"]) for row in ROWS
    ]


@given(
    st.lists(st.text("a '\"\\\n,]é"), max_size=30), st.lists(st.integers(-999, 999), max_size=30)
)
def test_a_printed_array_keeps_its_items(texts, numbers):
    for items, array in ((texts, numpy.array(texts, object)), (numbers, numpy.array(numbers))):
        assert structured(str(array)) == items
        assert structured(str({"k": array, "n": None})) == {"k": items, "n": None}


def test_an_array_that_numpy_shortened_is_not_taken_for_a_list():
    assert structured(printed := str(numpy.arange(2000))) == printed


def test_a_cell_is_read_as_the_task_needs_it():
    class Mixed(Task):
        text: str = ""
        sizes: dict[str, int] | None = None
        maybe: tuple[int | None, ...] = ()

    nested = {"sizes": {"a": 1, "b": None}, "maybe": [None]}
    assert fitted([Mixed], nested, {}) == {"sizes": {"a": 1}, "maybe": [None]}
    for cell, text in [("[1, 2]", "[1, 2]"), (7, "7"), (Decimal("1.50"), "1.50")]:
        assert fitted([Mixed], {}, {"Text": cell, "maybe": "[1]"}) == {"text": text, "maybe": [1]}
    assert fitted([Mixed], {}, {"sizes": "oops"}) == {"sizes": "oops"}


def test_each_of_verls_generated_responses_is_a_sample(probe, tmp_path):
    row = {"data_source": "probe.two_numbers", "reward_model": {"ground_truth": 3}}
    pandas.DataFrame([row | {"responses": ["1 2", "2 2"]}]).to_parquet(tmp_path / "file")
    assert [(s.id, s.response) for _, s in read_samples(tmp_path / "file")] == [
        ("probe.two_numbers-0/0", "1 2"),
        ("probe.two_numbers-0/1", "2 2"),
    ]


def test_ten_times_the_parquet_rows_take_the_same_memory(tmp_path):
    def peak(count):
        texts = [random.Random(n).randbytes(2000).hex() for n in range(count)]
        table = pandas.DataFrame({"id": "a", "reward": "format", "response": texts})
        table.to_parquet(tmp_path / "file")
        before = pyarrow.total_allocated_bytes()
        tracemalloc.start()
        most = max(
            pyarrow.total_allocated_bytes() - before + tracemalloc.get_traced_memory()[0]
            for _ in read_samples(tmp_path / "file")
        )
        tracemalloc.stop()
        return most

    assert peak(1000) * 2 > peak(10_000)


def test_exported_files_that_share_ids_can_be_read_back(jsonl, tmp_path):
    write_verl_parquet([*read_tasks(jsonl(ROWS))] * 2, tmp_path / "file")
    assert [row.id for _, row in read_tasks(tmp_path / "file")] == ["a", "b", "a~2", "b~2"]
    pandas.read_parquet(tmp_path / "file").assign(response="new").to_parquet(tmp_path / "file")
    assert {sample.response for _, sample in read_samples(tmp_path / "file")} == {"new"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([ROWS[0], {"id": "x"}]).encode(), "file:1, row 2: response"),
        (json.dumps({"samples": [ROWS[0], {"id": "x"}]}).encode(), "file:1, row 2: response"),
        (bz2.compress(b"id,reward"), "bzip2"),
        (b"PK\x03\x04\x14\0", "workbook"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"My tasks\nid,reward\n", "title"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(read_samples(tmp_path / "file"))


@pytest.fixture
def imported(probe, tmp_path):
    def run(text, mapping):
        (tmp_path / "file").write_text(text)
        rows = Table().rows(
            tmp_path / "file", TableOptions(reward="probe.two_numbers", **mapping), print
        )
        return [(row.prompt, row.task) for row in rows]

    return run


def test_columns_may_be_padded_or_named_by_numbers(imported):
    assert imported('total, prompt\n3, "a, b"\n', {}) == [("a, b", {"total": 3})]
    assert imported("task.total,prompt\n3, a\n", {}) == [(" a", {"total": 3})]
    assert imported("0,1\nq,5\n", {"prompt": 0, "task.total": 1}) == [("q", {"total": 5})]


@pytest.mark.parametrize(
    ("text", "mapping", "message"),
    [
        ("q,total\n,3\n", {"prompt": "Solve {q}"}, "file:2: prompt: Solve {q} is empty"),
        ("prompt,sum\na,\n", {"task.total": "sum"}, "file:2: task.total: sum is empty"),
        ("prompt,sum\na,3\n", {}, "prompt, sum. Give task.total=COLUMN"),
        ("id,prompt,total\n1,a,3\n1,b,4\n", {}, "file:3: id: '1' is already used at .*file:2"),
    ],
)
def test_a_row_that_cannot_be_imported_is_named(imported, text, mapping, message):
    with pytest.raises(InputError, match=message):
        imported(text, mapping)
