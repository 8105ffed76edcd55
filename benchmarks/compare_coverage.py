"""How often the interval of `compare` holds the true difference, in simulated evaluations."""

from typing import NamedTuple

import numpy as np
from _tables import publish

from magnon_verl.core.evaluation.statistics import paired_interval

TRIALS = 4000


class World(NamedTuple):
    """A task's chance to pass is drawn on the logit scale, and so is B's gain on it."""

    name: str
    tasks: int
    samples: int
    level: float = 0
    gain: float = 0.5
    per_origin: int = 1


WORLDS = [
    World("a gain", 20, 1),
    World("a gain", 156, 1),
    World("a gain", 1000, 1),
    World("a gain", 20, 8),
    World("a gain", 156, 8),
    World("no gain", 156, 1, gain=0),
    World("a large gain", 50, 4, gain=3),
    World("few fails", 14, 4, level=3.5),
    World("few passes", 156, 1, level=-4.5),
    World("few passes", 156, 8, level=-4.5),
    World("10 tasks to an origin", 200, 4, per_origin=10),
    World("10 tasks to an origin", 60, 1, per_origin=10),
]


def chances(world: World, origins: int, rng: np.random.Generator) -> np.ndarray:
    """A's and B's, by origin and task. Tasks of one origin share most of their luck."""

    def spread(scale: float) -> np.ndarray:
        shared = rng.normal(size=(origins, 1))
        return scale * (0.8 * shared + 0.6 * rng.normal(size=(origins, world.per_origin)))

    a = world.level + spread(2)
    return 1 / (1 + np.exp(-np.array([a, a + world.gain + spread(1)])))


def main() -> None:
    rng, rows = np.random.default_rng(0), []
    for world in WORLDS:
        a, b = chances(world, 2_000_000 // world.per_origin, rng)
        truth, covered, widths = (b - a).mean(), 0, []
        for _ in range(TRIALS):
            drawn = chances(world, world.tasks // world.per_origin, rng)
            a, b = rng.binomial(world.samples, drawn) / world.samples
            low, high = paired_interval((b - a).tolist())
            covered += low <= truth <= high
            widths.append(high - low)
        figures = f"{100 * truth:+z.1f}", f"{50 * np.mean(widths):.1f}", f"{covered / TRIALS:.1%}"
        rows.append((world.name, world.tasks, world.samples, *figures))
    header = ("case", "tasks", "samples", "true difference", "half width", "covered")
    publish("compare-coverage", header, rows)


if __name__ == "__main__":
    main()
