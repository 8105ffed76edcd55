"""Proofs under `import Std`: a cold `lean` for each, beside `infera.lean` with one worker."""

import argparse
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial

from _tables import publish

from magnon_verl.core import Sample
from magnon_verl.core.data.generate import generate
from magnon_verl.core.machinery.folders import scratch
from magnon_verl.core.machinery.processes import ProcessTree
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.infera import toolchain
from magnon_verl.infera.answers import read_answer
from magnon_verl.infera.task import LeanLocation, LeanTask


def proofs(count: int) -> list[Sample]:
    """Generated theorems of every level. Each is a new task, so no preparation is shared."""
    samples = []
    for _, row in generate("infera.lean", train_size=count, test_size=0):
        task = {**row.task, "header": f"import Std\n{row.task.get('header', '')}"}
        samples.append(row.model_copy(update={"task": task}).answered(row.solution or ""))
    return samples


def cold(samples: list[Sample]) -> None:
    with scratch() as folder:
        for sample in samples:
            task = LeanTask.model_validate(sample.task)
            answer = read_answer(str(sample.response), "", task.formal_statement)
            assert answer
            (folder / "Proof.lean").write_text(f"{task.header}\n{answer.readings[0]}\n", "utf-8")
            subprocess.run(
                [toolchain.LEAN.path("lean"), "Proof.lean"],
                cwd=folder,
                check=True,
                stdout=subprocess.DEVNULL,
            )


def warm(scorer: Scorer, samples: list[Sample]) -> None:
    for verdict in scorer.score_all(samples):
        assert verdict.status == "pass", verdict


def measured(work: Callable[[], None], count: int) -> tuple[float, float]:
    """CPU and wall milliseconds a proof, over this process and all that it has started."""
    tree = ProcessTree(os.getpid())
    cpu, wall = tree.usage().cpu_s, time.monotonic()
    work()
    return 1000 * (tree.usage().cpu_s - cpu) / count, 1000 * (time.monotonic() - wall) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run")
    quick = parser.parse_args().quick
    count = 3 if quick else 30
    toolchain.install(LeanLocation())
    first, *samples = proofs(count + 1)
    cold([first])
    with Scorer(workers=1, cache=False) as scorer:
        start_up = measured(lambda: warm(scorer, [first]), 1)
        # They take turns, so that a change in the machine's speed falls on both.
        turns = [
            (*measured(partial(cold, few), count), *measured(partial(warm, scorer, few), count))
            for few in (samples[start : start + 3] for start in range(0, count, 3))
        ]
    totals = [sum(column) for column in zip(*turns, strict=True)]
    baseline, ours = totals[:2], totals[2:]
    rows = [
        ("cold `lean`, with no sandbox or replay", *map(round, baseline)),
        ("`infera.lean`, with both", *map(round, ours)),
        ("ratio (target: 8)", *(f"{a / b:.1f}" for a, b in zip(baseline, ours, strict=True))),
        ("a worker's first proof, start-up included", *map(round, start_up)),
    ]
    if quick:
        print(*rows, sep="\n")
    else:
        publish("lean-throughput", ("checker", "CPU ms a proof", "wall ms a proof"), rows)


if __name__ == "__main__":
    main()
