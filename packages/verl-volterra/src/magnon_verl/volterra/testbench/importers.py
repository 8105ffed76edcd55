"""Imports VerilogEval, ChipBench and RTLLM as `volterra.testbench` tasks."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from magnon_verl.core import Importer, InputError, Settings, Tags, TaskRow
from magnon_verl.core.files import read_text
from magnon_verl.volterra.testbench.task import FILE_NAME, TestbenchTask
from magnon_verl.volterra.verilog.design import Rejected

_IDS_SHOWN = 8
_DATASET = "dataset_"
_OWN_REFERENCE = re.compile(r'(?m)^[ \t]*`include\s*"(?:\./)?verified_[^"\n]*"')
_PASSED = r"(?i)Your Design Passed"


class _Benchmark(Importer[Settings]):
    """A tree of problems, each found by one of its files."""

    marker: str

    @abstractmethod
    def name(self, marker: Path) -> str:
        """The benchmark's own name for a problem."""

    @abstractmethod
    def problem(self, marker: Path, told: Callable[[str], None]) -> tuple[str, TestbenchTask]:
        """A problem's prompt and task. `told` hears of each mend."""

    def tags(self, marker: Path) -> Tags:
        """A problem's tags. Its folder is its family."""
        return {"family": marker.parent.parent.name, "origin": self.name(marker)}

    def ids(self, markers: Sequence[Path]) -> list[str]:
        """The id of each problem."""
        return [self.name(marker) for marker in markers]

    def fault(self, task: TestbenchTask) -> str | None:
        """Why a mended task is still broken, if the importer runs its tasks."""
        return None

    def markers(self, path: Path) -> list[Path]:
        """One file of each problem."""
        found = path.rglob(self.marker)
        return sorted(f for f in found if not any(p[0] == "." for p in f.relative_to(path).parts))

    def rows(self, path: Path, options: Settings, note: Callable[[str], None]) -> Iterator[TaskRow]:
        from magnon_verl.volterra.verilog.mutate import fenced

        if not path.is_dir():
            raise InputError(f"{path} is not a folder; give the benchmark's folder.")
        if not (markers := self.markers(path)):
            raise InputError(f"{path} holds no file named {self.marker}.")
        mended: dict[str, list[str]] = {}
        first: dict[str, Path] = {}
        kept = 0
        for name, marker in zip(self.ids(markers), markers, strict=True):
            if first.setdefault(name, marker) != marker:
                raise InputError(
                    f"{first[name]} and {marker} are both the problem {name}; "
                    "give a folder that holds one copy of the benchmark."
                )
            mends: list[str] = []
            try:
                prompt, task = self.problem(marker, mends.append)
            except (Rejected, InputError) as fault:
                note(f"Left out {name}: {fault}")
                continue
            for mend in dict.fromkeys(mends):
                mended.setdefault(mend, []).append(name)
            if broken := self.fault(task):
                note(f"Kept {name}, but every answer to it is an `error`. {broken}")
            yield TaskRow(
                id=name,
                reward="volterra.testbench",
                prompt=prompt,
                task=task.model_dump(mode="json", exclude_defaults=True),
                solution=fenced(task.reference),
                tags=self.tags(marker.resolve()),
            )
            kept += 1
        if not kept:
            raise InputError(f"No problem in {path} could be imported.")
        for mend, names in mended.items():
            which = ", ".join(names) if len(names) <= _IDS_SHOWN else f"{len(names)} tasks"
            note(f"Mended {which}: {mend}.")


class VerilogEvalImporter(_Benchmark):
    """VerilogEval v2 or ChipBench: a folder of ProbNNN_name_prompt.txt, _ref.sv and _test.sv."""

    marker = "*_test.sv"

    def markers(self, path: Path) -> list[Path]:
        # The repository holds each problem twice, under one name.
        preferred = path / "dataset_spec-to-rtl"
        return super().markers(preferred if preferred.is_dir() else path)

    def name(self, marker: Path) -> str:
        return marker.name.removesuffix("_test.sv")

    def ids(self, markers: Sequence[Path]) -> list[str]:
        # ChipBench numbers the problems of each of its folders apart.
        families = {marker.parent.name for marker in markers}
        if len(families) > 1 and all(name.startswith(_DATASET) for name in families):
            return [f"{m.parent.name.removeprefix(_DATASET)}/{self.name(m)}" for m in markers]
        return super().ids(markers)

    def tags(self, marker: Path) -> Tags:
        # ChipBench makes several problems from one design, under different numbers.
        origin = re.sub(r"^Prob\d+_", "", self.name(marker))
        return {"family": marker.parent.name.removeprefix(_DATASET), "origin": origin}

    def problem(self, marker: Path, told: Callable[[str], None]) -> tuple[str, TestbenchTask]:
        from magnon_verl.volterra.testbench import mend, prompts, supplied
        from magnon_verl.volterra.verilog import gate

        prompt, golden, testbench = (
            read_text(marker.with_name(f"{self.name(marker)}_{part}"))
            for part in ("prompt.txt", "ref.sv", "test.sv")
        )
        golden = mend.without_unstated_floating(golden, prompt, told)
        testbench = mend.with_summary(testbench, told)
        reference = mend.renamed(golden, "RefModule", "TopModule").strip()
        macros, modules = supplied.macros(testbench, reference), supplied.modules(prompt, reference)
        if macros or modules:
            told("gave the reference the macros of its testbench and the modules of its prompt")
        design = gate.check(f"{macros}{reference}\n{modules}", "TopModule")
        testbench = mend.mend_testbench(testbench, ("RefModule", "TopModule"), design, told)
        # The testbench holds the reference too, so its helpers must not clash with an answer's.
        golden = f"{golden}\n{modules}" if modules else golden
        for helper in set(design.modules) - {"TopModule"}:
            golden = mend.renamed(golden, helper, f"Ref_{helper}")
        task = TestbenchTask(
            top="TopModule",
            testbench=f"{testbench}\n{golden}",
            reference=reference,
            library=macros + modules,
            # Reaching the testbench's own TIMEOUT is no fault if the reference gets no further.
            pass_pattern=r"(?m)^Mismatches: 0 in ([1-9]\d*) samples",
            # These testbenches compare with `===` already.
            catch_unknowns=False,
        )
        prompt = supplied.with_macros(
            mend.mend_prompt(prompt, design, told), macros, reference, told
        )
        return prompt, prompts.with_leeway(task, prompt, design)


class RtllmImporter(_Benchmark):
    """RTLLM: a tree of folders with design_description.txt, testbench.v and verified_*.v."""

    marker = "testbench.v"

    def name(self, marker: Path) -> str:
        return marker.resolve().parent.name

    def fault(self, task: TestbenchTask) -> str | None:
        from magnon_verl.volterra.testbench import races

        return races.fault(task)

    def problem(self, marker: Path, told: Callable[[str], None]) -> tuple[str, TestbenchTask]:
        from magnon_verl.volterra.testbench import mend, prompts, races
        from magnon_verl.volterra.verilog import gate
        from magnon_verl.volterra.verilog.source import Source

        folder = marker.parent
        if not (verified := sorted(folder.glob("verified_*.v"))):
            raise Rejected("no_reference", f"{folder} holds no verified_*.v.")
        testbench, included = _OWN_REFERENCE.subn("", read_text(marker))
        if included:
            told("removed the testbench's `include of the reference")
        reference = "\n".join(read_text(file) for file in verified).strip()
        bench, golden = Source(testbench), Source(reference)
        tested = sorted(set(bench.used()) - set(bench.defined()))
        if len(tested) != 1 or len(bench.roots()) != 1 or not golden.roots():
            raise Rejected("no_design", f"{marker} and its reference do not name one design.")
        if (top := tested[0]) not in golden.defined():
            own = max(golden.roots(), key=lambda name: name.startswith("verified"))
            reference = mend.renamed(reference, own, top)
            told("gave the reference's module the name that the testbench uses")
        design = gate.check(reference, top)
        data = {
            file.name: read_text(file)
            for file in sorted(folder.iterdir())
            if re.match(FILE_NAME, file.name)
            and re.search(rf'"(\./)?{re.escape(file.name)}"', testbench)
        }
        task = TestbenchTask(
            top=top,
            testbench=mend.mend_testbench(testbench, [top], design, told),
            testbench_top=bench.roots()[0],
            reference=reference,
            pass_pattern=_PASSED if re.search(_PASSED, testbench) else r"(?i)\bpass(?:ed)?\b",
            # Some testbenches report a failure, and then success all the same.
            fail_pattern=r"(?im)^\W*(?:test )?(?:failed|error)\b",
            files=data,
        )
        prompt = mend.mend_prompt(read_text(folder / "design_description.txt"), design, told)
        prompt = mend.with_parameters(prompt, testbench, design, told)
        task = prompts.with_protocol(
            prompts.with_leeway(task, prompt, design), prompt, design, told
        )
        return prompt, races.settled(task, design, told)
