"""Runs the tests inside the simulator and reports on a socket, which no design can reach.

cocotb's own regression manager runs and judges the tests; only its bookkeeping is replaced.
"""

import _thread
import ast
import builtins
import itertools
import json
import logging
import os
import random
import re
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import cocotb
import cocotb._init
import cocotb._shutdown
import cocotb.handle
import cocotb.regression
import cocotb.simulator
import magnon_verl_clock  # type: ignore[import-not-found]
import magnon_verl_cocotb1  # type: ignore[import-not-found]
from _pytest.pathlib import fnmatch_ex
from cocotb.regression import RegressionManager, RegressionMode
from cocotb.simtime import get_sim_time
from magnon_verl_messages import describe  # type: ignore[import-not-found]

_WATCH_S = 0.05
_PROBE_CPU_S = 10
_FAILURES_SHOWN = 3
_OPTIONAL = (
    *(ast.IfExp, ast.BoolOp, ast.Lambda, ast.NamedExpr),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)


class Touched(Exception):
    """In a probe, the tests have looked at the design: what follows depends on the answer."""


class Manager(RegressionManager):
    """Counts outcomes where cocotb would log them and write them to a file."""

    touched = False

    def __init__(self, orders: dict[str, Any]) -> None:
        super().__init__()
        self.orders = orders
        self.planned = 0
        self.shown: list[dict[str, object]] = []

    def load(self) -> None:
        """Import the tests and count those that are to run."""
        self.discover_tests(*self.orders["modules"])
        tests = [test for test in self._test_queue if not test.skip]
        if pattern := self.orders["filter"]:
            self.add_filters(pattern)
            self.set_mode(RegressionMode.TESTCASE)
            tests = [test for test in self._test_queue if re.search(pattern, test.fullname)]
        self.planned = len(tests)
        if self.orders["probe"]:
            _require_cocotb_names(self.orders["tests"])
            for test in tests:
                _require_names(test.func)

    def _log_test_start(self) -> None:
        Manager.touched = False

    def _record_test_passed(self, *_: object, **__: object) -> None:
        self.passed += 1

    def _record_test_xfail(self, *_: object, **__: object) -> None:
        self.passed += 1

    def _record_test_skipped(self, *_: object, **__: object) -> None:
        self.skipped += 1

    def _record_test_init_failed(self) -> None:
        Manager.touched = False
        self._record_test_failed(result=sys.exception(), msg="could not start")

    def _record_test_failed(self, *_: object, **found: Any) -> None:
        if self.orders["probe"] and Manager.touched:
            return
        self.failures += 1
        if len(self.shown) < _FAILURES_SHOWN:
            error = found["result"]
            message = describe(error, self.orders["tests"]) if error else found["msg"]
            name, now = self._test.name[:100], get_sim_time("ns")
            self.shown.append({"test": name, "time_ns": now, "message": message})
        if self.orders["stop_at_failure"]:
            self._tear_down()

    def _tear_down(self) -> None:
        counts = {"planned": self.planned, "passed": self.passed, "failed": self.failures}
        _report("finished", **counts, failures=self.shown)


@cache
def warm_up() -> None:
    """Do the work that is the same for every job."""
    magnon_verl_clock.install()
    Manager.setup_pytest_assertion_rewriting()
    magnon_verl_cocotb1.install()
    # Compiling the pattern would cost each job more than loading its tests does.
    fnmatch_ex(os.environ["COCOTB_REWRITE_ASSERTION_FILES"], "/")
    # Nobody reads the log, and some tests spend most of their time writing it.
    logging.disable(logging.INFO)


def run() -> None:
    """cocotb's entry point, called when the simulation starts."""
    orders = json.loads(os.environ["MAGNON_VERL_JOB"])
    warm_up()
    cocotb._init.init_package_from_simulation()
    null = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(null, stream)
    cocotb.plusargs.update(orders["plusargs"])
    for name, value in orders["env"].items():
        os.environ.setdefault(name, value)
    sys.path.insert(0, orders["tests"])
    _seed_everything()
    if orders["probe"]:
        _stop_at_the_design()
    _thread.start_new_thread(_watch, (_thread.get_ident(), orders["stall_s"], orders["probe"]))
    manager = cocotb.regression._manager_inst = Manager(orders)
    try:
        manager.load()
    except BaseException as error:
        outcome = "inconclusive" if Manager.touched else "unloadable"
        _report(outcome, message=describe(error, orders["tests"]))
    manager.start_regression()
    cocotb._shutdown.register(manager._on_sim_end)


def _report(outcome: str, **fields: object) -> NoReturn:
    os.write(
        int(os.environ["MAGNON_VERL_REPORT"]), json.dumps({"outcome": outcome, **fields}).encode()
    )
    # Nothing is left to do, and the design's `final` blocks need not run.
    os._exit(0)


def _watch(main_thread: int, stall_s: float, probe: bool) -> None:
    """End a simulation that burns CPU time within one time step. Time in the tests is exempt."""
    step, spent = None, 0.0
    started = before = time.process_time()
    while True:
        time.sleep(_WATCH_S)
        now, current = time.process_time(), cocotb.simulator.get_sim_time()
        if probe and now - started > _PROBE_CPU_S:
            _report("inconclusive")
        if current != step:
            step, spent = current, 0.0
        elif main_thread not in sys._current_frames():
            # A long call in the tests can hold this thread up; the design is not to pay for it.
            spent += min(now - before, 2 * _WATCH_S)
            if spent > stall_s:
                _report("stalled", message=f"{get_sim_time('ns'):g} ns")
        before = now


def _seed_everything() -> None:
    """cocotb seeds the `random` module; this covers the other places where tests get a seed."""
    seeds, original = random.Random(cocotb.RANDOM_SEED), random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        original(self, seeds.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    random.seed = random._inst.seed
    # NumPy and `secrets` draw on these.
    os.urandom = random._urandom = seeds.randbytes  # type: ignore[attr-defined]
    # `random.seed(time.time())` is common. This clock advances a millisecond at each reading.
    time.time_ns = itertools.count((2**30 + seeds.getrandbits(28)) * 10**9, 10**6).__next__
    time.time = lambda: time.time_ns() / 1e9


def _stop_at_the_design() -> None:
    def touch(*_: object, **__: object) -> NoReturn:
        Manager.touched = True
        raise Touched

    for method in ("_get", "_discover_all"):
        setattr(cocotb.handle._HierarchyObjectBase, method, touch)


def _require_names(function: Any) -> None:
    """Raise `NameError` if a test cannot reach its end without using an undefined name."""
    code = getattr(function, "__code__", None)
    if not code or not Path(code.co_filename).is_file():
        return
    known = {*code.co_varnames, *code.co_cellvars, *code.co_freevars, *dir(builtins)}
    known |= function.__globals__.keys()
    waiting: list[ast.AST] = []
    for node in ast.walk(ast.parse(Path(code.co_filename).read_bytes())):
        if isinstance(node, ast.Global):
            known.update(node.names)
        elif isinstance(node, ast.AsyncFunctionDef) and code.co_firstlineno == min(
            [node.lineno, *(each.lineno for each in node.decorator_list)]
        ):
            waiting += reversed(node.body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name) and node.id not in known:
            raise NameError(f"name {node.id!r} is not defined (line {node.lineno})")
        if isinstance(node, ast.For):
            waiting += reversed([node.iter, *node.body])
        elif isinstance(node, ast.Assert):
            waiting.append(node.test)
        elif isinstance(node, ast.Expr | ast.Assign | ast.AugAssign | ast.expr | ast.keyword):
            waiting += () if isinstance(node, _OPTIONAL) else ast.iter_child_nodes(node)
        elif any(isinstance(n, ast.Return | ast.Break | ast.Continue) for n in ast.walk(node)):
            return


def _require_cocotb_names(folder: str) -> None:
    """Raise `AttributeError` if a test file uses a name that this cocotb does not have."""
    for module in list(sys.modules.values()):
        file = vars(module).get("__file__") or ""
        if not file.startswith(folder):
            continue
        text = Path(file).read_text()
        for node in ast.walk(ast.parse(text)):
            if not isinstance(node, ast.Attribute) or not isinstance(node.ctx, ast.Load):
                continue
            owner = sys.modules.get(ast.unparse(node.value)) if _is_cocotb(node.value) else None
            # A file that quotes the name asks whether it is there.
            guard = rf"['\"]{node.attr}['\"]|except AttributeError"
            if owner and not hasattr(owner, node.attr) and not re.search(guard, text):
                raise AttributeError(
                    f"cocotb {cocotb.__version__} has no {ast.unparse(node)} (line {node.lineno})"
                )


def _is_cocotb(node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name) and node.id == "cocotb"
