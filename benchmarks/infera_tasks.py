"""Whether generated theorems can be learned by heart, or proved by a fixed portfolio of tactics."""

import argparse
import re
from random import Random

from _shapes import HEADER, page_of, shape_cells
from _tables import publish

from magnon_verl.core import TaskRow
from magnon_verl.core.data.generate import generate
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.infera.answers import fenced
from magnon_verl.infera.generate import FAMILIES, ProofGenerator, ProofOptions

PORTFOLIO = (
    "omega",
    "decide",
    "simp_all [{definitions}] <;> omega",
    "grind [{definitions}]",
    "induction {variable} <;> simp_all [{definitions}] <;> omega",
    "induction {variable} <;> grind [{definitions}]",
)


def shapes(level: int, count: int) -> set[tuple[str, str]]:
    options = ProofOptions(levels=(level,))
    drafts = (ProofGenerator().draft(Random(number), options) for number in range(count))
    return {(str(draft.tags["origin"]), re.sub(r"\d+", "#", str(draft.prompt))) for draft in drafts}


def attempts(row: TaskRow, scorer: Scorer) -> list[bool]:
    """Which scripts prove it, given all its definitions and its first variable."""
    definitions = ", ".join(re.findall(r"^def (\S+)", str(row.task.get("header", "")), re.M))
    binder = re.match(r"theorem \w+ \((\w+)", str(row.task["formal_statement"]))
    holes = {"definitions": definitions, "variable": binder[1] if binder else "_"}
    answers = (row.answered(fenced(script.format(**holes))) for script in PORTFOLIO)
    verdicts = list(scorer.score_all(answers))
    assert all(verdict.status != "error" for verdict in verdicts), verdicts
    return [verdict.status == "pass" for verdict in verdicts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run that only prints")
    quick = parser.parse_args().quick
    drawn, tested = (100, 3) if quick else (5000, 25)
    table = []
    with Scorer(workers=1, cache=False) as scorer:
        for level in FAMILIES:
            made = generate(
                "infera.lean", train_size=0, test_size=tested, options={"levels": level}
            )
            proved = [attempts(row, scorer) for _, row in made]
            best, some = max(map(sum, zip(*proved, strict=True))), sum(map(any, proved))
            scores = (f"{count / tested:.2f}" for count in (best, some))
            table.append((level, *shape_cells(shapes(level, drawn)), *scores))
            print(*table[-1], flush=True)
    if not quick:
        publish("shapes", (*HEADER, "whole portfolio"), table, page_of("infera"))


if __name__ == "__main__":
    main()
