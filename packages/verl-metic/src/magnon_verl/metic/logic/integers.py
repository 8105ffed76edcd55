"""Decides a condition with cvc5, as integer arithmetic.

Division by a constant against multiplication by its reciprocal defeats bit-blasting, but is a small
linear problem over the integers. What has no linear form becomes a free number. That only adds
solutions, so "none" still holds, and the caller checks any solution that comes back.
"""

import json
import os
import signal
import warnings
from dataclasses import dataclass
from typing import Any

import cvc5
from cvc5 import Kind

from magnon_verl.core.native import sandbox
from magnon_verl.metic.logic.terms import Term, ones, signed, variables, walk


def solve(condition: Term, cpu_s: float) -> dict[Term, int] | None:
    """Values that may make the condition true, or None if none do. Raises `TimeoutError`."""
    unknowns = variables(condition)
    reader, writer = os.pipe()
    # cvc5 has no limit on CPU time, so it gets a process that the kernel ends.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_PROF, max(cpu_s, 0.001))
            with open(writer, "w") as pipe:
                json.dump(_decide(condition, unknowns), pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader) as pipe:
        reply = pipe.read()
    status = os.waitpid(child, 0)[1]
    sandbox.raise_if_killed("cvc5", status)
    if status or not reply:
        raise TimeoutError
    values = json.loads(reply)
    return None if values is None else dict(zip(unknowns, values, strict=True))


def _decide(condition: Term, unknowns: list[Term]) -> list[int] | None:
    problem = _Problem()
    for term in walk([condition]):
        problem.made[term] = problem.translate(term)
    problem.solver.assertFormula(problem.holds(condition))
    result = problem.solver.checkSat()
    if result.isUnsat():
        return None
    if not result.isSat():
        raise TimeoutError
    return [problem.solver.getValue(problem.made[u].term).getIntegerValue() for u in unknowns]


@dataclass(frozen=True)
class _Number:
    """An integer and its range. It stands for a term if they agree modulo 2 to the term's width."""

    term: Any
    least: int
    most: int


class _Problem:
    def __init__(self) -> None:
        self.manager = cvc5.TermManager()
        self.apply = self.manager.mkTerm
        self.solver = cvc5.Solver(self.manager)
        self.solver.setLogic("QF_LIA")
        self.solver.setOption("produce-models", "true")
        self.made: dict[Term, _Number] = {}
        self._quotients: dict[tuple[_Number, int], _Number] = {}

    def number(self, value: int) -> _Number:
        return _Number(self.manager.mkInteger(str(value)), value, value)

    def require(self, term: Any, least: int, most: int) -> _Number:
        self.solver.assertFormula(self.apply(Kind.GEQ, term, self.number(least).term))
        self.solver.assertFormula(self.apply(Kind.LEQ, term, self.number(most).term))
        return _Number(term, least, most)

    def free(self, least: int, most: int) -> _Number:
        return self.require(self.manager.mkConst(self.manager.getIntegerSort()), least, most)

    def total(self, constant: int, *parts: tuple[_Number, int]) -> _Number:
        term, least, most = self.number(constant).term, constant, constant
        for part, weight in parts:
            scaled = self.apply(Kind.MULT, self.number(weight).term, part.term)
            term = self.apply(Kind.ADD, term, scaled)
            ends = (part.least * weight, part.most * weight)
            least, most = least + min(ends), most + max(ends)
        return _Number(term, least, most)

    def floor(self, a: _Number, divisor: int) -> _Number:
        least, most = a.least // divisor, a.most // divisor
        if least == most or divisor == 1:
            return a if divisor == 1 else self.number(least)
        if (a, divisor) not in self._quotients:
            quotient = self._quotients[a, divisor] = self.free(least, most)
            self.require(self.total(0, (a, 1), (quotient, -divisor)).term, 0, divisor - 1)
        return self._quotients[a, divisor]

    def read(self, term: Term, as_signed: bool = False) -> _Number:
        """The very value of a term, unsigned or signed."""
        a, size = self.made[term], 1 << term.width
        least = -size // 2 if as_signed else 0
        if least <= a.least and a.most < least + size:
            return a
        wraps = self.floor(self.total(-least, (a, 1)), size)
        return _Number(self.total(0, (a, 1), (wraps, -size)).term, least, least + size - 1)

    def holds(self, condition: Term) -> Any:
        return self.apply(Kind.EQUAL, self.read(condition).term, self.number(1).term)

    def choose(self, truth: Any, a: _Number, b: _Number) -> _Number:
        term = self.apply(Kind.ITE, truth, a.term, b.term)
        return _Number(term, min(a.least, b.least), max(a.most, b.most))

    def bit(self, truth: Any) -> _Number:
        return self.choose(truth, self.number(1), self.number(0))

    def translate(self, term: Term) -> _Number:
        op, width, args = term.op, term.width, term.args
        if op == "const":
            return self.number(term.value)
        if op == "sum":
            weights = (signed(weight, width) for weight in term.weights)
            parts = zip((self.made[arg] for arg in args), weights, strict=True)
            return self.total(signed(term.value, width), *parts)
        if op == "extract":
            return self.floor(self.made[args[0]], 1 << term.value)
        if op == "concat":
            return self.total(0, (self.made[args[0]], 1 << args[1].width), (self.read(args[1]), 1))
        if op == "sext":
            return self.read(args[0], as_signed=True)
        if op == "ite":
            return self.choose(self.holds(args[0]), self.made[args[1]], self.made[args[2]])
        if op in ("eq", "ult", "slt"):
            a, b = (self.read(arg, op == "slt").term for arg in args)
            return self.bit(self.apply(Kind.EQUAL if op == "eq" else Kind.LT, a, b))
        if op in ("and", "or", "xor") and width == 1:
            kind = {"and": Kind.AND, "or": Kind.OR, "xor": Kind.XOR}[op]
            return self.bit(self.apply(kind, *map(self.holds, args)))
        if op in ("or", "xor") and not args[0].most & args[1].most:
            return self.total(0, (self.made[args[0]], 1), (self.made[args[1]], 1))
        if len(args) == 2 and args[1].op == "const" and (found := self._by_constant(term)):
            return found
        return self.free(0, term.most)

    def _by_constant(self, term: Term) -> _Number | None:
        op, (operand, constant) = term.op, term.args
        value, a = constant.value, self.made[operand]
        if op == "xor" and value == ones(term.width):
            return self.total(-1, (a, -1))
        if op == "and" and (cleared := ones(term.width) - value + 1).bit_count() == 1:
            return self.total(0, (self.floor(a, cleared), cleared))
        if op not in ("udiv", "sdiv") or not value:
            return None
        a = self.read(operand, op[0] == "s")
        value = signed(value, term.width) if op[0] == "s" else value
        negative = self.apply(Kind.LT, a.term, self.number(0).term)
        toward_zero = self.choose(negative, self.total(abs(value) - 1, (a, 1)), a)
        size = self.floor(toward_zero if a.least < 0 else a, abs(value))
        return self.total(0, (size, -1 if value < 0 else 1))
