"""Finds what a reference uses and its own file lacks: it is in the testbench or the prompt."""

import re

from magnon_verl.volterra.testbench.bench import MACRO
from magnon_verl.volterra.testbench.mend import Told
from magnon_verl.volterra.verilog.source import Source

_USE = re.compile(r"`(\w+)")


def macros(testbench: str, reference: str) -> str:
    """All of the testbench's macros, if the reference relies on any."""
    found = list(MACRO.finditer(testbench))
    needed = set(_USE.findall(reference)) - {macro[1] for macro in MACRO.finditer(reference)}
    if needed.isdisjoint(macro[1] for macro in found):
        return ""
    return "".join(macro[0].strip() + "\n" for macro in found)


def modules(prompt: str, reference: str) -> str:
    """The prompt's first definition of each module that the reference instantiates and lacks."""
    found: list[str] = []
    while True:
        source = Source("\n".join([reference, *found]))
        missing = sorted(set(source.used()) - set(source.defined()))
        shown = (
            re.search(rf"(?ms)^[ \t]*module\s+{re.escape(name)}\s*[(#;].*?\bendmodule\b", prompt)
            for name in missing
        )
        more = [match[0] for match in shown if match and match[0] not in found]
        if not more:
            return "\n".join(found)
        found += more


def with_macros(prompt: str, defined: str, reference: str, told: Told) -> str:
    """A prompt that defines each macro which both it and the reference use."""
    used = set(_USE.findall(reference)) & set(_USE.findall(prompt))
    used -= {macro[1] for macro in MACRO.finditer(prompt)}
    lines = [macro[0].strip() for macro in MACRO.finditer(defined) if macro[1] in used]
    if not lines:
        return prompt
    told("added macros that the prompt uses and does not define")
    return "\n".join([prompt, "", "These macros are defined:", *lines])
