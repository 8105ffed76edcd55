"""CPU time of `metic.asm` beside building the function, and how much gcc output it certifies."""

import argparse
import resource
import subprocess
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from statistics import mean, median, quantiles
from typing import TypeVar

from _tables import publish

from magnon_verl.core.machinery.folders import scratch
from magnon_verl.metic.listing import as_response
from magnon_verl.metic.mutations import mutants
from magnon_verl.metic.rewards import AsmReward
from magnon_verl.metic.task import AsmTask
from magnon_verl.metic.toolchain import COMPILER, GCC, compile_c

FUNCTIONS = Path(__file__).parent.parent / "packages/verl-metic/tests/functions.c"
HEADERS = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"
LEVELS = ("-O1", "-O2", "-Os")
BUILDING = "building at -O0 and -O2, with no sandbox"

T = TypeVar("T")


def used_ms() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return 1000 * sum(usage.ru_utime + usage.ru_stime for usage in usages)


def build(source: str) -> None:
    with scratch() as folder:
        (folder / "f.c").write_text(source)
        for level in ("-O0", "-O2"):
            subprocess.run([COMPILER.path(GCC), level, "-c", "f.c"], cwd=folder, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run on four functions")
    quick = parser.parse_args().quick
    parts = FUNCTIONS.read_text().split("\n// ")[1 : 5 if quick else None]
    times: dict[str, list[float]] = {}

    def timed(what: str, work: Callable[[], T]) -> T:
        start = used_ms()
        result = work()
        times.setdefault(what, []).append(used_ms() - start)
        return result

    reward = AsmReward()
    warm = reward.prepare(AsmTask(source="int f(int x) { return x; }", function="f"))
    reward.score(warm, "f: mov %edi, %eax; ret")
    outcomes: dict[str, Counter[str]] = {level: Counter() for level in LEVELS}
    missed: dict[str, list[str]] = {level: [] for level in LEVELS}
    for name, body in (part.split("\n", 1) for part in parts):
        task = AsmTask(source=HEADERS + body, function="f")
        timed(BUILDING, partial(build, task.source))
        prepared = timed("preparing the task, once", partial(reward.prepare, task))
        for level in LEVELS:
            listing = compile_c(task.source, ["-S", level])[0].decode()
            verdict = timed("gcc's answer", partial(reward.score, prepared, as_response(listing)))
            refuted = "counterexample" in verdict.details
            outcomes[level]["refuted" if refuted else verdict.status] += 1
            if verdict.status != "pass":
                missed[level].append(f"`{name}` ({verdict.reason})")
        for mutant, _ in islice(mutants(listing, Random(name)), 2):
            timed("a mutated answer", partial(reward.score, prepared, as_response(mutant)))

    costs = [
        (
            what,
            len(ms),
            *map(round, (median(ms), quantiles(ms, n=10)[-1], mean(ms))),
            f"{median(ms) / median(times[BUILDING]):.2f}",
        )
        for what, ms in times.items()
    ]
    certified = [
        (level, len(parts), seen["pass"], seen["refuted"], ", ".join(missed[level]) or "none")
        for level, seen in outcomes.items()
    ]
    if quick:
        print(*costs, *certified, sep="\n")
        return
    header = ("CPU time of", "count", "median ms", "90th percentile", "mean", "median / building")
    publish("asm-time", header, costs)
    publish(
        "asm-certified", ("gcc", "functions", "certified", "refuted", "not certified"), certified
    )


if __name__ == "__main__":
    main()
