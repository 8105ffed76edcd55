"""What it takes to search and to report a run of a million samples."""

import os
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from subprocess import DEVNULL, Popen

from _tables import publish

from magnon_verl.core import TaskRow
from magnon_verl.core.protocol.run_hook import BaseModelInfo, RunInfo
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.runs import RunWriter, SampleRecord

STEPS, PROMPTS, GROUP, TASKS = 1000, 125, 8, 5000
ANSWER = "module top(input a, b, output y);\n  assign y = a & b;\nendmodule\n" * 8
PARSE = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def write_run(run: RunWriter) -> None:
    recipe = Recipe.model_validate({"name": "big", "base_model": "m", "dataset": {"path": "t"}})
    info = RunInfo(
        run_id="big",
        attempt=1,
        started=datetime.now(UTC),
        directory=run.path,
        recipe_name=recipe.name,
        recipe=recipe.model_dump(mode="json"),
        device="cpu",
        base_model=BaseModelInfo(name="m", path=run.data_folder, revision=None),
        data=(),
        packages={},
        rewards={},
    )
    run.data_folder.mkdir(parents=True)
    rows = (
        TaskRow(id=f"t{n}", reward="r", prompt="Go.", tags={"level": n % 5}) for n in range(TASKS)
    )
    run.tasks_file("train").write_text("".join(row.to_json() + "\n" for row in rows))
    run.start(info, STEPS)
    rng = Random(0)
    for step in range(1, STEPS + 1):
        tasks = rng.sample(range(TASKS), PROMPTS)
        run.add_step(step, {}, [sample(step, task, rng) for task in tasks for _ in range(GROUP)])


def sample(step: int, task: int, rng: Random) -> SampleRecord:
    reason = rng.choices(("ok", "mismatch", "forbidden"), (500, 499, 1))[0]
    score = float(reason == "ok")
    return SampleRecord(
        status="pass" if score else "fail",
        reason=reason,
        score=score,
        reward=score,
        components={"r": score},
        step=step,
        group=f"{step}-{task}",
        task_id=f"t{task}",
        response=ANSWER + ("force y = 1;" if reason == "forbidden" else ""),
        finish_reason="stop",
    )


def cost(command: list[str | Path]) -> tuple[float, float]:
    """CPU seconds, and the peak of memory in MiB."""
    with Popen(command, stdout=DEVNULL, stderr=DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    program = Path(sys.executable).with_name("magnon-verl")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MAGNON_VERL_REGISTRY"] = folder
        write_run(run := RunWriter(Path(folder, "run")))
        plain, memory = cost([sys.executable, "-c", PARSE, run.rewards_file])
        rows = [("`json.loads` on every line", f"{plain:.1f}", "1", f"{memory:.0f}")]
        for words in (
            "transcripts --reason forbidden",
            "transcripts --text force --count",
            "transcripts --step 990- --tag level=2 --count",
            "report",
        ):
            name, *options = words.split()
            seconds, memory = cost([program, name, run.path, *options])
            rows.append((f"`{words}`", f"{seconds:.1f}", f"{seconds / plain:.2f}", f"{memory:.0f}"))
        sizes = [
            file.stat().st_size / 2**20 for file in (run.rewards_file, run.path / "report.html")
        ]
        print(f"The samples take {sizes[0]:.0f} MiB, and the page {sizes[1]:.1f} MiB.")
    publish("large-run", ("command", "CPU seconds", "ratio", "peak MiB"), rows)


if __name__ == "__main__":
    main()
