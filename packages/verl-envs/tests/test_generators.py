import ast
import math
import re
from fractions import Fraction as F
from random import Random

import pytest

from magnon_verl.core import GeneratorOptions, InputError
from magnon_verl.core.data.generate import generate
from magnon_verl.envs.calculator import evaluate
from magnon_verl.envs.coding.mutate import off_by_one
from magnon_verl.envs.maths.generate import MathGenerator

# What each sentence says, written apart from the generator's arithmetic. P is a person's count,
# N a number and G the goods.
FACTS = {
    "P has N G": lambda p, n: p == n,
    "P has N packs of N G, and N loose ones": lambda p, a, b, c: p == a * b + c,
    "P and a neighbour have N G together, and P has N more .*": lambda p, a, _, b: p + p - b == a,
    "P and a cousin share N G, so that P has N for every N .*": (
        lambda p, a, _, b, c: p * c == (a - p) * b
    ),
    "If P had N times as many G and then lost N, that would be N more .*": (
        lambda p, a, b, c: a * p - b == p + c
    ),
    "P has N more G than P": lambda p, a, q: p - q == a,
    "P has N fewer G than P": lambda p, a, q: q - p == a,
    "P has N times as many G as P": lambda p, a, q: p == a * q,
    "P has N/N as many G as P": lambda p, a, b, q: p * b == q * a,
    "P has N% more G than P": lambda p, a, q: 100 * (p - q) == a * q,
    "P has N% fewer G than P": lambda p, a, q: 100 * (q - p) == a * q,
    "P has N more than N times as many G as P": lambda p, a, b, q: p - a == b * q,
    "If P gave P N G, .*": lambda p, q, a: p - a == q + a,
    "P and P have N G together": lambda p, q, a: p + q == a,
    "On average, P and P have N G each": lambda p, q, a: p + q == 2 * a,
    "P has as many G as P would need boxes, with at most N .*": (
        lambda p, q, a: p == len(range(0, q, a))
    ),
    "P got all of their G in N days: on the first as many as P has, .* day N more .*": (
        lambda p, days, q, more: p == sum(q + day * more for day in range(days))
    ),
    "P has as many G as P and P together": lambda p, q, r: p == q + r,
    "The number of P's G is the difference between P's and P's": lambda p, q, r: p == abs(q - r),
    "P has the mean of P's and P's .*": lambda p, q, r: 2 * p == q + r,
    "P has N G for each one of P's, less one for each of P's": lambda p, a, q, r: p + r == a * q,
}
QUESTIONS = {
    "How many G does P have": lambda p: p,
    "How many G do P and P have together": lambda p, q: p + q,
    "P sells all of their G at .N each, and pays a fee of .N": lambda p, a, b: p * a - b,
    "The G are worth .N each. How many dollars does P get .* at N%": (
        lambda a, p, off: a * p - F(a * p * off, 100)
    ),
    "P gives away N of their G at once, and then N a day": lambda p, a, b: len(range(a, p, b)),
    "In how many ways can P choose two": lambda p: sum(range(p)),
    "What is the smallest positive number that both N and the number of P's": math.lcm,
    "What fraction of the G that P and P have": lambda p, q: F(p, p + q),
    "P and P put their G in one bag, and N are drawn": (
        lambda p, q, n: math.prod(F(p - k, p + q - k) for k in range(n))
    ),
}


def pattern(wording):
    parts = {"P": "([A-Z][a-z]+)", "N": r"(\d+)", "G": "[a-z]+"}
    return re.sub(r"\b[PNG]\b", lambda found: parts[found[0]], wording)


def rows(name, count, **options):
    return [row for _, row in generate(name, train_size=count, test_size=0, options=options)]


@pytest.mark.parametrize("level", range(1, 6))
def test_the_problem_as_worded_gives_the_counts_and_the_answer(level):
    for row in rows("envs.math", 40, levels=level):
        counts = {name: int(n) for name, n in re.findall(r"(\w+) has .*?(\d+) \w+\.", row.solution)}

        def values(found, counts=counts):
            return [
                int(group) if group.isdigit() else counts.get(group) for group in found.groups()
            ]

        ((asked, answer),) = [
            (found, answer)
            for wording, answer in QUESTIONS.items()
            if (found := re.search(pattern(wording), row.prompt))
        ]
        assert answer(*values(asked)) == F(row.task["answer"]), row.prompt
        checked = 0
        for sentence in row.prompt[: asked.start()].split(". ")[:-1]:
            ((given, holds),) = [
                (values(found), holds)
                for wording, holds in FACTS.items()
                if (found := re.fullmatch(pattern(wording), sentence))
            ]
            if None not in given:  # else it is about someone whom the question does not need
                assert holds(*given), sentence
                checked += 1
        assert (checked, row.tags["level"]) == (len(counts), level)


def test_the_calculator_call_gives_the_answer():
    for row in rows("envs.math", 30, multi_turn=True):
        expression = re.search(r'"expression": "(.*)"', row.solution[0])[1]
        assert evaluate(expression) == F(row.task["answer"])


@pytest.mark.parametrize("name", ["envs.math", "envs.code"])
def test_test_tasks_have_shapes_that_training_lacks(name):
    shapes = {"train": set(), "test": set()}
    for split, row in generate(name, train_size=120, test_size=30):
        shapes[split].add(row.tags["origin"])
    assert len(shapes["train"]) > 90
    assert not shapes["train"] & shapes["test"]


def test_levels_are_checked_and_may_be_left_out():
    assert MathGenerator().draft(Random(0), GeneratorOptions()).tags["level"] in range(1, 6)
    with pytest.raises(InputError, match="levels"):
        rows("envs.math", 1, levels=6)


def test_under_one_in_a_hundred_off_by_one_mutants_pass_a_generated_check():
    tried = passed = 0
    for row in rows("envs.code", 150):
        tests = {}
        exec(row.task["check"], tests)
        source = ast.unparse(ast.parse(row.task["check"]).body[-1])
        for mutant in off_by_one(source):
            changed = {}
            exec(mutant, changed)
            tests["random"].seed(row.task["seed"])
            tried += 1
            try:
                tests["check"](changed["reference"])
            except (AssertionError, ArithmeticError, LookupError, ValueError):
                continue
            passed += 1
    assert tried > 600
    assert passed < tried / 100
