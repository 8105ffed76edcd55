"""CPU time to score a workflow in all its hidden cases, beside PyYAML's `safe_load` of it alone."""

import argparse
import time

import yaml
from _tables import publish

from magnon_verl.core import final_answer
from magnon_verl.core.data.generate import generate
from magnon_verl.moirae.composition.shapes import LEVELS
from magnon_verl.moirae.contract import WorkflowTask
from magnon_verl.moirae.rewards import WorkflowReward

GET = "uses: db.get, with: {table: t, id: 1}"
HOSTILE = {
    "alias bomb, 2^60 nodes": "a0: &a0 [x, x]\n"
    + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
    "20,000 levels deep": "[" * 20_000,
    "500 kB": "steps: " + "x" * 500_000,
    "cycle of 64 steps": "".join(
        f"- {{id: s{n}, needs: s{(n + 1) % 64}, {GET}}}\n" for n in range(64)
    ),
    "2,700 calls": f"- {{for_each: {list(range(900))}, on_error: continue, {GET}}}\n" * 3,
}


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return result, 1000 * (time.process_time() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run that only prints")
    quick = parser.parse_args().quick
    show = print if quick else publish
    count = 2 if quick else 50
    reward, rows = WorkflowReward(), []
    for level in LEVELS:
        ours = library = cases = 0
        options = {"levels": level}
        for _, row in generate("moirae.workflow", train_size=count, test_size=0, options=options):
            prepared = reward.prepare(WorkflowTask.model_validate(row.task))
            verdict, spent = timed(reward.score, prepared, row.solution)
            assert verdict.status == "pass"
            ours, cases = ours + spent, cases + len(prepared.rubrics)
            library += timed(yaml.safe_load, final_answer(row.solution))[1]
        means = (f"{total / count:.1f}" for total in (cases, ours, library))
        rows.append((level, *means, f"{ours / library:.1f}"))
    show("moirae", ("level", "cases", "score, ms", "`safe_load`, ms", "ratio"), rows)
    rows = []
    for name, answer in HOSTILE.items():
        verdict, spent = timed(reward.score, prepared, answer)
        rows.append((name, f"`{verdict.reason}`", f"{spent:.1f}"))
    show("moirae-hostile", ("hostile answer", "reason", "ms"), rows)


if __name__ == "__main__":
    main()
