"""Turns one CVDP problem into a task row."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pyslang.syntax import SyntaxKind

from magnon_verl.core import TaskRow, explain
from magnon_verl.volterra.cosim.task import TEST_MODULE, CocotbTask, Run
from magnon_verl.volterra.cvdp.harness import Simulation, Unusable, mounted, simulations
from magnon_verl.volterra.verilog.design import Rejected
from magnon_verl.volterra.verilog.flatten import parse
from magnon_verl.volterra.verilog.gate import definitions
from magnon_verl.volterra.verilog.mutate import fenced

_CATEGORIES = ("family", "difficulty")
_VERILOG = (".v", ".sv", ".vh", ".svh")


class _Input(BaseModel):
    prompt: str
    context: dict[str, str] = {}


class _Output(BaseModel):
    context: dict[str, str] = {}
    """The files to write: with the solution in them, or empty where it is withheld."""


class _Harness(BaseModel):
    files: dict[str, str] = {}


class Problem(BaseModel):
    """A line of a non-agentic CVDP file."""

    id: str = Field(min_length=1)
    input: _Input
    output: _Output
    harness: _Harness = _Harness()
    categories: tuple[str, ...] = ()

    def row(self, max_runs: int, note: Callable[[str], None]) -> TaskRow:
        """The task. Raises `Unusable`."""
        if not self.output.context:
            raise Unusable("it asks for no design")
        found = simulations(self.harness.files)
        first = found[0]
        if len({(each.top, each.sources, each.timescale) for each in found}) > 1:
            raise Unusable("it simulates several designs")
        if defines := [name for each in found for name in each.defines]:
            raise Unusable(f"it defines the macro {defines[0]} from outside the design")
        if len(found) > max_runs:
            note(f"Mended {self.id}: kept {max_runs} of its {len(found)} simulations.")
        library, reference = self._designs(first)
        module = _wanted(first.top, library)
        files, main = mounted(self.harness.files), first.run.test_modules[0]
        if (tests := files.get(f"{main.replace('.', '/')}.py")) is None:
            raise Unusable(f"its test module {main} is missing")
        if main == TEST_MODULE or not any(main in text for text in files.values()):
            files.pop(f"{main}.py", None)
        try:
            task = CocotbTask(
                top=first.top,
                module=None if module == first.top else module,
                tests=tests,
                files=files,
                library=library,
                reference=reference,
                # The tests state the task; the solution is one design of many that pass them.
                check_reference=False,
                runs=_runs([each.run for each in found], main, max_runs),
                simulator="verilator" if first.simulator == "verilator" else "icarus",
                timescale=first.timescale.replace(" ", ""),
            )
        except ValidationError as error:
            raise Unusable(explain(error)) from None
        return TaskRow(
            id=self.id,
            reward="volterra.cocotb",
            prompt=_prompt(self.input.prompt, self.input.context, module),
            task=task.model_dump(mode="json", exclude_defaults=True) | {"seed": 0},
            solution=reference and fenced(reference),
            tags={"origin": module, **dict(zip(_CATEGORIES, self.categories, strict=False))},
        )

    def _designs(self, simulation: Simulation) -> tuple[str, str | None]:
        """The Verilog that the task supplies, and the solution's, in the order of compilation."""
        supplied = {**self.harness.files, **self.input.context}
        library, solution = [], []
        for source in simulation.sources:
            name = str(PurePosixPath(source)).removeprefix("/code").lstrip("/")
            if name in self.output.context:
                solution.append(self.output.context[name])
            elif name in supplied:
                library.append(supplied[name])
            else:
                raise Unusable(f"it compiles {source}, which it neither gives nor asks for")
        if not solution:
            raise Unusable("it simulates none of the files that it asks for")
        return "\n".join(library), "\n".join(solution) if all(map(str.strip, solution)) else None


def _wanted(top: str, library: str) -> str:
    """The module to write: `top`, unless the task supplies that as a wrapper."""
    if not library.strip():
        return top
    try:
        tree = parse(library)
    except Rejected as error:
        raise Unusable(f"the Verilog that it supplies is not usable ({error})") from None
    if top not in (defined := definitions(tree)):
        return top
    instances: list[Any] = []
    tree.root.visit(lookup_table={SyntaxKind.HierarchyInstantiation: instances.append})
    missing: set[str] = {instance.type.valueText for instance in instances} - set(defined)
    if len(missing) != 1:
        raise Unusable(f"its wrapper {top} leaves {len(missing)} modules to write, not one")
    return missing.pop()


def _runs(runs: Sequence[Run], main: str, limit: int) -> tuple[Run, ...]:
    """CVDP repeats a run to get other random stimulus, so each repeat has a seed of its own."""
    seen: Counter[str] = Counter()
    seeded = []
    for run in runs:
        key = run.model_dump_json()
        modules = tuple(TEST_MODULE if name == main else name for name in run.test_modules)
        seeded.append(run.model_copy(update={"seed": seen[key], "test_modules": modules}))
        seen[key] += 1
    return tuple(sorted(seeded, key=lambda run: run.seed)[:limit])


def _prompt(request: str, context: Mapping[str, str], module: str) -> str:
    shown = (
        f"The file {name}:\n\n````{'verilog' * name.endswith(_VERILOG)}\n{text.strip()}\n````"
        for name, text in context.items()
    )
    closing = (
        f"Answer with the complete module `{module}`, and every other module that you write or "
        "change, in a Verilog code block."
    )
    return "\n\n".join([request.strip(), *shown, closing])
