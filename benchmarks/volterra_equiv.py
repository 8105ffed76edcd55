"""`volterra.equiv` on real model answers, beside the benchmark's own simulation.

The answers are CorrectBench's, to VerilogEval's problems. Each distinct answer is judged once by
`volterra.equiv` and once by the problem's testbench under bare `iverilog` and `vvp`, in turns, so
that a change of load meets both. The cost of preparing each task is counted against its answers.
A slow testbench stops after a few seconds, and its cost is scaled up to all of its answers.
A simulation that hangs is not counted in that cost.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from _public_rtl import DATA
from _tables import publish

from magnon_verl.core import Settings
from magnon_verl.core.machinery.processes import ProcessTree
from magnon_verl.volterra.equiv.checker import Checker
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.rewards import EquivReward
from magnon_verl.volterra.testbench.bench import Testbench
from magnon_verl.volterra.testbench.importers import VerilogEvalImporter
from magnon_verl.volterra.testbench.task import TestbenchTask
from magnon_verl.volterra.tools import ICARUS
from magnon_verl.volterra.verilog.mutate import fenced

MOST_BARE_S, HANG_S = 3, 8
PROCESSES = ProcessTree(os.getpid())


def timed(function, *arguments):
    """The result, and the CPU time of this process and all under it."""
    before = PROCESSES.usage().cpu_s
    result = function(*arguments)
    return result, PROCESSES.usage().cpu_s - before


def answers_by_problem(folder):
    found = {}
    for file in sorted(folder.glob("HDLBits_data_RTL_*.jsonl")):
        for row in map(json.loads, file.read_text().splitlines()):
            texts = (text.replace("top_module", "TopModule") for text in row["llmgen_RTL"])
            found.setdefault(row["task_id"], {}).update(dict.fromkeys(texts))
    return found


def bare_outcome(folder, task, answer):
    (folder / "all.sv").write_text(f"{task.testbench}\n{answer}")
    build = [ICARUS.path("iverilog"), "-g2012", "-s", "tb", "-o", "bare.vvp", "all.sv"]
    if subprocess.run(build, cwd=folder, capture_output=True, check=False).returncode:
        return "does not compile"
    run = [ICARUS.path("vvp"), "-n", "bare.vvp"]
    try:
        printed = subprocess.run(run, cwd=folder, capture_output=True, timeout=HANG_S).stdout
    except subprocess.TimeoutExpired:
        return "hangs"
    return "passes" if re.search(task.pass_pattern.encode(), printed) else "fails"


def checker_of(task):
    return Checker(EquivTask(top=task.top, reference=task.reference), EquivReward().budget.cpu_s)


def judge_problem(folder, row, answers, tally, costs):
    task = TestbenchTask(**row.task)
    checker, ours = timed(checker_of, task)
    verdicts, spent = timed(lambda: [checker.judge(fenced(answer)) for answer in answers])
    # Refuted answers first, so that a slow testbench still meets those that it might pass.
    judged = sorted(zip(answers, verdicts, strict=True), key=lambda pair: pair[1].status)
    outcomes, bare = [], 0.0
    while len(outcomes) < len(judged) and bare < MOST_BARE_S:
        outcome, used = timed(bare_outcome, folder, task, judged[len(outcomes)][0])
        outcomes.append(outcome)
        bare += used * (outcome != "hangs")
    costs.append((len(answers), ours + spent, bare * len(answers) / len(outcomes)))
    tally.update(verdict.reason for verdict in verdicts)
    tally["not simulated"] += len(answers) - len(outcomes)
    print(
        row.id,
        *(f"{cost:.2f}" for cost in costs[-1]),
        dict(Counter(v.reason for v in verdicts)),
        flush=True,
    )
    bench = None
    for (answer, verdict), outcome in zip(judged, outcomes, strict=False):
        passed = outcome == "passes"
        tally[passed, verdict.status] += 1
        if passed != (verdict.status == "pass"):
            bench = bench or Testbench(task, 60)
            final = bench.judge(fenced(answer))
            tally[outcome, verdict.reason, final.status] += 1
            said = " ".join(verdict.feedback.split())[:150]
            print(
                f"{row.id}: bare {outcome}, volterra.testbench {final.status}; {said}", flush=True
            )


def main(data, every, most):
    answers = answers_by_problem(data / "correctbench")
    rows = list(VerilogEvalImporter().rows(data / "verilog-eval", Settings(), lambda note: None))
    tally, costs = Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        for row in rows[::every]:
            if texts := list(answers.get(row.id.partition("_")[2], ()))[:most]:
                judge_problem(Path(folder), row, texts, tally, costs)
    count, ours, bare = map(sum, zip(*costs, strict=True))
    typical = statistics.median(mine / theirs for _, mine, theirs in costs)
    passes = tally["proved"] + tally["simulated"]
    disagreements = [
        (
            f"testbench {key[0]}, `volterra.equiv` says `{key[1]}`, "
            f"`volterra.testbench` says {key[2]}",
            tally[key],
        )
        for key in sorted(key for key in tally if isinstance(key, tuple) and len(key) == 3)
    ]
    table = [
        ("answers", count),
        ("CPU ms an answer, the benchmark's bare simulation", f"{1000 * bare / count:.0f}"),
        ("CPU ms an answer, `volterra.equiv`", f"{1000 * ours / count:.0f}"),
        ("ratio in all (target: 2 or less)", f"{ours / bare:.2f}"),
        ("ratio on the median problem", f"{typical:.2f}"),
        ("passes that are proofs (target: 95%)", f"{tally['proved']} of {passes}"),
        ("failed as `unproved`", tally["unproved"]),
        ("both pass", tally[True, "pass"]),
        ("both fail", tally[False, "fail"]),
        *disagreements,
        ("not run under a slow testbench", tally["not simulated"]),
    ]
    if every == 1 and most is None:
        publish("volterra-equiv", ("on real model answers", "measured"), table)
    else:
        print(*table, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=DATA, help="the public test data")
    parser.add_argument("--every", type=int, default=1, help="take every Nth problem")
    parser.add_argument("--most", type=int, help="answers for each problem")
    arguments = parser.parse_args()
    main(arguments.data, arguments.every, arguments.most)
