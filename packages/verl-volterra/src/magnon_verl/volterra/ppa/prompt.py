"""The words in which every source of `volterra.ppa` tasks asks for a better design."""

from collections.abc import Iterable

from magnon_verl.volterra.ppa.task import Objective
from magnon_verl.volterra.verilog.hole import as_response

_GOALS: dict[Objective, str] = {
    "area": "takes less area",
    "delay": "has a shorter critical path",
    "area_delay": "has a lower product of area and critical path delay",
}


def ppa_prompt(top: str, source: str, objective: Objective, remarks: Iterable[str] = ()) -> str:
    """The prompt for one design. `remarks` are paragraphs that go before its code."""
    request = (
        f"Rewrite the Verilog module `{top}` so that it {_GOALS[objective]} after synthesis. "
        "Keep its name and its ports. Its outputs must stay the same, in every clock cycle."
    )
    closing = "Answer with the complete design in a Verilog code block."
    return "\n\n".join([request, *remarks, as_response(source), closing])
