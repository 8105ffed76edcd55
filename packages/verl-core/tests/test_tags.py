import json

import pytest

from magnon_verl.core import TaskRow
from magnon_verl.core.files import read_tasks


def test_a_row_without_tags_is_written_as_before():
    assert "tags" not in TaskRow(id="a", reward="format").to_json()


def test_tags_keep_their_types():
    tags = {"kind": "fill", "level": 2, "share": 0.5, "code": "007"}
    row = TaskRow(id="a", reward="format", tags=tags)
    assert json.dumps(TaskRow.model_validate_json(row.to_json()).tags) == json.dumps(tags)


@pytest.mark.parametrize(
    ("stored", "tags", "other"),
    [
        (["a", "b"], {}, ["a", "b"]),
        ({"kind": "x", "of": [1]}, {"kind": "x"}, {"of": [1]}),
        ({"hard": True}, {"hard": "true"}, {"hard": True}),
    ],
)
def test_whatever_a_stored_row_has_under_tags_is_kept(stored, tags, other):
    row = TaskRow.model_validate({"id": "a", "reward": "format", "tags": stored})
    written = TaskRow.model_validate_json(row.to_json())
    assert (written.tags, written.other_tags) == (tags, other)


def test_a_table_gives_tags_in_columns(tmp_path):
    (file := tmp_path / "tasks.csv").write_text("id,reward,tags.kind\na,format,fill\n")
    assert [row.tags for _, row in read_tasks(file)] == [{"kind": "fill"}]
