"""Resident memory of one `infera.lean` worker, over many proofs and many sets of imports."""

import argparse
from collections.abc import Iterator
from contextlib import suppress

import psutil
from _tables import publish

from magnon_verl.core import Sample
from magnon_verl.core.data.generate import generate
from magnon_verl.core.machinery.processes import ProcessTree
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.infera.toolchain import LEAN


def resident_mb() -> float:
    """The worker and all under it. Pages that checkers share count once for each."""
    return sum(ProcessTree(child.pid).usage().memory_mb for child in psutil.Process().children())


def checkers() -> set[int]:
    """Without those that have just been killed, and hold no memory while they wait to be reaped."""
    found = set()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.name().startswith("checker-") and child.memory_info().rss:
                found.add(child.pid)
    return found


def many_proofs(count: int) -> Iterator[tuple[str, int, int]]:
    started: set[int] = set()
    with Scorer(workers=1, cache=False) as scorer:
        for done, (_, row) in enumerate(generate("infera.lean", train_size=count, test_size=0), 1):
            task = {**row.task, "header": f"import Std\n{row.task.get('header', '')}"}
            sample = row.model_copy(update={"task": task}).answered(row.solution or "")
            verdict = scorer.score(sample)
            assert verdict.status == "pass", verdict
            if done % (count // 8) == 0:
                started |= checkers()
            if done in (count // 4, count):
                yield f"after {done} proofs under `import Std`", round(resident_mb()), len(started)


def many_headers(count: int) -> Iterator[tuple[str, int, int]]:
    library = LEAN.prefix() / "lib" / "lean"
    files = sorted(library.glob("Std/Data/**/*.olean"))
    most = 0.0
    with Scorer(workers=1, cache=False) as scorer:
        for done, file in enumerate(files[:: len(files) // count][:count], 1):
            module = ".".join(file.relative_to(library).with_suffix("").parts)
            task = {"header": f"import {module}", "formal_statement": "theorem t : 1 < 2 := by"}
            verdict = scorer.score(
                Sample(id="t", reward="infera.lean", task=task, response="omega")
            )
            assert verdict.status == "pass", verdict
            most = max(most, resident_mb())
            if done in (count // 2, count):
                yield f"at most, over {done} sets of imports", round(most), len(checkers())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run")
    quick = parser.parse_args().quick
    rows = [*many_proofs(16 if quick else 200), *many_headers(4 if quick else 16)]
    if quick:
        print(*rows, sep="\n")
    else:
        publish("lean-memory", ("load", "resident MiB", "checkers"), rows)


if __name__ == "__main__":
    main()
