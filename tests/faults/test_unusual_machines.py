import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from faults.right_answers import ROWS, right_answer

from magnon_verl.core.machinery.folders import cache_folder
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.volterra.tools import ICARUS

ASCII_ONLY = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_icarus_works_from_a_linked_folder_that_it_was_not_installed_in(
    tmp_path, monkeypatch, backend
):
    real, elsewhere = ICARUS.prefix(), tmp_path / "big-disk"
    elsewhere.mkdir()
    for tool in set((cache_folder() / "tools").iterdir()) - {real}:
        (elsewhere / tool.name).symlink_to(tool)
    shutil.copytree(real, elsewhere / real.name, symlinks=True, ignore=lambda _, __: ["share"])
    (tmp_path / "tools").symlink_to(elsewhere)
    monkeypatch.setenv("MAGNON_VERL_CACHE", str(tmp_path))
    monkeypatch.setenv("MAGNON_VERL_SANDBOX", backend)
    with Scorer(workers=1, cache=False) as scorer:
        for reward in ("volterra.cocotb", "volterra.testbench"):
            assert scorer.score(right_answer(reward)).status == "pass"


def test_text_that_is_not_ascii_is_scored_in_the_c_locale(tmp_path):
    rows = [right_answer(name).model_dump() for name in ("volterra.cocotb", "volterra.testbench")]
    rows[0]["task"]["tests"] = "# Zähler ≥ 0\n" + ROWS["volterra.cocotb"][0]["tests"]
    rows[1]["task"]["testbench"] = "// Zähler ≥ 0\n" + ROWS["volterra.testbench"][0]["testbench"]
    file = tmp_path / "Zähler.jsonl"
    file.write_text("".join(json.dumps(row | {"id": "ü"}) + "\n" for row in rows))
    command = [Path(sys.executable).with_name("magnon-verl"), "score", "--no-cache", file]
    done = subprocess.run(command, env=os.environ | ASCII_ONLY, capture_output=True)
    verdicts = map(json.loads, done.stdout.splitlines())
    assert [(v["id"], v["status"]) for v in verdicts] == [("ü", "pass")] * 2, done.stderr
