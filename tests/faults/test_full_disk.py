"""Full disks are real here: each is a small tmpfs in a mount namespace."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(sys.executable).with_name("magnon-verl")


@pytest.fixture
def on_small_disk(tmp_path):
    """Runs a shell script, for which the folder `disk` holds only so much."""
    (tmp_path / "disk").mkdir()

    def run(size, script, *arguments):
        mount = f"mount -t tmpfs -o size={size} none disk"
        return subprocess.run(
            ["unshare", "-Urm", "sh", "-c", f"{mount} && {script}", *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
            capture_output=True,
            text=True,
        )

    return run


def test_a_full_temporary_folder_fails_no_right_answer(on_small_disk):
    script = 'TMPDIR="$PWD/disk" "$0" -m faults.on_a_small_disk'
    done = on_small_disk("100m", script, sys.executable)
    assert done.returncode == 0, done.stderr
    verdicts = [json.loads(line) for line in done.stdout.splitlines()]
    allowed = {"before": ["pass"], "full": ["pass", "error"], "after": ["pass"], "filler": ["fail"]}
    assert [v for v in verdicts if v["status"] not in allowed[v["case"]]] == []
    errors = [verdict for verdict in verdicts if verdict["status"] == "error"]
    assert {verdict["reason"] for verdict in errors} == {"disk_full"}
    assert {verdict["id"] for verdict in errors} >= {"volterra.cocotb", "volterra.testbench"}


def assert_one_line(done, naming):
    *before, last = done.stderr.splitlines()
    assert "Traceback" not in done.stderr
    assert not any(line.startswith(("error", "Exception")) for line in before)
    assert last.startswith("error: Cannot write")
    assert naming in last
    assert "No space left" in last


def test_verdicts_on_a_full_disk_end_on_a_whole_line(on_small_disk, tmp_path):
    rows = ({"id": str(n), "reward": "format", "response": "```\nx\n```"} for n in range(300))
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    done = on_small_disk(
        "8k", '"$0" score rows.jsonl >disk/out; s=$?; cat disk/out; exit $s', PROGRAM
    )
    assert done.returncode == 1
    assert_one_line(done, "the output")
    ids = [json.loads(line)["id"] for line in done.stdout.splitlines()]
    assert ids == [str(n) for n in range(len(ids))] != []


def test_a_task_file_on_a_full_disk_is_whole_or_absent(on_small_disk):
    script = '"$0" data generate envs.math "$@" -o disk; s=$?; ls -A disk; exit $s'
    done = on_small_disk("8k", script, PROGRAM, "--train-size=300", "--test-size=1")
    assert (done.returncode, done.stdout) == (1, "")
    assert_one_line(done, "disk/train.jsonl")


APPENDER = """
from pathlib import Path
from magnon_verl.core import InfrastructureError
from magnon_verl.core.runs import RunWriter, Summary
run = RunWriter(Path("disk/run"))
run.summarise(Summary(status="running"))
try:
    for step in range(1, 999):
        run.add_step(step, {f"metric {n}": n for n in range(99)}, [])
except InfrastructureError as error:
    print(error)
print(run.summary().steps, len(list(run.metrics())), run.metrics_file.read_text()[-2:] == "}\\n")
"""


def test_a_run_directory_on_a_full_disk_stays_readable(on_small_disk):
    done = on_small_disk("32k", '"$0" -c "$1"', sys.executable, APPENDER)
    message, counts = done.stdout.splitlines()
    assert message.startswith("Cannot write")
    assert "disk/run/" in message
    steps, lines, whole = counts.split()
    assert 0 < int(steps) <= int(lines) <= int(steps) + 1
    assert whole == "True"
