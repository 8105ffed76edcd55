"""Chooses the samples that a page holds, so that its size does not depend on the run's."""

from collections import defaultdict
from collections.abc import Callable
from itertools import zip_longest
from random import Random

from magnon_verl.core.evaluation.reservoir import Reservoir
from magnon_verl.core.evaluation.showing import MOST_CHARS
from magnon_verl.core.evaluation.transcripts import Stored, Transcript

MOST_SAMPLES = 1000
_MOST_TEXT = 4_000_000


class AnswerPicker:
    """Draws at random, and equally from each split and reason, so that rare ones are there."""

    def __init__(self) -> None:
        rng = Random(0)
        self._drawn: dict[tuple[str, str], Reservoir[Stored]] = defaultdict(
            lambda: Reservoir(MOST_SAMPLES, rng)
        )

    @property
    def seen(self) -> int:
        """How many samples there were to choose from."""
        return sum(drawn.seen for drawn in self._drawn.values())

    def add(self, split: str, sample: Stored) -> None:
        """Offer one more."""
        self._drawn[split, sample.reason].add(sample)

    def chosen(self, transcript: Callable[[Stored, str], Transcript]) -> list[Transcript]:
        """As many as fit a page, from the latest step back."""
        rng = Random(0)
        piles = [
            [(sample, split) for sample in rng.sample(drawn.items, len(drawn.items))]
            for (split, _), drawn in self._drawn.items()
        ]
        in_turn = [pair for layer in zip_longest(*piles) for pair in layer if pair]
        kept, room = [], _MOST_TEXT
        for sample, split in in_turn[:MOST_SAMPLES]:
            kept.append(transcript(sample, split))
            room -= sum(min(len(message.content), MOST_CHARS) for message in kept[-1].messages)
            room -= len(sample.feedback)
            if room < 0:
                break
        return sorted(kept, key=lambda found: (-(found.step or 0), found.task_id))
