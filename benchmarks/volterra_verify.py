"""`volterra.verify`: its cost beside bare Icarus, and its faults beside CorrectBench's mutants."""

import json
import tempfile
from pathlib import Path
from random import Random
from statistics import correlation, fmean, median

from _hardware import DATA, bare, parts, timed
from _tables import publish

from magnon_verl.core import TaskError
from magnon_verl.volterra.tools import ICARUS
from magnon_verl.volterra.verify.generate import VerifyGenerator, VerifyOptions
from magnon_verl.volterra.verify.model_bench import model_bench
from magnon_verl.volterra.verify.rewards import VerifyReward
from magnon_verl.volterra.verify.task import VerifyTask
from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.design import Rejected
from magnon_verl.volterra.verilog.hole import as_response

FAMILIES = ("compose", "decoder", "counter", "alu", "detector", "fifo")
CYCLES = (2, 16, 1000)
EVERY = 8
TOP = "top_module"


def bare_icarus(folder, testbench, variants):
    """Compile and run a testbench once for each variant, up to its first report."""
    (folder / "tb.sv").write_text(testbench.replace("$error(", "$fatal(1, "))
    for variant in variants:
        (folder / "design.sv").write_text(variant.design.text)
        bare(folder, ICARUS.path("iverilog"), "-g2012", "-stb", "-osim", "tb.sv", "design.sv")
        bare(folder, ICARUS.path("vvp"), "-n", "sim")


def cost():
    reward, lines = VerifyReward(), []
    with tempfile.TemporaryDirectory() as folder:
        for family in FAMILIES:
            draft = VerifyGenerator().draft(Random(0), VerifyOptions(families=family))
            judge, preparing = timed(reward.prepare, draft.task)
            variants, bench = [*judge.correct, *judge.faulty], model_bench(judge.subject)
            ours, theirs = [], []
            for _ in range(3):
                ours.append(timed(reward.score, judge, draft.solution)[1])
                theirs.append(timed(bare_icarus, Path(folder), bench, variants)[1])
            times = (
                f"{1000 * seconds:.0f}" for seconds in (preparing, median(theirs), median(ours))
            )
            lines.append(
                (f"`{family}`", len(variants), *times, f"{median(ours) / median(theirs):.2f}")
            )
    header = ("design", "variants", "preparing, ms", "bare Icarus, ms", "ours, ms", "ratio")
    publish("verify_cost", header, lines)


def fits(mutant, reference):
    """Whether a mutant compiles, with the ports of VerilogEval's present reference."""
    try:
        return set(gate.check(mutant, TOP).ports) == set(reference.ports)
    except Rejected:
        return False


def correctbench():
    """Scores testbenches of three lengths on our faults, and on CorrectBench's."""
    reward, shares = VerifyReward(), {cycles: [] for cycles in CYCLES}
    lines = (DATA / "correctbench" / "HDLBits_data_mutants.jsonl").read_text().splitlines()
    files = {f.name[8:].removesuffix("_ref.sv"): f for f in DATA.glob("verilog-eval/**/*_ref.sv")}
    given = kept = 0
    for problem in map(json.loads, lines[::EVERY]):
        source = files[problem["task_id"]].read_text().replace("RefModule", TOP)
        try:
            ours = reward.prepare(VerifyTask(top=TOP, reference=source))
            mutants = [each for each in problem["mutants"] if fits(each, ours.subject.reference)]
            if not mutants:
                raise TaskError("None of its mutants has the reference's ports.")
            theirs = reward.prepare(VerifyTask(top=TOP, reference=source, faults=mutants))
        except TaskError as error:
            print("Left out", problem["task_id"], error)
            continue
        given, kept = given + len(problem["mutants"]), kept + len(theirs.faulty)
        for cycles in CYCLES:
            bench = as_response(model_bench(ours.subject, cycles=cycles))
            shares[cycles].append([reward.score(judge, bench).score for judge in (ours, theirs)])
        print(problem["task_id"], [shares[cycles][-1] for cycles in CYCLES], flush=True)
    pairs = [pair for each in shares.values() for pair in each]
    groups = {f"{cycles} cycles": each for cycles, each in shares.items()}
    groups["those that pass ours"] = [pair for pair in pairs if pair[0] >= 0.9]
    groups["those that fail ours"] = [pair for pair in pairs if pair[0] < 0.9]
    publish(
        "verify_correctbench",
        ("testbenches", "number", "our faults caught", "CorrectBench's caught"),
        [
            (name, len(each), *(f"{fmean(column):.0%}" for column in zip(*each, strict=True)))
            for name, each in groups.items()
            if each
        ],
    )
    agreement = f"{correlation(*zip(*pairs, strict=True)):.2f}"
    publish(
        "verify_correctbench_totals",
        ("problems", "their mutants", "shown to differ", "correlation of the two scores"),
        [(len(shares[CYCLES[0]]), given, kept, agreement)],
    )


if __name__ == "__main__":
    for part in parts(__doc__, {"cost": cost, "correctbench": correctbench}):
        part()
