"""CPU time to score a drill, beside PyYAML's `safe_load` of the answer, and what idling earns."""

import argparse
from time import process_time

import yaml

from magnon_verl.core import final_answer
from magnon_verl.core.data.generate import generate
from magnon_verl.lightcone.families import FAMILIES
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
    parser.add_argument("--quick", action="store_true")
    count = 2 if parser.parse_args().quick else 100
    print("| family | score, ms | `safe_load`, ms | ratio | best score of an idle answer |")
    print("|---|--:|--:|--:|--:|")
    for name in FAMILIES:
        made = generate(
            "lightcone.drill", train_size=count, test_size=0, options={"families": name}
        )
        ours, library, idle = zip(*(measure(row) for _, row in made), strict=True)
        means = f"{sum(ours) / count:.2f} | {sum(library) / count:.2f}"
        print(f"| {name} | {means} | {sum(ours) / sum(library):.1f} | {max(idle):.2f} |")


if __name__ == "__main__":
    main()
