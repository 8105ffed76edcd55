"""`volterra.ppa` on RTL-OPT with sky130: its cost, its noise, and the experts' scores."""

import gzip
import re
import tempfile
from pathlib import Path
from random import Random
from statistics import median

from _hardware import DATA, bare, parts, timed
from _rewording import reworded
from _tables import publish

from magnon_verl.core import BudgetExceeded, TaskError, Verdict
from magnon_verl.core.native import sandbox
from magnon_verl.volterra.ppa import library
from magnon_verl.volterra.ppa.importer import RtlOptImporter, RtlOptOptions
from magnon_verl.volterra.ppa.judge import noise_of, score_of
from magnon_verl.volterra.ppa.measure import Estimator
from magnon_verl.volterra.ppa.rewards import PpaReward
from magnon_verl.volterra.ppa.task import PpaSettings, PpaTask
from magnon_verl.volterra.tools import YOSYS
from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.hole import as_response

LIBERTY = next((DATA / "liberty").glob("*.lib.gz"))
ROWS = list(RtlOptImporter().rows(DATA / "rtl-opt", RtlOptOptions(prove_experts=False), print))
# The other two take longer than all of these together.
SMALL = [row.id for row in ROWS if row.id not in ("divider_32bit", "register")]
REWORDINGS = 2


def bare_yosys(folder, design):
    """The area by the usual script, with no proof."""
    (folder / "design.sv").write_text(design.text)
    script = (
        f"read_slang -j1 --top {design.top} design.sv; synth -flatten; "
        "dfflibmap -liberty cells.lib; abc -liberty cells.lib; stat -liberty cells.lib"
    )
    log = bare(folder, YOSYS.path("yosys"), "-p", script)
    return float(re.findall(r"Chip area.*: ([\d.]+)", log)[-1])


def with_liberty(folder):
    (Path(folder) / "cells.lib").write_bytes(gzip.decompress(LIBERTY.read_bytes()))
    return Path(folder)


def judged(reward, prepared, response):
    try:
        return reward.score(prepared, response)
    except BudgetExceeded:
        return Verdict.timeout()


def experts():
    """Each expert's version and a reworded copy of each design; the copy also with bare Yosys."""
    reward = PpaReward(PpaSettings(liberty=str(LIBERTY)))
    lines, ours, theirs, preparing = [], [], [], []
    with tempfile.TemporaryDirectory() as name:
        folder = with_liberty(name)
        for row in ROWS:
            try:
                prepared, seconds = timed(reward.prepare, PpaTask(**row.task))
            except TaskError as error:
                print(row.id, error)
                lines.append((f"`{row.id}`", "error", "", "", ""))
                continue
            preparing.append(seconds)
            expert = judged(reward, prepared, row.solution)
            gain = f"{expert.details['gain']:+z.0%}" if expert.status == "pass" else ""
            copied = ""
            if row.id in SMALL:
                reference = prepared.checker.reference
                copy = gate.check(reworded(reference, Random(0)), reference.top)
                same, cost = timed(judged, reward, prepared, as_response(copy.text))
                copied = f"{same.score:.2f}" if same.status == "pass" else same.reason
                if row.id in SMALL[::2]:
                    ours.append(cost)
                    theirs.append(timed(bare_yosys, folder, copy)[1])
            lines.append((f"`{row.id}`", expert.reason, gain, f"{expert.score:.2f}", copied))
            print(lines[-1], flush=True)
    header = ("design", "expert's version", "area saved", "score", "reworded copy")
    publish("ppa_experts", header, lines)
    costs = [
        ("bare Yosys, with no proof", theirs),
        ("`volterra.ppa`, proof included", ours),
        ("preparing a task, once for all its answers", preparing),
    ]
    publish(
        "ppa_cost",
        ("", "median CPU ms", "times bare Yosys"),
        [
            (what, f"{1000 * median(s):.0f}", f"{median(s) / median(theirs):.2f}")
            for what, s in costs
        ],
    )


def noise():
    """How far rewording moves the score. The band is left out, as it is for a better design."""
    cells = library.read_liberty(LIBERTY, ())
    designs = [gate.check(r.task["reference"], r.task["top"]) for r in ROWS if r.id in SMALL]
    lines = []
    for objective in ("area", "delay"):
        moves, bands = [], []
        for design in designs:
            estimator = Estimator(design, objective, cells, sandbox.Limits())
            bands.append(noise_of(estimator.reference))
            for seed in range(1, 1 + REWORDINGS):
                copy = gate.check(reworded(design, Random(seed)), design.top)
                ratio = estimator.estimate(copy).cost / estimator.reference.cost
                moves.append(abs(score_of(ratio, 0) - score_of(1, 0)))
        unmoved = sum(move < 1e-9 for move in moves)
        band = f"{median(bands):.1%} / {max(bands):.1%}"
        lines.append((f"`{objective}`", len(moves), unmoved, f"{max(moves):.3f}", band))
    header = ("objective", "rewordings", "no move", "largest move", "noise band, median / largest")
    publish("ppa_noise", header, lines)


if __name__ == "__main__":
    for part in parts(__doc__, {"experts": experts, "noise": noise}):
        part()
