"""Whether generated C functions can be learned by heart, and whether their solutions pass."""

import argparse
import re
from collections import Counter
from random import Random

from _shapes import HEADER, page_of, shape_cells
from _tables import publish

from magnon_verl.core.data.generate import generate
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.metic.generate import LEVELS, AsmOptions, shape_of
from magnon_verl.metic.listing import as_response

IDLE = ("f: xorl %eax, %eax; ret", "f: movq %rdi, %rax; ret")
CANDIDATES = 3


def shapes(level: int, count: int) -> set[tuple[str, str]]:
    """Drawn without the generator's call to gcc, which would take most of the time."""
    rng, families = Random(level), AsmOptions(levels=(level,)).chosen()
    sources = (rng.choice(families).source(rng) for _ in range(count))
    return {(shape_of(source), re.sub(r"\bu?int(\d+_t)?|\d+", "#", source)) for source in sources}


def scores(level: int, count: int, scorer: Scorer) -> tuple[str, str]:
    """That of the best fixed answer, and that of each task's own solution."""
    made = list(generate("metic.asm", train_size=count, test_size=count, options={"levels": level}))
    common = Counter(row.solution for split, row in made if split == "train")
    fixed = [*map(as_response, IDLE), *(answer for answer, _ in common.most_common(CANDIDATES))]
    verdicts = [
        [scorer.score(row.answered(answer)) for answer in (row.solution, *fixed)]
        for split, row in made
        if split == "test"
    ]
    own, *others = (
        sum(v.status == "pass" for v in column) for column in zip(*verdicts, strict=True)
    )
    return f"{max(others) / count:.2f}", f"{own / count:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run that only prints")
    quick = parser.parse_args().quick
    drawn, tested = (100, 2) if quick else (5000, 20)
    with Scorer(workers=1, cache=False) as scorer:
        table = [
            (level, *shape_cells(shapes(level, drawn)), *scores(level, tested, scorer))
            for level in LEVELS
        ]
    if quick:
        print(*table, sep="\n")
    else:
        publish("shapes", (*HEADER, "gcc's solution"), table, page_of("metic"))


if __name__ == "__main__":
    main()
