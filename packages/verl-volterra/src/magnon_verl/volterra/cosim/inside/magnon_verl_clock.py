"""Makes cocotb's `Clock` toggle its signal without waking a task for each edge.

The simulator gets the same callbacks and writes, in the same order, so every race between the
clock and a test comes out as under cocotb's own runner. cocotb's clock in C would change them.
"""

from typing import Any

import cocotb
import cocotb._gpi_triggers
import cocotb.handle
import cocotb.simulator
from cocotb.clock import Clock
from cocotb.handle import Deposit, LogicObject
from cocotb.triggers import Timer

_stock_start = Clock.start
_DEPOSIT = cocotb.handle._GPISetAction.DEPOSIT


class _Toggling(Timer):
    """Toggles a signal for as long as a task awaits it, and never wakes that task."""

    def __init__(self, signal: LogicObject, steps: tuple[int, int], level: int) -> None:
        super().__init__(steps[level])
        self._signal, self._steps, self._level = signal, steps, level
        self._write = signal._handle.set_signal_val_binstr

    def _react(self) -> None:
        cocotb._gpi_triggers._current_gpi_trigger = self
        self._level = level = 1 - self._level
        cocotb.handle._schedule_write(self._signal, self._write, _DEPOSIT, "01"[level])
        self._cbhdl = cocotb.simulator.register_timed_callback(self._steps[level], self._react)


def _start(clock: Clock, start_high: bool = True) -> Any:
    signal = clock._signal
    steps = (clock._period_steps - clock._period_high_steps, clock._period_high_steps)
    is_plain = clock._impl == "py" and clock._set_action is Deposit and min(steps) > 0
    if clock._task is not None or not is_plain or type(signal) is not LogicObject:
        return _stock_start(clock, start_high)

    async def drive() -> None:
        level = int(bool(start_high))
        signal.set(Deposit(level))
        await _Toggling(signal, steps, level)

    clock._task = cocotb.start_soon(drive())
    return clock._task


def install() -> None:
    """Use it for every `Clock` in this process."""
    Clock.start = _start  # type: ignore[assignment, method-assign]
