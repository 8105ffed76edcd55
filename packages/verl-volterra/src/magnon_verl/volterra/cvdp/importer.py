"""The `cvdp` importer."""

from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import Field

from magnon_verl.core import Importer, InputError, Settings, TaskRow
from magnon_verl.core.files import read_records


class CvdpOptions(Settings):
    """What `data import cvdp PATH key=value` can set."""

    max_runs: int = Field(default=32, ge=1)
    """The most simulations kept for a task. Those with settings of their own are kept first."""


class CvdpImporter(Importer[CvdpOptions]):
    """CVDP: the non-agentic code generation problems that cocotb checks, from a JSONL file."""

    options_type = CvdpOptions

    def rows(
        self, path: Path, options: CvdpOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        from magnon_verl.volterra.cvdp.harness import Unusable
        from magnon_verl.volterra.cvdp.problem import Problem

        kept = 0
        for record in read_records(path):
            if "patch" in record.fields and "input" not in record.fields:
                note(f"Left out {record.fields.get('id', record.where)}: it is agentic.")
                continue
            problem = record.parse(Problem)
            try:
                yield problem.row(options.max_runs, note)
                kept += 1
            except Unusable as cause:
                note(f"Left out {problem.id}: {cause}.")
        if not kept:
            raise InputError(f"{path} holds no non-agentic CVDP problem that cocotb checks.")
