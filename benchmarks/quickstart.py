"""Trains the quickstart with three seeds, and shows what was learned. Takes minutes for each.

A seed whose run is in `--runs` already is not trained again.
"""

import argparse
import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from _measure import cost_cells, measured_run
from _tables import publish

from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.scoring.scorer import Scorer


def train(seed, folder):
    """The run of one seed, which chooses both the tasks and the sampling."""
    seeds = [f"training.seed={seed}", f"dataset.seed={seed}"]
    return measured_run("grpo_eda_quickstart", seeds, folder / f"quickstart-{seed}")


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


def show_seeds(runs):
    rows = []
    with Scorer() as scorer:
        for seed, run in runs.items():
            before, *_, after = run.summary().validation
            tasks = [row for _, row in read_tasks(run.data_folder / "test.jsonl")]
            rates = (before.pass_rate, after.pass_rate, blind_pass_rate(tasks, scorer))
            rows.append(
                [
                    *(seed, after.tasks, after.step),
                    *(f"{rate:.1%}" for rate in rates),
                    *cost_cells(run),
                ]
            )
    header = ["seed", "held-out tasks", "steps", "before", "after", "ignoring the prompt"]
    publish("quickstart-seeds", [*header, "wall time", "CPU time", "peak memory"], rows)


def show_answers(runs):
    before, after = [], []
    for run in runs.values():
        samples = list(run.validation_samples())
        before += [sample for sample in samples if sample.step == 0]
        after += [sample for sample in samples if sample.step == run.summary().steps]
    first, last = (Counter(sample.reason for sample in side) for side in (before, after))
    publish(
        "quickstart-reasons",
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
    publish(
        "quickstart-families",
        ["family, all seeds", "tasks", "passed before", "passed after"],
        [[name, size, first[name], last[name]] for name, size in sizes],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--runs", type=Path, help="keep the runs in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs = {seed: train(seed, options.runs or Path(scratch)) for seed in options.seeds}
        show_seeds(runs)
        show_answers(runs)


if __name__ == "__main__":
    main()
