"""Imports RTL-OPT as `volterra.ppa` tasks."""

from collections.abc import Callable, Iterator
from pathlib import Path

from magnon_verl.core import Importer, InputError, Settings, TaskRow
from magnon_verl.core.files import read_text
from magnon_verl.volterra.ppa.task import Objective, PpaTask

_EXPERT = "_ref"
_REWARD = "volterra.ppa"


class RtlOptOptions(Settings):
    """What `data import rtl-opt FOLDER key=value ...` can set."""

    objective: Objective = "area"
    """What the tasks ask to lower: `area`, `delay` or `area_delay`."""
    prove_experts: bool = True
    """Take the expert's version as the solution only where it is proved equivalent."""


class RtlOptImporter(Importer[RtlOptOptions]):
    """RTL-OPT's `benchmark` folder: designs to improve, each with an expert's version."""

    options_type = RtlOptOptions

    def rows(
        self, path: Path, options: RtlOptOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        from magnon_verl.core.api import connect

        rows = _rows(path, options.objective, note)
        if not options.prove_experts:
            yield from rows
            return
        from magnon_verl.volterra.verilog.hole import as_response

        with connect() as scorer:
            verdicts = scorer.score_all(row.answered(row.solution or "") for row in rows)
            for row, verdict in zip(rows, verdicts, strict=True):
                said = verdict.feedback.partition("\n")[0]
                if verdict.status == "error":
                    note(f"Kept {row.id}, but every answer to it is an `error`. {said}")
                elif verdict.status != "pass":
                    note(
                        f"The solution of {row.id} is the design itself, since the expert's "
                        f"version gets {verdict.status} ({verdict.reason}). {said}"
                    )
                    solution = as_response(str(row.task["reference"]))
                    row = row.model_copy(update={"solution": solution})
                yield row


def _rows(path: Path, objective: Objective, note: Callable[[str], None]) -> list[TaskRow]:
    from magnon_verl.volterra.ppa.prompt import ppa_prompt
    from magnon_verl.volterra.verilog.hole import as_response

    if not path.is_dir():
        raise InputError(f"{path} is not a folder; give RTL-OPT's `benchmark` folder.")
    root = path / "benchmark" if (path / "benchmark").is_dir() else path
    rows = []
    for folder in sorted(root.iterdir()):
        if not folder.is_dir() or folder.name.endswith(_EXPERT) or folder.name.startswith("."):
            continue
        expert = folder.with_name(folder.name + _EXPERT)
        try:
            top, reference = _design(folder)
            solution = _design(expert, top)[1] if expert.is_dir() else reference
        except InputError as error:
            note(f"Left out {folder.name}: {error}")
            continue
        task = PpaTask(top=top, reference=reference, objective=objective)
        row = TaskRow(
            id=folder.name,
            reward=_REWARD,
            prompt=ppa_prompt(top, reference, objective),
            task=task.model_dump(mode="json", include={"top", "reference", "objective"}),
            solution=as_response(solution),
            tags={"source": "rtl-opt", "kind": "optimise", "origin": folder.name},
        )
        rows.append(row)
    if not rows:
        raise InputError(f"{root} holds no folder with a design, such as adder/adder.v.")
    return rows


def _design(folder: Path, renamed: str | None = None) -> tuple[str, str]:
    """The top module of a design's folder, and its text, with that module renamed if asked."""
    from pyslang.syntax import SyntaxKind

    from magnon_verl.volterra.verilog.source import Source

    files = sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in (".v", ".sv"))
    if not files:
        raise InputError(f"{folder} holds no .v or .sv file.")
    text = "\n".join("\n".join(read_text(file).splitlines()).strip() for file in files)
    source = Source(text + "\n")
    roots = source.roots()
    if folder.name not in roots and len(roots) != 1:
        found = ", ".join(roots) or "none"
        raise InputError(f"{folder} should hold one top module, but has {found}.")
    top = folder.name if folder.name in roots else roots[0]
    for module in source.find(SyntaxKind.ModuleDeclaration):
        if renamed and module.header.name.valueText == top:
            source.replace_token(module.header.name, renamed)
            if module.blockName:
                source.replace(module.blockName, "")
    return top, source.text
