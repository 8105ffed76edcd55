import hashlib
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest

from magnon_verl.core.protocol.run_hook import BaseModelInfo, DataFile, RunInfo
from magnon_verl.core.runs import RunWriter, SampleRecord
from magnon_verl.mouseion.constraints import check
from magnon_verl.mouseion.edges import edges_of
from magnon_verl.mouseion.reading import parse
from magnon_verl.mouseion.registry.layout import WIDTH, lay_out
from magnon_verl.mouseion.registry.store import Store


class Run:
    """Writes a real run directory, whose writer calls the installed hook."""

    def __init__(self, folder, base=None):
        self.writer, self.attempt, self.id = RunWriter(folder), 0, folder.name
        self.path = self.writer.path
        self.base = base or write(folder.parent / "base/model.safetensors", "base").parent
        self.data = write(self.writer.data_folder / "train.jsonl", "{}\n")

    def start(self):
        self.attempt += 1
        sha256 = hashlib.sha256(self.data.read_bytes()).hexdigest()
        info = RunInfo(
            run_id=self.id,
            attempt=self.attempt,
            started=datetime.now(UTC),
            directory=self.path,
            recipe_name="my recipe",
            recipe={"reward_router": "http://ada:hunter2@router.invalid", "seed": self.attempt},
            device="cpu",
            base_model=BaseModelInfo(name="acme/tiny", path=self.base, revision="abc123"),
            data=[DataFile(split="train", path=self.data, sha256=sha256, rows=1, source="a file")],
            packages={"verl": "0.9"},
            rewards={"volterra.cocotb": {"iverilog": "13.0"}},
            resumed_from=next(reversed(self.writer.checkpoints()), None),
        )
        self.writer.start(info, max_steps=9)

    def train(self, *steps):
        for step in steps:
            sample = SampleRecord(
                status="pass",
                score=1,
                reason="ok",
                reward=1,
                step=step,
                group="g",
                task_id="t",
                finish_reason="stop",
                response=f"attempt {self.attempt}",
            )
            self.writer.add_step(step, {}, [sample])
            if step % 2 == 0:
                write(self.checkpoint(step) / "actor/model.safetensors", f"{self.id} {step}")
                self.writer.add_checkpoint(step, keep=2)

    def checkpoint(self, step):
        return self.writer.checkpoints_folder / f"global_step_{step}"

    def fail_and_resume(self):
        self.start()
        self.train(1, 2, 3)
        self.writer.finish("failed")
        self.start()
        self.train(3, 4, 5, 6)
        model = write(self.path / "model/model.safetensors", f"{self.id} final").parent
        self.writer.finish("succeeded", model=model)
        return self


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def states(cli):
    return {line["id"]: line["state"] for line in cli("mouseion", "assets", "--json").lines}


EXPECTED = {
    "run/attempt-1/base-model": "present",
    "run/attempt-1/train-data": "present",
    "run/attempt-1/checkpoint-2": "deleted",
    "run/attempt-1/rewards-2": "present",
    "run/attempt-1/rewards-3": "set_aside",
    "run/attempt-2/checkpoint-4": "present",
    "run/attempt-2/rewards-4": "present",
    "run/attempt-2/checkpoint-6": "present",
    "run/attempt-2/rewards-6": "present",
    "run/attempt-2/model": "present",
}


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run").fail_and_resume()


def test_a_run_registers_itself(cli, run):
    assert states(cli) == EXPECTED
    assert Store().find("checkpoint-2").content.size == len("run 2")
    assert len(cli("mouseion", "assets", "--run", run.path).out.splitlines()) == len(EXPECTED)


@pytest.mark.parametrize("suffix", ["provn", "json", "xml", "ttl"])
def test_lineage_is_valid_and_whole_in_every_format(cli, run, tmp_path, suffix):
    file = tmp_path / f"lineage.{suffix}"
    assert cli("mouseion", "lineage", run.path, "-o", file).status == 0
    (report,) = cli("mouseion", "completeness", file).lines
    assert (report["valid"], report["gaps"]) == (True, [])
    text = file.read_text()
    assert all(fact in text for fact in ("iverilog 13.0", "verl 0.9", "abc123", "deleted"))
    assert "hunter2" not in text
    edges = {
        tuple(part.removeprefix("urn:magnon-verl:asset:run/") for part in edge)
        for edge in edges_of(check(parse(text)).records)
    }
    assert edges >= {
        ("derivation", "attempt-2/model", "attempt-2/checkpoint-6"),
        ("derivation", "attempt-2/checkpoint-4", "attempt-1/checkpoint-2"),
        ("derivation", "attempt-1/checkpoint-2", "attempt-1/base-model"),
        ("usage", "attempt-2", "attempt-1/checkpoint-2"),
        ("usage", "attempt-2", "attempt-1/train-data"),
    }


def test_the_drawing_shows_each_node_and_marks_the_deleted(cli, run):
    svg = ElementTree.fromstring(cli("mouseion", "lineage", "run", "--format", "svg").out)
    nodes = [[text.text for text in g.findall("{*}text")] for g in svg.findall("{*}g")]
    assert len(nodes) == len(Store().lineage(Store().find("run")).nodes)
    assert ["checkpoint 2", "deleted"] in nodes


def test_no_arrow_of_the_drawing_passes_behind_a_node(run):
    layout = lay_out(Store().lineage(Store().find("run")))
    rows = sorted({y for _, y in layout.centres.values()})
    assert any(len(route) > 2 for route in layout.routes)
    for route in layout.routes:
        assert [y for _, y in route] == [y for y in rows if route[0][1] <= y <= route[-1][1]]
        for x, y in route[1:-1]:
            assert all(abs(x - cx) > WIDTH / 2 for cx, cy in layout.centres.values() if cy == y)


def test_an_extension_of_no_format_is_refused(cli, run, tmp_path):
    picture = tmp_path / "lineage.png"
    assert cli("mouseion", "lineage", "run", "-o", picture).status == 2
    assert not picture.exists()


def test_verify_notices_every_kind_of_change(cli, run):
    def verify(name, *options):
        outcome = cli("mouseion", "verify", name, *options)
        return outcome.status, outcome.lines[-1]["status"], outcome.lines[-1]["files"]

    assert verify("run", "--lineage") == (0, "intact", [])
    assert verify("checkpoint-2") == (1, "deleted", [])
    write(run.checkpoint(6) / "actor/model.safetensors", "run 7")
    write(run.checkpoint(6) / "extra", "")
    assert cli("mouseion", "register", run.path).status == 0
    assert verify(run.checkpoint(6)) == (1, "changed", ["actor/model.safetensors", "extra"])
    assert (verify("run")[0], verify("run", "--lineage")[0]) == (0, 1)
    shutil.rmtree(run.checkpoint(4))
    assert verify("checkpoint-4") == (1, "missing", [])
    history = run.writer.rewards_file
    history.write_text(history.read_text().replace("attempt 2", "attempt 9"))
    assert (verify("rewards-2")[1], verify("rewards-4")[1]) == ("intact", "changed")


def test_a_name_must_mean_one_asset(cli, run, tmp_path):
    Run(tmp_path / "other").fail_and_resume()
    digest = Store().find("run/attempt-2/model").content.sha256
    assert Store().find(digest[:10]).id == "run/attempt-2/model"
    assert "any of 2 assets" in cli("mouseion", "verify", "checkpoint-6").err
    assert cli("mouseion", "lineage", "nothing").status == 2


def test_lineage_follows_a_base_model_into_the_run_that_made_it(cli, run, tmp_path):
    exported = shutil.copytree(run.path / "model", tmp_path / "exported")
    Run(tmp_path / "second", base=exported).fail_and_resume()
    assert "run/attempt-1/checkpoint-2" in Store().lineage(Store().find("second")).assets


def test_a_fault_spares_the_run_which_is_registered_afterwards(
    cli, tmp_path, registry_folder, caplog
):
    damaged = write(registry_folder / "registry.sqlite", "not a database" * 100)
    run = Run(tmp_path / "run").fail_and_resume()
    assert run.writer.summary().status == "succeeded"
    assert "magnon-verl mouseion register" in caplog.text
    assert str(damaged) in cli("mouseion", "assets").err
    damaged.unlink()
    moved = run.path.rename(tmp_path / "moved")
    assert cli("mouseion", "register", moved).status == 0
    assert states(cli) == EXPECTED
    assert cli("mouseion", "verify", moved, "--lineage").status == 0


def test_a_checkpoint_that_is_saved_again_is_another_asset(cli, tmp_path):
    run = Run(tmp_path / "run")
    run.start()
    run.train(1, 2, 3, 4)
    shutil.rmtree(run.checkpoint(4))
    run.start()
    run.train(3, 4)
    assert states(cli)["run/attempt-1/checkpoint-4"] == "deleted"
    assert cli("mouseion", "verify", run.checkpoint(4), "--lineage").status == 0
    assert '"killed"' in cli("mouseion", "lineage", "run").out


def test_reading_creates_nothing_and_a_newer_format_is_refused(cli, registry_folder, tmp_path):
    assert (cli("mouseion", "assets").status, registry_folder.exists()) == (0, False)
    run = Run(tmp_path / "run").fail_and_resume()
    with closing(sqlite3.connect(Store().file)) as db:
        db.execute("PRAGMA user_version = 2")
    outcome = cli("mouseion", "register", run.path)
    assert (outcome.status, "format 2" in outcome.err) == (2, True)


def test_concurrent_runs_all_get_in(cli, tmp_path, registry_folder):
    runs = [Run(tmp_path / f"run{i}").fail_and_resume() for i in range(4)]
    shutil.rmtree(registry_folder)
    script = """
import sys
from magnon_verl.mouseion.registry.runs import Store, register
print(flush=True)
input()
for _ in range(10):
    register(sys.argv[1], Store())
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, r.path], **pipes) for r in runs]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    assert [writer.returncode for writer in writers] == [0] * 4
    assert len(states(cli)) == 4 * len(EXPECTED)


def test_a_kill_in_the_middle_of_a_write_leaves_none_of_it(cli, run):
    # Enough is written first to spill out of SQLite's cache into the file.
    script = """
import os, signal
from magnon_verl.mouseion.registry.store import Graph, Node, Store
def edges():
    os.kill(os.getpid(), signal.SIGKILL)
    yield
Store().save(Graph({str(i): Node("agent", {"label": "x" * 9000}) for i in range(999)}, edges()))
"""
    size = Store().file.stat().st_size
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert Store().file.stat().st_size > size
    assert states(cli) == EXPECTED
    assert Store().file.stat().st_size == size
    assert cli("mouseion", "register", run.path).status == 0
