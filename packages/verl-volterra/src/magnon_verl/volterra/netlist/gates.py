"""Turns a word-level netlist into gates. Only what can reach an output is built."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from magnon_verl.volterra.netlist import loops, words
from magnon_verl.volterra.netlist.aig import FALSE, TRUE, Aig, Word
from magnon_verl.volterra.netlist.circuit import Circuit, Register
from magnon_verl.volterra.netlist.memories import Array
from magnon_verl.volterra.netlist.model import Bit, Cell, Netlist
from magnon_verl.volterra.verilog.design import Rejected

_REGISTERS = frozenset(
    f"${kind}"
    for kind in ("dff", "dffe", "adff", "adffe", "aldff", "aldffe", "dffsr", "dffsre", "dlatch")
)
_TRISTATES = {"$tribuf": "EN", "$_TBUF_": "E"}
# These pass a z on.
_ROUTING = {"$buf": "A", "$pos": "A", "$mux": "AB", "$bwmux": "AB", "$pmux": "AB"}


def build(netlist: Netlist, aig: Aig) -> Circuit:
    """The circuit, added to `aig`. Raises `TooLarge`, or `Rejected` for a cell that is no logic."""
    return _Builder(netlist, aig).circuit()


class _Builder:
    def __init__(self, netlist: Netlist, aig: Aig) -> None:
        self.netlist, self.aig = netlist, aig
        self.values: dict[Bit, int] = {"0": FALSE, "1": TRUE}
        self.floats: dict[Bit, int] = {"0": FALSE, "1": FALSE, "x": FALSE, "z": TRUE}
        self.results: dict[Cell, tuple[Word, Word]] = {}
        """Each built cell's output, and for each of its bits whether it floats."""
        self.early: dict[int, Bit] = {}
        """Variables that stand for bits which were needed while they were being built."""
        self.unknowns: Word = []
        self.reached: list[Cell | Array] = []
        self.outside = {
            bit: aig.variable("input", name, place)
            for name, bits in netlist.inputs.items()
            for place, bit in enumerate(bits)
        }
        for name in netlist.inputs.keys() - netlist.outputs.keys():
            self.values |= {bit: self.outside[bit] for bit in netlist.inputs[name]}
            self.floats |= dict.fromkeys(netlist.inputs[name], FALSE)
        self.drivers: dict[Bit, list[tuple[Cell, int]]] = defaultdict(list)
        ports: dict[str, list[Cell]] = defaultdict(list)
        for cell in netlist.cells:
            for place, bit in enumerate(cell.output):
                self.drivers[bit].append((cell, place))
            if "MEMID" in cell.parameters:
                ports[_memory_of(cell)].append(cell)
        self.arrays = {
            name: Array(aig, name, netlist.memories[name], cells) for name, cells in ports.items()
        }
        self.names: dict[Bit, list[tuple[str, Bit]]] = defaultdict(list)
        for name, bits in netlist.wires.items():
            for place, bit in enumerate(bits):
                self.names[bit].append((name, place))

    def circuit(self) -> Circuit:
        outputs, floating = {}, {}
        for name, bits in sorted(self.netlist.outputs.items()):
            values = self.read(bits)
            floating[name] = [self.floats[bit] for bit in bits]
            outputs[name] = list(map(self.aig.both, values, (f ^ 1 for f in floating[name])))
        registers: list[Register] = []
        black_boxes: dict[Hashable, Word] = {}
        for state in self.reached:  # It grows as the inputs of state are read.
            if isinstance(state, Cell):
                registers += self._registers(state)
            elif state.is_black_box:
                shape, pins = state.pins(self.read)
                black_boxes[shape] = pins
            else:
                registers += state.registers(self.read)
        for variable, count in Counter(register.value for register in registers).items():
            if count > 1:
                name = self.aig.names[variable][1]
                raise Rejected("not_synthesizable", f"Two registers are named `{name[:60]}`.")
        circuit = Circuit(self.aig, outputs, floating, registers, self.unknowns, black_boxes)
        circuit = replace(circuit, stores_floating=self._stores_floating())
        if self.early:
            definitions = {early: self.values[bit] for early, bit in self.early.items()}
            circuit = loops.tied(circuit, definitions)
        return replace(circuit, registers=_live(circuit))

    def read(self, bits: Sequence[Bit]) -> Word:
        """The bits' values, once all that they depend on is built."""
        started: set[Cell] = set()
        waiting = list(self._unbuilt(bits))
        while waiting:
            cell = waiting[-1]
            if cell in started or cell in self.results or cell.type in _REGISTERS:
                if waiting.pop() not in self.results:
                    self.results[cell] = self._evaluate(cell)
                continue
            started.add(cell)
            for word in cell.inputs.values():
                waiting += [each for each in self._unbuilt(word) if each not in started]
        values = self._word(bits)
        self._word([bit for bit in self.early.values() if bit not in self.values])
        return values

    def _stores_floating(self) -> bool:
        cells = (each for each in self.reached if isinstance(each, Cell))
        return any(off > TRUE for cell in cells for off in self._floating(cell.inputs["D"]))

    def _unbuilt(self, bits: Sequence[Bit]) -> Iterator[Cell]:
        needed = (bit for bit in bits if bit not in self.values)
        cells = dict.fromkeys(cell for bit in needed for cell, _ in self.drivers.get(bit, ()))
        return (cell for cell in cells if cell not in self.results)

    def _word(self, bits: Sequence[Bit]) -> Word:
        values = self.values
        return [values[bit] if bit in values else self._resolve(bit) for bit in bits]

    def _unknown(self) -> int:
        self.unknowns.append(self.aig.variable("x", len(self.unknowns)))
        return self.unknowns[-1]

    def _resolve(self, bit: Bit) -> int:
        """A net's value, from all of its drivers."""
        if isinstance(bit, str):
            return self._unknown()
        aig, drivers = self.aig, self.drivers.get(bit, [])
        if any(cell not in self.results for cell, _ in drivers):
            early = aig.variable("loop", *min(self.names.get(bit, [("", bit)])))
            self.early[early] = bit
            return early
        sources = [(self.results[c][0][place], self.results[c][1][place]) for c, place in drivers]
        if len(sources) == 1 and sources[0][1] == FALSE:
            value, floats = sources[0]
        else:
            high = aig.some(aig.both(each, off ^ 1) for each, off in sources)
            floats = aig.every(off for _, off in sources)
            value = high
            if len(sources) > 1:
                low = aig.some(aig.both(each ^ 1, off ^ 1) for each, off in sources)
                value = aig.choose(aig.both(high, low), self._unknown(), high)
            # An inout port that the design lets go of reads what the outside drives.
            value = aig.choose(floats, self.outside.get(bit) or self._unknown(), value)
        self.values[bit], self.floats[bit] = value, floats
        return value

    def _floating(self, bits: Sequence[Bit]) -> Word:
        return [FALSE if bit in self.outside else self.floats.get(bit, FALSE) for bit in bits]

    def _evaluate(self, cell: Cell) -> tuple[Word, Word]:
        width = len(cell.output)
        driven = [FALSE] * width
        if cell.type in _REGISTERS:
            self.reached.append(cell)
            return [self._state(cell, bit) for bit in cell.output], driven
        inputs = {port: self._word(bits) for port, bits in cell.inputs.items()}
        if cell.type in _TRISTATES:
            return inputs["A"], [inputs[_TRISTATES[cell.type]][0] ^ 1] * width
        if cell.type.startswith("$memrd"):
            array = self.arrays[_memory_of(cell)]
            if array not in self.reached:
                self.reached.append(array)
            return array.read(cell, inputs["ADDR"], self._unknown), driven
        if cell.type not in words.CELLS:
            raise Rejected("not_synthesizable", f"`{cell.type[:60]}` cannot be built from gates.")
        if cell.type in ("$eqx", "$nex") and any(
            "x" in w or "z" in w for w in cell.inputs.values()
        ):
            # No wire is ever x or z to the logic that reads it.
            return words.resized([int(cell.type == "$nex")], width), driven
        floating = {port: self._floating(cell.inputs[port]) for port in _ROUTING.get(cell.type, "")}
        if any(map(any, floating.values())):
            driven = self._operate(cell, inputs | floating)
        return self._operate(cell, inputs), driven

    def _operate(self, cell: Cell, inputs: dict[str, Word]) -> Word:
        width = len(cell.output)
        signs = bool(cell.number("A_SIGNED")), bool(cell.number("B_SIGNED"))
        key = (cell.type, width, signs, *map(tuple, inputs.values()))
        if key in self.aig.words:
            return self.aig.words[key]
        unknowns = len(self.unknowns)
        operation = words.Operation(self.aig, inputs, width, *signs, self._unknown)
        result = words.resized(words.CELLS[cell.type](operation), width)
        if len(self.unknowns) == unknowns:
            self.aig.words[key] = result
        return result

    def _state(self, cell: Cell, bit: Bit) -> int:
        """The variable of a register's bit, named for the signal that its cell is named for."""
        names = self.names.get(bit) or [("", bit)]
        name, place = min(names, key=lambda each: (each[0] not in cell.name, -len(each[0]), each))
        rival = [other for other, _ in self.drivers[bit]].index(cell)
        return self.aig.variable("state", name + "'" * rival, place)

    def _registers(self, cell: Cell) -> Iterator[Register]:
        aig = self.aig
        pins = {port: self.read(bits) for port, bits in cell.inputs.items()}

        def active(port: str, place: int = 0) -> int:
            return pins[port][place] ^ 1 ^ cell.number(f"{port}_POLARITY")

        if "ARST" in pins:
            pins["AD"] = self._word(cell.parameters["ARST_VALUE"][::-1])
        for place, value in enumerate(self.results[cell][0]):
            initial, data = self.netlist.initial.get(cell.output[place]), pins["D"][place]
            if "CLK" not in pins:
                yield Register(value, initial, (), active("EN"), data)
                continue
            if "EN" in pins:
                data = aig.choose(active("EN"), data, value)
            load, loaded = FALSE, FALSE
            if "SET" in pins:
                clear = active("CLR", place)
                load, loaded = aig.either(active("SET", place), clear), clear ^ 1
            elif "AD" in pins:
                load, loaded = active("ARST" if "ARST" in pins else "ALOAD"), pins["AD"][place]
            yield Register(value, initial, ((active("CLK"), data),), load, loaded)


def _memory_of(cell: Cell) -> str:
    return cell.parameters["MEMID"].removeprefix("\\")


def _live(circuit: Circuit) -> list[Register]:
    """The registers that an output depends on, now that constants have been folded."""
    by_value = {register.value: register for register in circuit.registers}
    waiting = replace(circuit, registers=[]).roots
    seen: set[int] = set()
    while waiting:
        literal = waiting.pop() & ~1
        if literal not in seen:
            seen.add(literal)
            register = by_value.get(literal)
            waiting += register.pins if register else circuit.aig.fanins[literal >> 1] or ()
    return [register for register in circuit.registers if register.value in seen]
