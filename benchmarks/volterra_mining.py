"""Mines the open RTL libraries twice, and looks for VerilogEval's designs in disguise."""

import argparse
import json
import re
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

from _measure import PROGRAM, measure
from _public_rtl import DATA, LIBRARIES, with_empty_cache
from _tables import publish

from magnon_verl.core import TaskRow
from magnon_verl.core.data.importing import import_rows
from magnon_verl.core.data.overlap import find_overlaps
from magnon_verl.volterra.mining.checkout import find_checkout
from magnon_verl.volterra.mining.repository import Repository
from magnon_verl.volterra.verilog.tokens import names_in, without_comments


def mine(folder, repository):
    env, files = with_empty_cache(folder / "cache"), [folder / "1.jsonl", folder / "2.jsonl"]
    costs = [
        measure([PROGRAM, "data", "import", "rtl", LIBRARIES, "-o", file], every_s=2, env=env)
        for file in files
    ]
    tags = [json.loads(line)["tags"] for line in files[0].read_text().splitlines()]

    def library(file):
        return file.split("/")[0]

    found = Counter(library(repository.checkout.name_of(m.file)) for m in repository.modules)
    used = Counter(library(file) for file, _ in {(each["file"], each["module"]) for each in tags})
    tasks = Counter(library(each["file"]) for each in tags)
    rows = [[name, found[name], used[name], tasks[name]] for name in found]
    rows.append(["all", found.total(), used.total(), tasks.total()])
    header = ["library", "modules", "gave tasks", "tasks", "share of modules"]
    publish("mining", header, [[*row, f"{row[2] / row[1]:.0%}"] for row in rows])
    same = "yes" if files[0].read_bytes() == files[1].read_bytes() else "no"
    rows = [
        [name, f"{cost['wall_s']:.0f} s", f"{cost['cpu_s']:.0f} s", identical]
        for name, cost, identical in zip(["first", "second"], costs, ["", same], strict=True)
    ]
    publish("mining-time", ["import", "wall time", "CPU time", "the same file"], rows)


def disguised(text, rng):
    """With random names, no comments, and line breaks in other places."""
    new = {name: f"n{rng.getrandbits(32):x}" for name in names_in(text)}
    code = re.sub(r"(?<![\w$'])[A-Za-z_]\w*", lambda m: new.get(m[0], m[0]), without_comments(text))
    return re.sub(r"\s+", lambda _: rng.choice([" ", "\n", "  // a remark\n"]), code)


def overlap(repository):
    benchmark = list(import_rows("verilog-eval", DATA / "verilog-eval", {}, print))
    rng = Random(0)
    designs = {
        "VerilogEval's references, in disguise": {
            row.id: disguised(row.task["reference"], rng) for row in benchmark
        },
        "the modules of the four libraries": {m.name: m.text for m in repository.modules},
    }
    rows = []
    for name, texts in designs.items():
        tasks = [
            TaskRow(id=id, reward="volterra.equiv", prompt=id, task={"top": "m", "reference": text})
            for id, text in texts.items()
        ]
        flagged = list(find_overlaps(tasks, benchmark))
        print(*(each for each in flagged if each.id != each.benchmark_id), sep="\n")
        rows.append([name, len(tasks), len(flagged)])
    publish("code-overlap", ["designs", "count", "flagged as VerilogEval's"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="keep the task files in this folder")
    repository = Repository(find_checkout(LIBRARIES))
    overlap(repository)
    with tempfile.TemporaryDirectory() as scratch:
        mine(parser.parse_args().keep or Path(scratch), repository)


if __name__ == "__main__":
    main()
