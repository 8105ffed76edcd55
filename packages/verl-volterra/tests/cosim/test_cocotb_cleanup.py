import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

COMMAND = Path(sys.executable).with_name("magnon-verl")


def start(rows, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return subprocess.Popen(
        [COMMAND, "score", tmp_path / "rows.jsonl", "--workers", "1", "--no-cache"],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        start_new_session=True,
        # A test run in the background would pass on its own deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def left_behind(tmp_path):
    """Files in the scratch folder, and processes that were told to use it."""
    scratch = tmp_path / "scratch"
    processes = [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get("TMPDIR", "").startswith(str(scratch))
    ]
    return [*scratch.iterdir(), *processes]


def test_a_finished_run_leaves_nothing(cases, tmp_path):
    with start([cases["correct"], cases["zero_delay_loop"]], tmp_path) as process:
        assert len(process.communicate()[0].splitlines()) == 2
    assert not left_behind(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_run_ended_in_mid_simulation_leaves_nothing(cases, tmp_path, number):
    row = cases["zero_delay_loop"]
    task = row["task"] | {"stall_s": 100, "behavioural": True}
    with start([row | {"task": task}], tmp_path) as process:

        def simulating():
            designs = (tmp_path / "scratch").glob("**/job/design.sv")
            try:
                return any("forever" in design.read_text() for design in designs)
            except FileNotFoundError:
                return False

        wait_until(simulating)
        assert any(isinstance(each, psutil.Process) for each in left_behind(tmp_path))
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        assert process.wait() != 0
    if number == signal.SIGINT:
        assert not left_behind(tmp_path)
    wait_until(lambda: not left_behind(tmp_path))
