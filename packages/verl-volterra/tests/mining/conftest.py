import json
from pathlib import Path

import pytest

from magnon_verl.volterra.mining import miner


@pytest.fixture(scope="session")
def example():
    return Path(__file__).resolve().parents[4] / "examples" / "rtl"


@pytest.fixture(autouse=True)
def nothing_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(miner, "cache_folder", lambda: tmp_path / "cache")


@pytest.fixture
def checkout(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "repo" / name).write_bytes(
                text if isinstance(text, bytes) else text.encode()
            )
        return tmp_path / "repo"

    return write


@pytest.fixture
def imported(cli, tmp_path):
    """The rows of `data import`, and what it said. They are in `tasks.jsonl`."""

    def run(path, *options, importer="rtl"):
        output = tmp_path / "tasks.jsonl"
        outcome = cli("data", "import", importer, path, "-o", output, *options)
        lines = output.read_text().splitlines() if outcome.status == 0 else []
        return [json.loads(line) for line in lines], outcome.err

    return run
