"""CPU time to score an answer, beside the `prov` library's own load and `unified()` check of it,
and what answers that take no reading of the log earn."""

import argparse
import time
from collections import defaultdict
from statistics import mean

from _tables import publish
from prov.model import ProvDocument

from magnon_verl.core import final_answer
from magnon_verl.core.data.generate import generate
from magnon_verl.mouseion.rewards import LineageReward, LineageTask

SHORTCUTS = ("an empty document", "a single link", "every pair linked")


def measure(level, count):
    reward, options = LineageReward(), {"levels": level}
    ours = library = links = 0
    earned = defaultdict(list)
    for _, row in generate("mouseion.lineage", train_size=count, test_size=0, options=options):
        prepared = reward.prepare(LineageTask.model_validate(row.task))
        text = final_answer(row.solution)
        links += len(prepared.required)
        start = time.process_time()
        assert reward.score(prepared, row.solution).status == "pass"
        middle = time.process_time()
        ProvDocument.deserialize(content=text, format="provn").unified()
        ours, library = ours + middle - start, library + time.process_time() - middle
        for wrong in reward.trivial_answers(prepared, row.solution):
            earned[wrong.description].append(reward.score(prepared, wrong.response).score)
    times = (f"{1000 * total / count:.2f}" for total in (ours, library))
    scores = (f"{mean(earned[s]):.2f} / {max(earned[s]):.2f}" for s in SHORTCUTS)
    return level, f"{links / count:.0f}", *times, f"{ours / library:.1f}", *scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run that only prints")
    quick = parser.parse_args().quick
    show = print if quick else publish
    header = ("level", "links", "score, ms", "`prov` load and `unified()`, ms", "ratio")
    header += tuple(f"{name}: mean / best" for name in SHORTCUTS)
    show("mouseion", header, [measure(level, 3 if quick else 100) for level in (1, 2, 3)])


if __name__ == "__main__":
    main()
