"""Reads from a benchmark's prompt what it leaves open, where a right design may differ."""

import re

from magnon_verl.volterra.equiv.interface import Interface, find_interface
from magnon_verl.volterra.testbench.mend import Told
from magnon_verl.volterra.testbench.task import TestbenchTask
from magnon_verl.volterra.verilog.design import Design

_STATES_POWER_UP = re.compile(
    r"\binitial|\bpower(?:ed|s)?[- ]?(?:up|on)|\bstart(?:s|ing)? (?:at|in|from|with|value|state)"
    r"|\b(?:at|before) (?:the )?(?:start|beginning|simulation)|\bbegins? (?:at|in|with)",
    re.IGNORECASE,
)
_HANDSHAKE = re.compile(r"done|valid|vld|rdy|ready|busy|en_out", re.IGNORECASE)


def with_leeway(task: TestbenchTask, prompt: str, design: Design) -> TestbenchTask:
    """The task, saying whether the prompt states initial values and the timing of resets."""
    interface = find_interface(design)
    has_state = bool(interface.clocks)
    return task.model_copy(
        update={
            "initial_values": not has_state or bool(_STATES_POWER_UP.search(prompt)),
            "reset_timing": not interface.resets or _states_reset_timing(prompt, interface),
        }
    )


def with_protocol(task: TestbenchTask, prompt: str, design: Design, told: Told) -> TestbenchTask:
    """The task, for a testbench that checks a few results and not every cycle."""
    flags = [port.name for port in design.ports if port.direction == "output" and port.width == 1]
    if any(map(_HANDSHAKE.search, flags)) and find_interface(design).clocks:
        told("left the verdict to the testbench, as a handshake leaves the timing to the design")
        return task.model_copy(update={"check_reference": False})
    for port in design.ports:
        described = rf"(?im)^\W*(?={re.escape(port.name)}\b)[^\n]*\bdivisor"
        if port.direction == "input" and re.search(described, prompt):
            told("ruled out division by zero")
            return task.model_copy(update={"assume": f"{port.name} != 0"})
    return task


def _states_reset_timing(prompt: str, interface: Interface) -> bool:
    """Whether the prompt asks for the kind of reset that the reference has."""
    reset = "(?:" + "|".join(["reset", *map(re.escape, interface.resets)]) + ")"
    if interface.asynchronous:
        stated = (
            rf"\basync\w*[^.\n]{{0,40}}{reset}|{reset}[^.\n]{{0,60}}\basync"
            rf"|edge(?:[- ](?:triggered|active))?(?: of)?(?: the)?(?: \S+ or)? [`(]*{reset}\b"
            rf"|{reset}[^.\n]{{0,60}}\b(?:immediately|regardless of the clock)"
        )
    else:
        stated = rf"\bsynchronous\w*[^.\n]{{0,30}}{reset}|{reset}[^.\n]{{0,60}}\bsynchronous"
    return bool(re.search(stated, re.sub(r"(?<!\n)\n(?=[a-z])", " ", prompt), re.IGNORECASE))
