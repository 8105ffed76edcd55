"""Functions that filter, transform and reduce a list, tested on sampled inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from random import Random
from typing import Any

from magnon_verl.core import Draft, Generator, GeneratorOptions
from magnon_verl.envs.coding.task import CodeTask


@dataclass(frozen=True)
class _Family:
    """Each step is a wording and an expression; `{n}` is a small number and `{c}` a letter."""

    parameter: str
    takes: str
    filters: tuple[tuple[str, str], ...]
    maps: tuple[tuple[str, str], ...]
    reductions: tuple[tuple[str, str], ...]
    sample: Callable[[Random], Any]


_ANY_LIST = (
    ("them as a list, in their order", "kept"),
    ("them as a list, in reverse order", "kept[::-1]"),
    ("the distinct ones as a sorted list", "sorted(set(kept))"),
    ("the first {n} of them as a list, or all if there are fewer", "kept[:{n}]"),
    ("the last of them, or None if there are none", "kept[-1] if kept else None"),
)
_FAMILIES = {
    "numbers": _Family(
        "numbers",
        "a list of integers",
        (
            ("are even", "x % 2 == 0"),
            ("are odd", "x % 2 == 1"),
            ("are negative", "x < 0"),
            ("are greater than {n}", "x > {n}"),
            ("are at most {n}", "x <= {n}"),
            ("are multiples of {n}", "x % {n} == 0"),
            ("are not multiples of {n}", "x % {n} != 0"),
            ("lie between -{n} and {n} inclusive", "abs(x) <= {n}"),
            ("occur only once in the list", "numbers.count(x) == 1"),
        ),
        (
            ("square each", "x * x"),
            ("add {n} to each", "x + {n}"),
            ("multiply each by {n}", "x * {n}"),
            ("subtract each from {n}", "{n} - x"),
            ("replace each with its distance from {n}", "abs(x - {n})"),
            ("divide each by {n}, rounding down", "x // {n}"),
        ),
        (
            *_ANY_LIST,
            ("their sum", "sum(kept)"),
            ("the largest, or None if there are none", "max(kept, default=None)"),
            ("the smallest, or None if there are none", "min(kept, default=None)"),
            ("the list of their running totals", "[sum(kept[: i + 1]) for i in range(len(kept))]"),
        ),
        lambda rng: [rng.randint(-12, 12) for _ in range(6)],
    ),
    "words": _Family(
        "words",
        "a list of lower-case words",
        (
            ("have more than {n} letters", "len(x) > {n}"),
            ("have an even number of letters", "len(x) % 2 == 0"),
            ("contain the letter {c}", "'{c}' in x"),
            ("do not contain the letter {c}", "'{c}' not in x"),
            ("do not end in {c}", "x[-1] != '{c}'"),
            ("repeat no letter", "len(set(x)) == len(x)"),
        ),
        (
            ("reverse each", "x[::-1]"),
            ("put each in upper case", "x.upper()"),
            ("capitalise each", "x.capitalize()"),
            ("cut each to at most {n} letters", "x[:{n}]"),
            ("move the first letter of each to its end", "x[1:] + x[0]"),
            ("sort the letters of each", "''.join(sorted(x))"),
        ),
        (
            *_ANY_LIST,
            ("them joined by hyphens", "'-'.join(kept)"),
            ("the first of the longest, or '' if there are none", "max(kept, key=len, default='')"),
            ("a dict from each to its length", "{{x: len(x) for x in kept}}"),
        ),
        lambda rng: rng.sample(
            ["salt", "tree", "lantern", "on", "stories", "nest", "relations", "tea", "roost"], 4
        ),
    ),
}


class CodeGenerator(Generator[GeneratorOptions]):
    """Small list-processing functions. Test tasks combine their steps in unseen ways."""

    def draft(self, rng: Random, options: GeneratorOptions) -> Draft:
        kind = rng.choice(list(_FAMILIES))
        family = _FAMILIES[kind]
        steps = [rng.choice(part) for part in (family.filters, family.maps, family.reductions)]
        (keep, test), (change, item), (give, result) = (_filled(step, rng) for step in steps)
        name = rng.choice(("solve", "process", "transform", "digest", "summarise"))
        body = (
            f"({family.parameter}):\n"
            f"    kept = [{item} for x in {family.parameter} if {test}]\n    return {result}"
        )
        namespace: dict[str, Any] = {}
        exec(f"def reference{body}", namespace)
        example = family.sample(rng)
        prompt = (
            f"Write a Python function `{name}({family.parameter})` that takes {family.takes}. "
            f"Keep those that {keep}, {change}, and return {give}.\n"
            f"For example, `{name}({example})` returns `{namespace['reference'](example)!r}`.\n"
            "Give the function in a Python code block."
        )
        tests = resources.files(__package__).joinpath("sampled_check.py.txt").read_text()
        solution = f"```python\ndef {name}{body}\n```"
        return Draft(
            key=repr(steps),
            family=kind,
            prompt=prompt,
            task=CodeTask(
                entry_point=name,
                check=f"{tests}\n\nsample = {kind}\n\n\ndef reference{body}\n",
                seed=rng.randrange(1, 2**30),
                show_assertions=True,
            ),
            solution=[solution] if options.multi_turn else solution,
            tags={"origin": " | ".join(expression for _, expression in steps)},
        )


def _filled(step: tuple[str, str], rng: Random) -> tuple[str, str]:
    values = {"n": rng.randint(2, 7), "c": rng.choice("aeorstln")}
    return step[0].format(**values), step[1].format(**values)
