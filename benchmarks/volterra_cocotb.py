"""`volterra.cocotb` on a 200-cycle counter, beside cocotb's stock runner and bare Icarus.

Every answer is distinct and correct, so each is compiled and simulated to the end. The cache is
off and the sandbox on. The contenders take turns, so that a change of load meets them all.
Memory is followed over 10,000 answers in one worker, a quarter of them with each of four verdicts.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path

import psutil
from _tables import publish
from cocotb_tools.runner import get_results, get_runner

from magnon_verl.core import Sample
from magnon_verl.core.machinery import sandbox
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.volterra.tools import ICARUS

INPUTS = Path(__file__).with_name("volterra_counter")
TESTS = (INPUTS / "counter_tests.py").read_text()
DESIGN = (INPUTS / "counter.sv").read_text()
DESIGNS = (DESIGN.replace("ANSWER = 0", f"ANSWER = {number}") for number in count())
FAULTS = {"": "ok", "2;": "mismatch", "one;": "compile_error", "$random;": "forbidden_construct"}


def cpu_s():
    """Of this process and all under it, living or reaped."""
    me = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (me, *me.children(recursive=True)))


def ours(scorer, answers, fault="", reason="ok"):
    row = {"id": "counter", "reward": "volterra.cocotb", "task": {"top": "counter", "tests": TESTS}}
    texts = (text.replace("8'd1;", fault or "8'd1;") for text in islice(DESIGNS, answers))
    samples = (Sample(**row, response=f"```verilog\n{text}```") for text in texts)
    for verdict in [scorer.submit(sample) for sample in samples]:
        assert verdict.result().reason == reason, verdict.result()


def stock(folder, answers):
    for text in islice(DESIGNS, answers):
        (folder / "counter.sv").write_text(text)
        runner = get_runner("icarus")
        common = {"hdl_toplevel": "counter", "build_dir": folder, "log_file": folder / "log"}
        runner.build(
            sources=[folder / "counter.sv"], always=True, timescale=("1ns", "1ps"), **common
        )
        assert get_results(runner.test(test_module="counter_tests", seed=0, **common)) == (1, 0)


def bare(folder, answers):
    for text in islice(DESIGNS, answers):
        (folder / "counter.sv").write_text(text)
        build = ["iverilog", "-g2012", "-o", "bare.vvp", INPUTS / "testbench.sv", "counter.sv"]
        subprocess.run(build, cwd=folder, check=True)
        assert subprocess.check_output(["vvp", "-n", "bare.vvp"], cwd=folder) == b"0 mismatches\n"


def throughput(rounds, show):
    os.environ["PATH"] = f"{ICARUS.path('vvp').parent}:{os.environ['PATH']}"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "counter_tests.py").write_text(TESTS)
        sys.path.insert(0, str(folder))
        # The stock runner at its best: a bytecode cache, and none of our pytest plugins.
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        one, two = (stack.enter_context(Scorer(workers=n, cache=False)) for n in (1, 2))
        contenders = {
            "cocotb's stock runner, from a warm Python": (stock, folder, 4),
            "`volterra.cocotb`, one worker": (ours, one, 40),
            "`volterra.cocotb`, two workers": (ours, two, 80),
            "bare `iverilog` and `vvp`, Verilog testbench": (bare, folder, 40),
        }
        walls, cpus = ({name: [] for name in contenders} for _ in range(2))
        for _ in range(1 + rounds):
            for name, (run, where, answers) in contenders.items():
                used, started = cpu_s(), time.perf_counter()
                run(where, answers)
                walls[name].append((time.perf_counter() - started) * 1000 / answers)
                cpus[name].append((cpu_s() - used) * 1000 / answers)
    # The first round starts the workers and fills the bytecode cache.
    wall, cpu = ([statistics.median(ms[1:]) for ms in each.values()] for each in (walls, cpus))
    print(f"Sandbox: {sandbox.backend()}. Medians of {rounds} rounds.\n")
    costs = [
        (name, f"{elapsed:.1f}", f"{used:.1f}")
        for name, elapsed, used in zip(contenders, wall, cpu, strict=True)
    ]
    show("volterra-cocotb", ("per answer", "wall ms", "CPU ms"), costs)
    ratios = [
        (name, f"{wall[a] / wall[b]:.1f}", f"{cpu[a] / cpu[b]:.1f}", target)
        for name, a, b, target in (
            ("throughput over the stock runner's", 0, 1, "12 or more"),
            ("cost over bare Icarus", 1, 3, "toward 2"),
        )
    ]
    ratios.append(("two workers over one", f"{wall[1] / wall[2]:.2f}", "", "1.7 or more"))
    show("volterra-cocotb-ratios", ("ratio", "by wall time", "by CPU time", "target"), ratios)


def memory(answers, show):
    table = []
    with Scorer(workers=1, cache=False) as scorer:
        for done in range(100, answers + 1, 100):
            for fault, reason in FAULTS.items():
                ours(scorer, 100 // len(FAULTS), fault, reason)
            if done == 100 or done % (answers // 5) == 0:
                tree = [psutil.Process(), *psutil.Process().children(recursive=True)]
                resident = sum(each.memory_info().rss for each in tree) / 2**20
                files = sum(each.num_fds() for each in tree)
                table.append((f"{done:,}", f"{resident:.1f}", len(tree), files))
    header = ("answers", "resident MiB, all processes", "processes", "open files")
    show("volterra-cocotb-memory", header, table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run")
    parser.add_argument("--only", choices=["throughput", "memory"])
    arguments = parser.parse_args()
    show = print if arguments.quick else publish
    if arguments.only != "memory":
        throughput(1 if arguments.quick else 5, show)
    if arguments.only != "throughput":
        memory(200 if arguments.quick else 10_000, show)
