"""Makes a workbench on which a module's own tests judge its variants."""

import json
import re
from collections.abc import Sequence
from itertools import count

from pydantic import JsonValue

from magnon_verl.core.api import ScoringBackend
from magnon_verl.volterra.cosim.task import TEST_MODULE
from magnon_verl.volterra.mining.definitions import Definition
from magnon_verl.volterra.mining.module import configurations
from magnon_verl.volterra.mining.options import RtlOptions
from magnon_verl.volterra.mining.suites.makefile import INSIDE, Suite
from magnon_verl.volterra.mining.syntax import Unusable
from magnon_verl.volterra.mining.workbench import Workbench
from magnon_verl.volterra.verilog.hole import as_response

COCOTB = "volterra.cocotb"

_MEASURED = re.compile(r"measured (\d+) tests, (\d+) ns, ([\d.]+) s")
# A right design may take longer than the original, as with one more stage.
_PATIENCE = 2


def suite_bench(
    definition: Definition,
    needs: Sequence[Definition],
    suite: Suite,
    scorer: ScoringBackend,
    options: RtlOptions,
) -> Workbench:
    """The module under its Makefile's parameters. Raises `Unusable` if its tests cannot judge."""
    module = next(configurations(definition, needs, suite.parameters))
    files, modules = dict(suite.files), list(suite.modules)
    if f"{TEST_MODULE}.py" in files:
        files["own_test_design.py"] = files.pop(f"{TEST_MODULE}.py")
        modules = ["own_test_design" if name == TEST_MODULE else name for name in modules]

    def task(**env: str) -> dict[str, JsonValue]:
        variables = suite.env | {"SUITE_MODULES": " ".join(modules)} | env
        run: dict[str, JsonValue] = {"parameters": {**module.parameters}, "env": {**variables}}
        return {
            "top": module.name,
            "tests": (INSIDE / "run_suite.py").read_text(encoding="utf-8"),
            "files": {**files},
            "library": module.library,
            "runs": [run | {"plusargs": {**suite.plusargs}}],
            "timescale": suite.timescale,
        }

    bench = Workbench(module, scorer, options)
    limits: dict[int, int] = {}
    spent = 0.0
    for place in count():
        verdict = bench.score(COCOTB, task(SUITE_MEASURE=str(place)), as_response(module.text))
        if not (measured := _MEASURED.search(verdict.feedback)):
            if limits:
                break
            raise Unusable("its own tests do not pass", _with_advice(verdict.feedback))
        spent += float(measured[3])
        if limits and spent > options.tests_cpu_s:
            break
        limits[place] = _PATIENCE * int(measured[2]) + 1000
        if place + 1 == int(measured[1]):
            break
    whole = task(SUITE_LIMITS_NS=json.dumps(limits))
    whole |= {"reference": module.text, "check_reference": False}
    return Workbench(module, scorer, options, reward=COCOTB, task=whole)


def _with_advice(feedback: str) -> str:
    if missing := re.search(r"No module named '([\w.]+)'", feedback):
        return (
            f"they import {missing[1]}. Install it beside magnon-verl; the extra `drivers` has "
            "cocotbext-axi, cocotbext-uart and cocotb-test."
        )
    return feedback
