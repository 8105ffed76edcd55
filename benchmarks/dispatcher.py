"""The CPU time that the scoring process itself spends on an answer, beside its workers'.

Their ratio is how many cores one process can keep busy. Every answer is distinct and right, each
group of eight has one task, the verdict cache is on and empty, and 400 idle processes stand by.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from _tables import publish

from magnon_verl.core import Sample
from magnon_verl.core.machinery.folders import cache_folder
from magnon_verl.core.machinery.processes import ProcessTree
from magnon_verl.core.scoring.scorer import Scorer

INPUTS = Path(__file__).with_name("volterra_counter")
DESIGN = (INPUTS / "counter.sv").read_text()
TESTS = (INPUTS / "counter_tests.py").read_text()
NUMBERS = count()
IDLE_PROCESSES = 400
TASKS = 4


def cocotb_answer(number):
    task = {"top": "counter", "tests": TESTS, "seed": number // 8 % TASKS}
    design = DESIGN.replace("ANSWER = 0", f"ANSWER = {number}")
    return Sample(id="a", reward="volterra.cocotb", task=task, response=f"```verilog\n{design}```")


def code_answer(number):
    tests = [{"args": [number // 8 % TASKS], "expected": 2 * (number // 8 % TASKS)}]
    code = f"def double(x):\n    return 2 * x  # {number}\n"
    task = {"entry_point": "double", "tests": tests}
    return Sample(id="a", reward="envs.code", task=task, response=f"```python\n{code}```")


def math_answer(number):
    value = number // 8 % TASKS
    response = f"After {number} steps, \\boxed{{{value}}}"
    return Sample(id="a", reward="envs.math", task={"answer": str(value)}, response=response)


def cpu_ms(scorer, answer, size):
    """For one answer: in this process, and in the processes under it."""
    samples = [answer(next(NUMBERS)) for _ in range(size)]
    tree = ProcessTree(os.getpid())
    all_before, own_before = tree.usage().cpu_s, time.process_time()
    statuses = {verdict.status for verdict in scorer.score_all(samples)}
    own = time.process_time() - own_before
    workers = tree.usage().cpu_s - all_before - own
    assert statuses == {"pass"}, statuses
    return 1000 * own / size, 1000 * workers / size


def row(answer, size, rounds):
    with Scorer(workers=2) as scorer:
        cpu_ms(scorer, answer, 64)  # starts the workers, and prepares the tasks
        measured = [cpu_ms(scorer, answer, size) for _ in range(rounds)]
    own, workers = map(statistics.median, zip(*measured, strict=True))
    return f"`{answer(0).reward}`", f"{own:.3f}", f"{workers:.2f}", f"{workers / own:.0f}"


def main(quick):
    with ExitStack() as stack:
        cache = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (cache / "tools").symlink_to(cache_folder() / "tools")
        os.environ["MAGNON_VERL_CACHE"] = str(cache)
        for _ in range(IDLE_PROCESSES):
            idle = subprocess.Popen(["sleep", "3600"])
            stack.callback(idle.wait)
            stack.callback(idle.kill)
        sizes = {cocotb_answer: 256, code_answer: 512, math_answer: 4096}
        rows = [row(answer, size, 1 if quick else 5) for answer, size in sizes.items()]
    header = ("reward", "dispatcher, CPU ms", "workers, CPU ms", "cores that it can feed")
    publish("dispatcher", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one round in place of five")
    main(parser.parse_args().quick)
