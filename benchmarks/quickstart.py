"""Trains the quickstart with three seeds, and shows what was learned. Takes minutes for each.

A seed whose run is in `--runs` already is not trained again.
"""

import argparse
import json
import re
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.scoring.scorer import Scorer

COST_FORMAT = 1
QUICK = ["training.max_steps=1", "dataset.test_size=8"]


def measure(command, **options):
    """Wall seconds, CPU seconds and peak memory (PSS) of a command with all that it starts."""
    started, cpu, peak = time.monotonic(), 0, 0
    with psutil.Popen(command, stdout=sys.stderr, **options) as root:
        while root.poll() is None:
            memory = seconds = 0
            with suppress(psutil.Error):
                for process in (root, *root.children(recursive=True)):
                    with suppress(psutil.Error):
                        seconds += sum(process.cpu_times()[:4])  # its own, and its ended children's
                        memory += process.memory_full_info().pss
            cpu, peak = max(cpu, seconds), max(peak, memory)
            with suppress(psutil.TimeoutExpired):
                root.wait(1)
    if root.returncode:
        sys.exit(root.returncode)
    return {
        "wall_s": time.monotonic() - started,
        "cpu_s": cpu,
        "peak_gib": peak / 2**30,
    }


def train(seed, folder, overrides):
    """The run of one seed, which chooses both the tasks and the sampling."""
    run = RunDirectory(folder / f"quickstart-seed{seed}")
    if not run.exists():
        program = Path(sys.executable).with_name("magnon-verl")
        seeds = [f"training.seed={seed}", f"dataset.seed={seed}"]
        cost = measure(
            [program, "train", "grpo_eda_quickstart", *seeds, *overrides, "--run-dir", run.path]
        )
        (run.path / "cost.json").write_text(json.dumps({"format_version": COST_FORMAT, **cost}))
    if run.summary().status != "succeeded" or not (run.path / "cost.json").exists():
        sys.exit(f"{run.path} is not a whole, measured run. Remove it to train the seed again.")
    return run


def inputs(row):
    return re.findall(r"input (?:\[\d+:0\] )?(\w+)", row.prefill)


def template(row):
    """The solution's statement, with a placeholder for each input."""
    statement = row.solution.removeprefix(row.prefill).removesuffix(row.suffix)
    statement = statement.replace("{", "{{").replace("}", "}}")
    return re.sub(r"\b[a-z]\b", lambda name: f"{{{inputs(row).index(name[0])}}}", statement)


def blind_pass_rate(rows, scorer):
    """What answers that ignore the request can pass, if chosen with hindsight.

    Each kind of interface gets whichever held-out solution passes most of its tasks.
    """
    kinds = defaultdict(list)
    for row in rows:
        kinds[len(inputs(row)), "s" in inputs(row), "output y" in row.prefill].append(row)

    def passes(answer, tasks):
        samples = [t.answered(t.prefill + answer.format(*inputs(t)) + t.suffix) for t in tasks]
        return sum(verdict.status == "pass" for verdict in scorer.score_all(samples))

    best = [
        max(passes(answer, tasks) for answer in set(map(template, tasks)))
        for tasks in kinds.values()
    ]
    return sum(best) / len(rows)


def table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print()


def show_seeds(runs):
    rows = []
    with Scorer() as scorer:
        for seed, run in runs.items():
            before, *_, after = run.summary().validation
            cost = json.loads((run.path / "cost.json").read_text())
            tasks = [row for _, row in read_tasks(run.data_folder / "test.jsonl")]
            rates = (before.pass_rate, after.pass_rate, blind_pass_rate(tasks, scorer))
            rows.append(
                [
                    *(seed, after.tasks, after.step),
                    *(f"{rate:.1%}" for rate in rates),
                    *(f"{cost[key] / 60:.1f} min" for key in ("wall_s", "cpu_s")),
                    f"{cost['peak_gib']:.1f} GiB",
                ]
            )
    header = ["seed", "held-out tasks", "steps", "before", "after", "ignoring the prompt"]
    table([*header, "wall time", "CPU time", "peak memory"], rows)


def show_answers(runs):
    before, after = [], []
    for run in runs.values():
        samples = list(run.validation_samples())
        before += [sample for sample in samples if sample.step == 0]
        after += [sample for sample in samples if sample.step == run.summary().steps]
    first, last = (Counter(sample.reason for sample in side) for side in (before, after))
    table(
        ["verdict's reason, all seeds", "before", "after"],
        [
            [f"`{reason}`", first[reason], last[reason]]
            for reason, _ in (first + last).most_common()
        ],
    )

    def family(sample):
        return sample.task_id.partition("-")[0]

    first, last = (
        Counter(family(s) for s in side if s.status == "pass") for side in (before, after)
    )
    sizes = Counter(map(family, before)).most_common()
    table(
        ["family, all seeds", "tasks", "passed before", "passed after"],
        [[name, size, first[name], last[name]] for name, size in sizes],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--runs", type=Path, help="keep the runs in this folder")
    parser.add_argument("--quick", action="store_true", help="one seed, one step")
    options = parser.parse_args()
    seeds, overrides = (options.seeds[:1], QUICK) if options.quick else (options.seeds, [])
    with tempfile.TemporaryDirectory() as scratch:
        runs = {seed: train(seed, options.runs or Path(scratch), overrides) for seed in seeds}
        show_seeds(runs)
        show_answers(runs)


if __name__ == "__main__":
    main()
