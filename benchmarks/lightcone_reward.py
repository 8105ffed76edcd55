"""CPU time to score a drill, beside PyYAML's `safe_load` of the answer, and what idling earns."""

import argparse
from time import process_time

import yaml
from _tables import publish

from magnon_verl.core import final_answer
from magnon_verl.core.data.generate import generate
from magnon_verl.lightcone.composition.compose import LEVELS
from magnon_verl.lightcone.rewards import DrillReward
from magnon_verl.lightcone.scenario import DrillTask


def measure(row):
    reward, task = DrillReward(), DrillTask.model_validate(row.task)
    start = process_time()
    assert reward.score(task, row.solution).status == "pass"
    scored = process_time()
    yaml.safe_load(final_answer(row.solution))
    loaded = process_time()
    idle = max(reward.score(task, a.response).score for a in reward.trivial_answers(task, None))
    return 1000 * (scored - start), 1000 * (loaded - scored), idle


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run that only prints")
    quick = parser.parse_args().quick
    show = print if quick else publish
    count = 2 if quick else 100
    rows = []
    for level in LEVELS:
        made = generate("lightcone.drill", train_size=count, test_size=0, options={"levels": level})
        ours, library, idle = zip(*(measure(row) for _, row in made), strict=True)
        means = (f"{sum(times) / count:.2f}" for times in (ours, library))
        rows.append((level, *means, f"{sum(ours) / sum(library):.1f}", f"{max(idle):.2f}"))
    header = ("level", "score, ms", "`safe_load`, ms", "ratio", "best score of an idle answer")
    show("lightcone", header, rows)


if __name__ == "__main__":
    main()
