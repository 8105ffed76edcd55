"""The words in which every source of `volterra.verify` tasks asks for a testbench."""

from collections.abc import Iterable

from magnon_verl.volterra.verify.task import TESTBENCH


def verify_prompt(top: str, description: Iterable[str]) -> str:
    """The prompt for one design, given the paragraphs that describe it."""
    request = (
        f"Write a self-checking Verilog testbench, module `{TESTBENCH}`, for the module `{top}`. "
        "It will be run on correct and on faulty implementations, and must tell them apart."
    )
    rules = (
        f"Instantiate `{top}` without defining it, and use only its ports. Report a fault with "
        "`$error` or `$fatal`, and end with `$finish`. Do not rely on a register's value before "
        "it is reset or written. Answer with the complete testbench in a Verilog code block."
    )
    return "\n\n".join([request, *description, rules])
