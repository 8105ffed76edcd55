"""The cost of an `envs.code` sample in its sandbox, beside a bare `python -c`."""

import argparse
import itertools
import os
import subprocess
import sys
import time

from _tables import publish

from magnon_verl.core import TaskRow
from magnon_verl.core.machinery.processes import ProcessTree
from magnon_verl.core.machinery.sandbox.backends import SETTING, problem_with
from magnon_verl.core.scoring.scorer import Scorer

GROUP = 8
CODE = "def f(xs):\n    return sorted(x * x for x in xs if x % 2)"
CASES = [(list(range(n)), [x * x for x in range(1, n, 2)]) for n in range(10)]
ASSERTS = "\n".join(f"assert f({given}) == {wanted}" for given, wanted in CASES)
TASKS = {
    "tests": {"tests": [{"args": [given], "expected": wanted} for given, wanted in CASES]},
    "check": {"check": ASSERTS},
}


def each(run, count):
    """Milliseconds of CPU time, summed over every process, and of wall time."""
    run()
    tree = ProcessTree(os.getpid())
    cpu, wall = tree.usage().cpu_s, time.perf_counter()
    for _ in range(count):
        run()
    return (tree.usage().cpu_s - cpu) * 1000 / count, (time.perf_counter() - wall) * 1000 / count


def bare(count, *flags):
    command = [sys.executable, *flags, "-c", f"{CODE}\n{ASSERTS}"]
    return each(lambda: subprocess.run(command, check=True), count)


def sandboxed(task, count):
    """Each group of answers has a new task, so preparing it is counted too."""
    seeds = (number // GROUP for number in itertools.count())
    with Scorer(workers=1, cache=False) as scorer:

        def run():
            fields = {"entry_point": "f", "seed": next(seeds), **task}
            row = TaskRow(id="t", reward="envs.code", task=fields)
            assert scorer.score(row.answered(CODE)).status == "pass"

        return each(run, count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run that only prints")
    quick = parser.parse_args().quick
    show = print if quick else publish
    count = 10 if quick else 200
    found = {"`python -c`": bare(count), "`python -S -c`, without `site`": bare(count, "-S")}
    for backend in ("bubblewrap", "landlock"):
        if problem_with(backend) is None:
            os.environ[SETTING] = backend
            for name, task in TASKS.items():
                found[f"`envs.code` with `{name}`, {backend}"] = sandboxed(task, count)
    yardstick = found["`python -c`"][0]
    rows = [
        (name, f"{cpu:.1f}", f"{wall:.1f}", f"{cpu / yardstick:.2f}")
        for name, (cpu, wall) in found.items()
    ]
    show("code", ("one sample, 10 tests", "CPU, ms", "wall, ms", "CPU over `python -c`"), rows)


if __name__ == "__main__":
    main()
