"""Finds training tasks that repeat a benchmark's, in their wording or in their code."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from magnon_verl.core.data.task_code import code_features
from magnon_verl.core.machinery.near_copies import FeatureIndex
from magnon_verl.core.protocol.rows import TaskRow

# Symbols count, for formulas and boards; quotes and the punctuation after a word do not.
_TOKEN = re.compile(r"\w+|(?<![\w)])[.,:;?!]|[^\w\s.,:;?!`'\"\u2018-\u201f]")
_RUN = 5
_MAX_SHARERS = 30
_TELLING_CHARS = 120


@dataclass(frozen=True)
class Overlap:
    """A training task, the benchmark task that it is most like, and how."""

    id: str
    benchmark_id: str
    how: str


def find_overlaps(
    tasks: Sequence[TaskRow], benchmark: Sequence[TaskRow], threshold: float = 0.6
) -> Iterator[Overlap]:
    """Tasks with a benchmark task's prompt or payload, or with most of its wording or code.

    Wording is compared in runs of five words. Runs that many prompts share, such as
    instructions, count for little or nothing. Code is compared by the features that its reward
    gives, which leave out names, comments and layout.
    """
    prompts = [_words(row) for row in benchmark]
    by_prompt = {words: row.id for words, row in zip(prompts, benchmark, strict=True) if words}
    # A short payload, such as the answer 18, recurs by chance; a shared one is a shared harness.
    payloads = Counter(map(_payload, benchmark))
    by_payload = {
        payload: row.id
        for row in benchmark
        if len(payload := _payload(row)) >= _TELLING_CHARS and payloads[payload] == 1
    }
    wordings = [_words(row) for row in tasks]
    index = _Index(list(by_prompt), set(wordings))
    ids = list(by_prompt.values())
    pieces = {piece: row.id for row in reversed(benchmark) for piece in code_features(row)}
    code, owners = FeatureIndex(list(pieces)), list(pieces.values())
    for row, words in zip(tasks, wordings, strict=True):
        if words in by_prompt:
            yield Overlap(row.id, by_prompt[words], "the same prompt")
        elif same := by_payload.get(_payload(row)):
            yield Overlap(row.id, same, "the same task")
        elif (closest := index.closest(words)) and closest[0] >= threshold:
            yield Overlap(row.id, ids[closest[1]], f"{closest[0]:.0%} of its wording")
        elif pieces:
            copies = [found for piece in code_features(row) for found in code.similar_to(piece)]
            for share, number in sorted(copies)[-1:]:
                yield Overlap(row.id, owners[number], f"{share:.0%} of its code")


class _Index:
    def __init__(self, prompts: Sequence[tuple[str, ...]], others: set[tuple[str, ...]]) -> None:
        holders: dict[int, list[int]] = defaultdict(list)
        for number, words in enumerate(prompts):
            for run in _runs(words):
                holders[run].append(number)
        elsewhere = Counter(run for words in others for run in _runs(words) if run in holders)
        self._holders = {
            run: numbers
            for run, numbers in holders.items()
            if len(numbers) <= min(max(len(prompts) / 2, 1), _MAX_SHARERS)
            and elsewhere[run] <= max(len(others) / 2, 2)
        }
        self._totals = [0.0] * len(prompts)
        for numbers in self._holders.values():
            for number in numbers:
                self._totals[number] += len(numbers) ** -2

    def closest(self, words: tuple[str, ...]) -> tuple[float, int] | None:
        """The largest share of one prompt's wording that these words hold, and which prompt's."""
        shared: dict[int, float] = defaultdict(float)
        for run in _runs(words):
            for number in (numbers := self._holders.get(run, [])):
                shared[number] += len(numbers) ** -2
        # A prompt with next to no wording of its own cannot be recognised by it.
        shares = ((weight / max(self._totals[n], _RUN), n) for n, weight in shared.items())
        return max(((round(share, 9), n) for share, n in shares), default=None)


def _words(row: TaskRow) -> tuple[str, ...]:
    text = "\n".join(message.content for message in row.messages if message.role != "system")
    return tuple(_TOKEN.findall(unicodedata.normalize("NFKC", text).casefold()))


def _runs(words: tuple[str, ...]) -> set[int]:
    return {hash(words[at : at + _RUN]) for at in range(len(words) - _RUN + 1)}


def _payload(row: TaskRow) -> str:
    own = {key: value for key, value in row.task.items() if key not in ("seed", "reward")}
    return json.dumps(own, sort_keys=True)
