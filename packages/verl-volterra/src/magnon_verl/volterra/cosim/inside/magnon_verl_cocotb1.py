"""Gives back what cocotb 2 took away, so that tests written for cocotb 1 run as they did.

Only what would be an error or always false in cocotb 2 changes. A name that is still missing is
found before any answer is judged, and makes the task an error.
"""

import functools
import inspect
import operator
from collections.abc import Callable, Generator
from typing import Any

import cocotb
import cocotb.result
import cocotb.task
from cocotb.handle import HierarchyObject, ValueObjectBase
from cocotb.triggers import First, Timer
from cocotb.types import Logic, LogicArray

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift")
_BITWISE = ("and", "or", "xor")
_ORDERINGS = ("lt", "le", "gt", "ge")


class TestFailure(AssertionError):
    """Fails a test."""


class TestError(Exception):
    """Fails a test."""


class ReturnValue(Exception):
    """Returns from a generator-based coroutine."""


def install() -> None:
    """Add cocotb 1's names and operators."""
    test = cocotb.test
    _set(cocotb, fork=cocotb.start_soon, coroutine=_coroutine)
    _set(cocotb, external=cocotb.task.bridge, function=cocotb.task.resume)
    _set(cocotb, test=lambda *arguments, **options: _test(test, *arguments, **options))
    _set(cocotb.result, TestFailure=TestFailure, TestError=TestError, ReturnValue=ReturnValue)
    _allow_zero_delays()
    _treat_values_as_numbers()
    _treat_signals_as_values()


def _set(owner: object, **members: object) -> None:
    for name, member in members.items():
        setattr(owner, name, member)


def _coroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    if not inspect.isgeneratorfunction(function):
        return function

    @functools.wraps(function)
    async def run(*arguments: object, **options: object) -> object:
        return await _drive(function(*arguments, **options))

    return run


async def _drive(generator: Generator[Any, Any, Any]) -> object:
    """Await what a generator yields."""
    resume: Callable[[Any], Any] = generator.send
    value: object = None
    while True:
        try:
            waited = resume(value)
        except (StopIteration, ReturnValue) as end:
            return end.args[0] if end.args else None
        try:
            resume, value = (
                generator.send,
                await (First(*waited) if isinstance(waited, list) else waited),
            )
        except Exception as error:
            resume, value = generator.throw, error


def _test(decorate: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    if arguments:
        return decorate(_coroutine(arguments[0]), *arguments[1:], **options)
    return lambda function: decorate(**options)(_coroutine(function))


def _allow_zero_delays() -> None:
    """`Timer(0)` waited for writes to take effect. The shortest step does the same."""
    start = Timer.__init__

    def init(self: Timer, time: Any, *arguments: Any, **options: Any) -> None:
        if time == 0:
            start(self, 1, "step")
        else:
            start(self, time, *arguments, **options)

    _set(Timer, __init__=init)


def _treat_values_as_numbers() -> None:
    for kind in (Logic, LogicArray):
        for name in (*_ARITHMETIC, *_BITWISE, *_ORDERINGS):
            _add_operator(kind, f"__{name}__", getattr(operator, f"__{name}__"))
        for name in (*_ARITHMETIC, *_BITWISE):
            compute = getattr(operator, f"__{name}__")
            _add_operator(kind, f"__r{name}__", functools.partial(_reflected, compute))
        _set(kind, __neg__=lambda self: -int(self), __abs__=lambda self: int(self))
        _set(kind, value=property(int), get_value=lambda self: int(self), n_bits=property(len))
        _set(kind, get_binstr=lambda self: str(self))
    _set(LogicArray, get_value_signed=LogicArray.to_signed)
    _set(Logic, integer=property(int), binstr=property(str))
    _set(Logic, signed_integer=property(lambda self: -int(self)))


def _reflected(compute: Callable[[Any, Any], object], a: int, b: object) -> object:
    return compute(b, a)


def _add_operator(kind: type, name: str, compute: Callable[[int, Any], object]) -> None:
    own = kind.__dict__.get(name)

    def method(self: Any, other: object) -> object:
        result = own(self, other) if own else NotImplemented
        if result is NotImplemented and isinstance(other, int | float | Logic | LogicArray):
            return compute(int(self), other if isinstance(other, float) else int(other))
        return result

    setattr(kind, name, method)


def _treat_signals_as_values() -> None:
    """`dut.a <= 1`, `dut.a = 1` and `dut.y == 1`."""
    is_same, set_attribute = ValueObjectBase.__eq__, HierarchyObject.__setattr__

    def equals(self: Any, other: object) -> object:
        if isinstance(other, int | Logic | LogicArray):
            return self.value == other
        return is_same(self, other)

    def assign(self: Any, name: str, value: object) -> None:
        if name.startswith("_"):
            set_attribute(self, name, value)
        else:
            getattr(self, name).value = value

    _set(ValueObjectBase, __eq__=equals, __le__=lambda self, value: _set(self, value=value))
    _set(HierarchyObject, __setattr__=assign)
