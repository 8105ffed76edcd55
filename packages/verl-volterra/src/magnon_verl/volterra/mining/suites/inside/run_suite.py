"""Runs a repository's cocotb tests, each with a limit on its simulated time.

Many tests wait for ever on a wrong design. The limit makes that a quick failure.
"""

import importlib
import json
import os
import time
from typing import Any

from cocotb._decorators import Test, TestGenerator
from cocotb.simtime import get_sim_time
from cocotb.triggers import SimTimeoutError, with_timeout


def _tests() -> list[Any]:
    found: list[Any] = []
    for name in os.environ["SUITE_MODULES"].split():
        for member in list(vars(importlib.import_module(name)).values()):
            if isinstance(member, TestGenerator):
                found += member.generate_tests()
            elif isinstance(member, Test):
                found.append(member)
    return [test for test in found if not test.skip]


def _limit(test: Any, limit_ns: int) -> Any:
    body = test.func

    async def limited(*args: Any, **kwargs: Any) -> None:
        start = get_sim_time("ns")
        try:
            await with_timeout(body(*args, **kwargs), limit_ns, "ns", round_mode="ceil")
        except SimTimeoutError:
            if get_sim_time("ns") - start < limit_ns - 1:
                raise
            raise AssertionError(f"it was still waiting after {limit_ns} ns") from None

    test.func = limited
    return test


def _measure(test: Any, count: int) -> Any:
    """A failure's message is the only thing that a test can report."""
    body = test.func

    async def measured(dut: Any, *args: Any, **kwargs: Any) -> None:
        dir(dut)
        start = time.process_time()
        await body(dut, *args, **kwargs)
        spent = time.process_time() - start
        raise AssertionError(f"measured {count} tests, {get_sim_time('ns'):.0f} ns, {spent:.3f} s")

    test.func, test.expect_fail, test.expect_error = measured, False, ()
    return test


def _chosen() -> dict[str, Any]:
    tests = _tests()
    if place := os.environ.get("SUITE_MEASURE"):
        return {"test": _measure(tests[int(place)], len(tests))}
    limits = json.loads(os.environ["SUITE_LIMITS_NS"])
    return {f"test_{place}": _limit(tests[int(place)], limit) for place, limit in limits.items()}


globals().update(_chosen())
