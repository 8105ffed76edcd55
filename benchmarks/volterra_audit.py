"""The share of mutants that generated RTL and layout tasks kill."""

import argparse
from collections import Counter

from _tables import publish

from magnon_verl.core.data.audit import Auditor
from magnon_verl.core.data.generate import generate
from magnon_verl.core.scoring.scorer import Scorer

TASKS = {"volterra.cocotb": 40, "volterra.equiv": 30, "volterra.layout_drc": 200}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    table = []
    with Scorer(workers=1, cache=False) as scorer:
        auditor = Auditor(scorer, mutants=10)
        for name, count in TASKS.items():
            count = 2 if quick else count
            rows = (row for _, row in generate(name, train_size=count, test_size=0))
            totals = Counter()
            for _, found in auditor.audit_all(rows):
                totals.update(sound=found.sound, mutants=found.mutants, killed=found.killed)
            sound, mutants, killed = (int(totals[key]) for key in ("sound", "mutants", "killed"))
            table.append((f"`{name}`", count, sound, mutants, killed, f"{killed / mutants:.1%}"))
    if quick:
        print(*table, sep="\n")
    else:
        header = ("generator", "tasks", "sound", "mutants", "killed", "share")
        publish("volterra-audit", header, table)


if __name__ == "__main__":
    main()
