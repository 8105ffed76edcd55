"""Puts a difference between two machines into words."""

from collections.abc import Sequence

from magnon_verl.volterra.equiv.lanes import Frame, Rails
from magnon_verl.volterra.equiv.machine import Inputs

FRAMES_SHOWN = 8
_MOST_CHARACTERS = 1500


def literal(bits: str) -> str:
    """Bits, most significant first, as Verilog writes them."""
    if len(bits) == 1:
        return bits
    return f"{len(bits)}'b{bits}" if bits.strip("01") else f"{len(bits)}'h{int(bits, 2):x}"


def fault(name: str, got: str, wanted: str) -> str:
    """The start of the feedback on an output that differs."""
    return f"`{name}` is wrong. It is {literal(got)[:300]} but should be {literal(wanted)[:300]}"


def last_lines(lines: Sequence[str]) -> str:
    """As many of the last lines as feedback has room for."""
    kept = [line[:400] for line in lines[-FRAMES_SHOWN:]]
    while len(kept) > 1 and sum(map(len, kept)) > _MOST_CHARACTERS:
        del kept[0]
    return "\n".join(kept)


class History:
    """The frames that have been played, of which the last few are kept."""

    def __init__(self, inputs: Inputs, *, pulsed: bool, has_state: bool) -> None:
        self._inputs, self._pulsed, self._has_state = inputs, pulsed, has_state
        self._kept: list[tuple[Frame, dict[str, int]]] = []
        self._levels = dict.fromkeys(inputs.ticks, 0)
        self._count = 0

    def add(self, frame: Frame) -> None:
        """Note one more frame."""
        self._kept = [*self._kept[1 - FRAMES_SHOWN :], (frame, self._levels)]
        self._count += 1
        self._levels, taken = dict(self._levels), 0
        for name, tick in self._inputs.ticks.items():
            self._levels[name] ^= frame.get(tick, 0) & ~taken
            taken |= frame.get(tick, 0)

    def describe(self, expected: Rails, actual: Rails, lanes: int) -> str:
        """The first wrong output of the last frame, in one of these lanes, and what led to it."""
        lane = lanes & -lanes
        wanted, got = (
            "".join("1" if high & lane else "0" if low & lane else "x" for high, low in rails)
            for rails in (expected, actual)
        )
        place = next(p for p, bit in enumerate(wanted) if bit not in ("x", got[p]))
        outputs = self._inputs.interface.outputs.values()
        after_tick, place_in_phase = divmod(place, 2 * sum(field.width for field in outputs))
        field = next(each for each in outputs if place_in_phase < 2 * (each.offset + each.width))
        start = place - place_in_phase + 2 * field.offset

        def bits(shown: str) -> str:
            values, floats = (shown[start + n * field.width :][: field.width] for n in (0, 1))
            pairs = zip(values, floats, strict=True)
            return "".join("z" if floating == "1" else bit for bit, floating in pairs)[::-1]

        return fault(field.name, bits(got), bits(wanted)) + self._cause(lane, bool(after_tick))

    def _cause(self, lane: int, after_tick: bool) -> str:
        lines = [self._line(*each, lane, ticked=True) for each in self._kept[:-1]]
        lines.append(self._line(*self._kept[-1], lane, ticked=after_tick))
        if not self._has_state:
            return f" when {lines[-1][:900]}." if self._inputs.data or self._levels else "."
        since = "reset" if self._inputs.resets else "power-up"
        steps = "The last steps" if self._count > len(lines) else "The steps"
        return f" in step {self._count} after {since}. {steps} were:\n{last_lines(lines)}"

    def _line(self, frame: Frame, levels: dict[str, int], lane: int, *, ticked: bool) -> str:
        parts = []
        for name, word in self._inputs.data.items():
            bits = "".join("1" if frame.get(bit, 0) & lane else "0" for bit in reversed(word))
            parts.append(f"{name}={literal(bits)}")
        for name, tick in self._inputs.ticks.items() if ticked else ():
            if frame.get(tick, 0) & lane:
                falls = not self._pulsed and levels[name] & lane
                parts.append(f"then {name} {'falls' if falls else 'rises'}")
                break
        return ", ".join(parts) or "nothing changes"
