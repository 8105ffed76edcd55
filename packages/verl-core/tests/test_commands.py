import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from magnon_verl.core.machinery.folders import cache_folder
from magnon_verl.core.machinery.readers import read_tasks

SUM = {"id": "t", "reward": "probe.two_numbers", "prompt": "Add.", "task": {"total": 3}}

pytestmark = pytest.mark.usefixtures("probe", "empty_cache")


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_third_party_reward_is_discovered_and_scored(cli, jsonl):
    assert "probe.two_numbers" in cli("list").stdout
    result = cli("score", jsonl([SUM | {"response": "1 2", "x": 1}, SUM | {"response": "1 1"}]))
    assert result.returncode == 0
    assert lines(result)[1] == {
        "id": "t",
        "status": "fail",
        "score": 0.0,
        "reason": "mismatch",
        "feedback": "They add up to 2.",
        "components": {"probe.two_numbers": 0.0},
    }
    assert lines(result)[0]["status"] == "pass"


def test_responses_can_refer_to_a_task_file(cli, jsonl):
    answers = [{"id": n, "task_id": task, "response": "1 2"} for n, task in enumerate("tu")]
    result = cli("score", jsonl(answers), "--tasks", jsonl([SUM], "tasks.jsonl"))
    assert [(v["id"], v["status"]) for v in lines(result)] == [("0", "pass")]
    assert result.returncode == 2
    assert "rows.jsonl:2: task_id" in result.stderr


def test_an_error_verdict_exits_1_and_prints_from_plugins_stay_out_of_the_results(cli, jsonl):
    rows = [{"id": "a", "reward": "probe.obey", "response": order} for order in ("print", "outage")]
    result = cli("score", jsonl(rows))
    assert ([v["status"] for v in lines(result)], result.returncode) == (["pass", "error"], 1)


def test_an_unknown_reward_is_one_message_with_a_suggestion(cli, jsonl):
    result = cli("score", jsonl([{"id": "a", "reward": "fromat", "response": ""}]))
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1
    assert "rows.jsonl:1: Unknown reward 'fromat'. Did you mean 'format'?" in result.stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_nothing_is_left_after_a_signal(jsonl, tmp_path, processes_with, eventually, how, backend):
    marker, scratch = uuid.uuid4().hex, tmp_path / "tmp"
    scratch.mkdir()
    file = jsonl([{"id": "a", "reward": "probe.obey", "response": f"spin_in_sandbox {marker}"}])
    with subprocess.Popen(
        [Path(sys.executable).with_name("magnon-verl"), "score", file, "--timeout", "99"],
        env={**os.environ, "TMPDIR": str(scratch), "MAGNON_VERL_SANDBOX": backend},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        eventually(lambda: processes_with(marker))
        assert list(scratch.iterdir())
        os.killpg(command.pid, how)
        # Every worker holds this pipe, so its end shows that they are all gone.
        assert b"Traceback" not in command.stderr.read()
    assert not processes_with(marker)
    assert not list(scratch.iterdir())


def test_a_broken_plugin_names_its_package_and_spares_the_others(cli, jsonl, tmp_path, monkeypatch):
    info = tmp_path / "site/rotten-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: rotten\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[magnon_verl.rewards]\nrotten.x = no_such_module:X\nprobe.dice = os:getcwd\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(info.parent), prepend=os.pathsep)
    listing = cli("list")
    assert (listing.returncode, "probe.obey" in listing.stdout) == (1, True)
    assert "'rotten.x' from the package rotten failed to load" in listing.stderr
    assert "registered by probe-rewards and rotten" in listing.stderr
    rows = [SUM | {"reward": name, "response": "1 2"} for name in ("rotten.x", SUM["reward"])]
    assert [v["reason"] for v in lines(cli("score", jsonl(rows)))] == ["broken_plugin", "ok"]


def test_doctor_says_which_setting_points_nowhere(cli, monkeypatch, tmp_path):
    assert cli("doctor").returncode == 0
    monkeypatch.setenv("MAGNON_VERL_TOOLS_BUBBLEWRAP", str(tmp_path))
    result = cli("doctor")
    assert result.returncode == 1
    assert "MAGNON_VERL_TOOLS_BUBBLEWRAP" in result.stdout


def test_generated_splits_repeat_and_never_overlap_across_seeds(cli, tmp_path):
    def totals(seed, folder):
        sizes = ["--train-size", 60, "--test-size", 20, "--seed", seed]
        cli("data", "generate", "probe.two_numbers", *sizes, "-o", folder, check=True)
        files = (tmp_path / folder / f"{split}.jsonl" for split in ("train", "test"))
        return [[row.task["total"] for _, row in read_tasks(file)] for file in files]

    (train, test), again, (other_train, _) = totals(1, "a"), totals(1, "b"), totals(2, "c")
    assert [train, test] == again
    assert (len(set(train)), len(set(test))) == (60, 20)
    assert train != other_train
    assert not set(test) & {*train, *other_train}


def test_a_generator_that_runs_dry_says_so_and_writes_nothing(cli, tmp_path):
    result = cli("data", "generate", "probe.two_numbers", "--train-size", 999, "-o", "out")
    assert (result.returncode, "ran out of distinct tasks" in result.stderr) == (2, True)
    assert not list((tmp_path / "out").iterdir())


def test_audit_sorts_sound_weak_broken_and_unverified_tasks(cli, jsonl, tmp_path):
    def task(id, low, high, solution="5"):
        fields = {"task": {"low": low, "high": high}, "solution": solution, "note": "mine"}
        return {"id": id, "reward": "probe.range", **fields}

    rows = [
        task("sound", 5, 5),
        task("one survivor", 5, 6),
        task("weak", 5, 9),
        task("trivial", 0, 5),
        task("wrong solution", 7, 7),
        task("unverified", 5, 5, None),
        task("broken", "x", 5),
        {"id": "random", "reward": "probe.dice", "solution": "x"},
        {"id": "always", "reward": "probe.obey", "solution": "x"},
    ]
    result = cli("audit", jsonl(rows), "--json", "-o", "clean.jsonl")
    found = {f["id"]: {p.partition(":")[0] for p in f["problems"]} for f in lines(result)}
    assert found == {
        "sound": set(),
        "one survivor": set(),
        "weak": {"mutants_survive"},
        "trivial": {"trivial_answer_passes"},
        "wrong solution": {"solution_fails"},
        "unverified": set(),
        "broken": {"broken_task"},
        "random": {"solution_fails", "verdicts_differ", "empty_answer_earns"},
        "always": {"trivial_answer_passes"},
    }
    assert result.returncode == 1
    assert [f["verified"] for f in lines(result) if f["sound"]] == [True, True, False]
    kept = [row for _, row in read_tasks(tmp_path / "clean.jsonl")]
    assert [(row.id, row.note) for row in kept] == [(i, "mine") for i in found if not found[i]]
    assert cli("audit", "clean.jsonl").returncode == 0
    assert cli("audit", "clean.jsonl", "--min-kill", 1).returncode == 1


def test_a_table_is_mapped_to_tasks(cli, tmp_path):
    (tmp_path / "mine.csv").write_text("Name;Sum;Answer\nfirst;3;1 2\nsecond;9;4 5\n")
    mapping = ["id=name", "prompt=Make {sum}.", "task.total=sum", "solution=answer"]
    command = ["data", "import", "table", "mine.csv", "-o", "t.jsonl", "reward=probe.two_numbers"]
    cli(*command, *mapping, check=True)
    rows = [row for _, row in read_tasks(tmp_path / "t.jsonl")]
    assert [(r.id, r.prompt, r.task, r.solution) for r in rows] == [
        ("first", "Make 3.", {"total": 3}, "1 2"),
        ("second", "Make 9.", {"total": 9}, "4 5"),
    ]
    assert "The columns are: Name, Sum, Answer" in cli(*command, "prompt=question").stderr
    assert "mine.csv:2: total" in cli(*command, "prompt=name", "task.total=name").stderr
    assert len(list(read_tasks(tmp_path / "t.jsonl"))) == 2


def test_tasks_of_mixed_rewards_survive_export(cli, jsonl, tmp_path):
    other = {"id": "u", "reward": {"probe.obey": 2.0, "format": 1.0}, "prompt": "Go.", "stop": ";"}
    file = jsonl([SUM, other | {"task": {"empty": {}, "null": None}}])
    cli("data", "export", file, "-o", "out.parquet", check=True)
    exported = [row for _, row in read_tasks(tmp_path / "out.parquet")]
    assert exported == [row for _, row in read_tasks(file)]


@pytest.mark.parametrize("command", ["--help", "list"])
def test_help_and_list_import_nothing_heavy(cli, monkeypatch, command):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = {line.split("|")[-1].strip() for line in cli(command).stderr.splitlines()}
    assert "magnon_verl.core" in imported
    assert not imported & {"torch", "verl", "ray", "numpy", "pyarrow", "httpx", "sympy", "cocotb"}
    assert "pydantic" not in cli(command).stderr  # the second time


def test_list_loads_a_plugin_again_only_after_a_change(cli, tmp_path, monkeypatch):
    info = tmp_path / "site/mine-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[magnon_verl.importers]\nmine.a = mine:A\n")
    source, library = info.with_name("mine.py"), info.with_name("mine_needs.py")
    source.write_text("import mine_needs\nclass A: 'First.'")
    library.write_text("print('loaded')")
    monkeypatch.setenv("PYTHONPATH", str(info.parent), prepend=os.pathsep)
    first = cli("list").stdout
    assert "First." in first
    assert first == "loaded\n" + cli("list").stdout
    assert "loaded\n" in cli("doctor").stdout.splitlines(keepends=True)
    source.write_text("import mine_needs\nclass A: 'Second.'")
    assert "Second." in cli("list").stdout
    source.with_suffix("").mkdir()
    (source.with_suffix("") / "__init__.py").write_text("import mine_needs\nclass A: 'Third.'")
    assert "Third." in cli("list").stdout
    (info / "entry_points.txt").write_text("[magnon_verl.importers]\nmine.b = mine:A\n")
    assert '"name": "mine.b"' in cli("list", "--json").stdout
    (remembered,) = cache_folder().glob("plugins-*")
    remembered.write_text("[1, 2")
    assert "mine.b" in cli("list").stdout
    library.unlink()
    assert [cli("list").returncode for _ in range(2)] == [1, 1]


def test_output_to_a_redirected_stdout_adds_to_its_file(tmp_path):
    (tmp_path / "table.csv").write_text("id,prompt\na,Hello\n")
    (tmp_path / "tasks.jsonl").write_text("earlier\n")
    program = Path(sys.executable).with_name("magnon-verl")
    command = [
        program,
        "data",
        "import",
        "table",
        "table.csv",
        "-o",
        "/dev/stdout",
        "reward=format",
    ]
    with (tmp_path / "tasks.jsonl").open("a") as output:
        subprocess.run(command, stdout=output, cwd=tmp_path, check=True)
    earlier, row = (tmp_path / "tasks.jsonl").read_text().splitlines()
    assert (earlier, json.loads(row)["id"]) == ("earlier", "a")
