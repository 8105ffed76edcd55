"""How many off-by-one mutants of their solutions pass the tests of generated `envs.code` tasks."""

import argparse

from _tables import publish

from magnon_verl.core import final_answer
from magnon_verl.core.data.generate import generate
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.envs.coding.mutate import off_by_one


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run that only prints")
    quick = parser.parse_args().quick
    count = 3 if quick else 300
    rows = [row for _, row in generate("envs.code", train_size=count, test_size=0, seed=1)]
    mutants = [row.answered(m) for row in rows for m in off_by_one(final_answer(row.solution))]
    with Scorer(workers=1, cache=False) as scorer:
        passed = sum(verdict.status == "pass" for verdict in scorer.score_all(mutants))
    (print if quick else publish)(
        "code-mutants",
        ("tasks", "off-by-one mutants", "passed", "share"),
        [(count, f"{len(mutants):,}", passed, f"{passed / len(mutants):.1%}")],
    )


if __name__ == "__main__":
    main()
