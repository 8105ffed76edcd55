"""The `rtl` importer."""

from collections.abc import Callable, Iterator
from pathlib import Path

from magnon_verl.core import Importer, TaskRow
from magnon_verl.volterra.mining.options import RtlOptions
from magnon_verl.volterra.tools import MAKE


class RtlImporter(Importer[RtlOptions]):
    """A folder of Verilog, mined for tasks: code to fill in, faults to repair, and more."""

    options_type = RtlOptions
    tools = (MAKE,)

    def rows(
        self, path: Path, options: RtlOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        from magnon_verl.volterra.mining.rows import mined_rows

        return mined_rows(path, options, note)
