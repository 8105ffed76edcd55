"""Yosys's word-level cells, built from gates. Their meaning is that of its `simlib.v`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from magnon_verl.volterra.netlist.aig import FALSE, TRUE, Aig, Word


@dataclass(frozen=True)
class Operation:
    """A combinational cell with its inputs."""

    aig: Aig
    inputs: Mapping[str, Word]
    width: int
    """Of the result."""
    a_signed: bool
    b_signed: bool
    unknown: Callable[[], int]
    """Makes an x."""

    @property
    def signed(self) -> bool:
        """Whether an operation on two words is signed."""
        return self.a_signed and self.b_signed

    def a(self, width: int) -> Word:
        """The first operand alone, at this width."""
        return resized(self.inputs["A"], width, self.a_signed)

    def operands(self, width: int) -> tuple[Word, Word]:
        """Both operands at this width."""
        a, b = (resized(self.inputs[port], width, self.signed) for port in "AB")
        return a, b

    @property
    def widest(self) -> int:
        """The width of the wider operand."""
        return max(len(self.inputs["A"]), len(self.inputs["B"]))


def resized(word: Word, width: int, signed: bool = False) -> Word:
    """Cut or extended."""
    return word[:width] + [word[-1] if signed and word else FALSE] * (width - len(word))


def constant(value: int, width: int) -> Word:
    """A number."""
    return [value >> place & 1 for place in range(width)]


def choose(aig: Aig, select: int, then: Word, otherwise: Word) -> Word:
    """A multiplexer of words."""
    return [aig.choose(select, a, b) for a, b in zip(then, otherwise, strict=True)]


def equal(aig: Aig, a: Word, b: Word) -> int:
    """Whether two words of one width are equal."""
    return aig.some(map(aig.differ, a, b)) ^ 1


def _inverted(word: Word) -> Word:
    return [bit ^ 1 for bit in word]


def _add(aig: Aig, a: Word, b: Word, carry: int = FALSE) -> Word:
    """The sum, with its carry as one more bit."""
    total = []
    for x, y in zip(a, b, strict=True):
        half = aig.differ(x, y)
        total.append(aig.differ(half, carry))
        carry = aig.either(aig.both(x, y), aig.both(half, carry))
    return [*total, carry]


def _negated_if(aig: Aig, negate: int, word: Word) -> Word:
    flipped = [aig.differ(bit, negate) for bit in word]
    return _add(aig, flipped, [FALSE] * len(word), negate)[:-1]


def _less(op: Operation, swap: bool) -> int:
    a, b = op.operands(op.widest + 1)[:: -1 if swap else 1]
    a[-1], b[-1] = a[-1] ^ 1, b[-1] ^ 1
    less = FALSE
    for x, y in zip(a, b, strict=True):
        less = op.aig.either(op.aig.both(x ^ 1, y), op.aig.both(op.aig.either(x ^ 1, y), less))
    return less


def _multiply(aig: Aig, a: Word, b: Word) -> Word:
    # A fixed order makes `a * b` and `b * a` one circuit, which no solver could show in time.
    b, a = sorted((a, b), key=lambda word: (sum(bit > TRUE for bit in word), word))
    total = [FALSE] * len(a)
    for place, bit in enumerate(b):
        if bit != FALSE:
            row = [aig.both(bit, each) for each in a[: len(a) - place]]
            total[place:] = _add(aig, total[place:], row)[:-1]
    return total


def _divide(op: Operation) -> tuple[Word, Word]:
    """The quotient and the remainder, rounded towards zero."""
    aig, width = op.aig, max(op.widest, op.width)
    a, b = op.operands(width)
    a_negative, b_negative = (a[-1], b[-1]) if op.signed else (FALSE, FALSE)
    a, b = _negated_if(aig, a_negative, a), _negated_if(aig, b_negative, b)
    # The remainder is no wider than the divisor.
    while len(b) > 1 and b[-1] == FALSE:
        b.pop()
    quotient: Word = []
    rest = [FALSE] * len(b)
    for bit in reversed(a):
        *difference, fits = _add(aig, [bit, *rest], _inverted([*b, FALSE]), TRUE)
        rest = choose(aig, fits, difference, [bit, *rest])[:-1]
        quotient.insert(0, fits)
    quotient = _negated_if(aig, aig.differ(a_negative, b_negative), quotient)
    rest = _negated_if(aig, a_negative, resized(rest, width))
    defined = aig.some(b)
    if defined == TRUE:
        return quotient, rest
    unknown = [op.unknown() for _ in range(width)]
    return choose(aig, defined, quotient, unknown), choose(aig, defined, rest, unknown)


def _power(op: Operation) -> Word:
    aig, base, exponent = op.aig, op.a(op.width), op.inputs["B"]
    result = one = constant(1, op.width)
    for place, bit in enumerate(exponent):
        result = choose(aig, bit, _multiply(aig, result, base), result)
        if aig.some(exponent[place + 1 :]) != FALSE:
            base = _multiply(aig, base, base)
    if not op.b_signed:
        return result
    # Under a negative exponent only 1 and -1 give anything but 0.
    whole = op.a(len(op.inputs["A"]) + 1)
    unit = aig.either(equal(aig, whole, resized(one, len(whole))), aig.every(whole))
    return choose(aig, aig.both(exponent[-1], unit ^ 1), constant(0, op.width), result)


def _shifted(aig: Aig, word: Word, amount: Word, fill: int, left: bool = False) -> Word:
    word = word[::-1] if left else word
    stages = len(word).bit_length()
    for place, bit in enumerate(amount[:stages]):
        moved = (word[1 << place :] + [fill] * (1 << place))[: len(word)]
        word = choose(aig, bit, moved, word)
    word = choose(aig, aig.some(amount[stages:]), [fill] * len(word), word)
    return word[::-1] if left else word


def _shift_right(op: Operation, arithmetic: bool) -> Word:
    word = op.a(max(len(op.inputs["A"]), op.width))
    return _shifted(op.aig, word, op.inputs["B"], word[-1] if arithmetic and op.a_signed else FALSE)


def _shift_either_way(op: Operation, word: Word, fill: int) -> Word:
    """To the right, or to the left by a negative amount."""
    aig, amount = op.aig, op.inputs["B"]
    word = word + [fill] * (op.width - len(word))
    right = _shifted(aig, word, amount, fill)
    if not op.b_signed or amount[-1] == FALSE:
        return right
    left = _shifted(aig, word, _negated_if(aig, TRUE, amount), fill, left=True)
    return choose(aig, amount[-1], left, right)


def select(aig: Aig, flat: Word, index: Word) -> Word:
    """One of `2 ** len(index)` words that lie side by side."""
    for bit in reversed(index):
        half = len(flat) // 2
        flat = choose(aig, bit, flat[half:], flat[:half])
    return flat


def decoded(aig: Aig, index: Word) -> Word:
    """One bit for each value of the index."""
    lines = [TRUE]
    for bit in index:
        lines = [aig.both(line, wanted) for wanted in (bit ^ 1, bit) for line in lines]
    return lines


def _parallel_choice(op: Operation) -> Word:
    aig, selects, cases = op.aig, op.inputs["S"], op.inputs["B"]
    chosen = [aig.some(map(aig.both, selects, cases[bit :: op.width])) for bit in range(op.width)]
    none = aig.some(selects) ^ 1
    return [aig.either(a, aig.both(none, b)) for a, b in zip(chosen, op.inputs["A"], strict=True)]


def _parity(op: Operation) -> int:
    result = FALSE
    for bit in op.inputs["A"]:
        result = op.aig.differ(result, bit)
    return result


def _truths(op: Operation) -> tuple[int, int]:
    return op.aig.some(op.inputs["A"]), op.aig.some(op.inputs["B"])


def _subtract(op: Operation) -> Word:
    a, b = op.operands(op.width)
    return _add(op.aig, a, _inverted(b), TRUE)


CELLS: dict[str, Callable[[Operation], Word]] = {
    "$buf": lambda op: op.inputs["A"],
    "$pos": lambda op: op.a(op.width),
    "$not": lambda op: _inverted(op.a(op.width)),
    "$neg": lambda op: _negated_if(op.aig, TRUE, op.a(op.width)),
    "$and": lambda op: list(map(op.aig.both, *op.operands(op.width))),
    "$or": lambda op: list(map(op.aig.either, *op.operands(op.width))),
    "$xor": lambda op: list(map(op.aig.differ, *op.operands(op.width))),
    "$xnor": lambda op: _inverted(list(map(op.aig.differ, *op.operands(op.width)))),
    "$reduce_and": lambda op: [op.aig.every(op.inputs["A"])],
    "$reduce_or": lambda op: [op.aig.some(op.inputs["A"])],
    "$reduce_bool": lambda op: [op.aig.some(op.inputs["A"])],
    "$reduce_xor": lambda op: [_parity(op)],
    "$reduce_xnor": lambda op: [_parity(op) ^ 1],
    "$logic_not": lambda op: [op.aig.some(op.inputs["A"]) ^ 1],
    "$logic_and": lambda op: [op.aig.both(*_truths(op))],
    "$logic_or": lambda op: [op.aig.either(*_truths(op))],
    "$eq": lambda op: [equal(op.aig, *op.operands(op.widest))],
    "$eqx": lambda op: [equal(op.aig, *op.operands(op.widest))],
    "$ne": lambda op: [equal(op.aig, *op.operands(op.widest)) ^ 1],
    "$nex": lambda op: [equal(op.aig, *op.operands(op.widest)) ^ 1],
    "$lt": lambda op: [_less(op, swap=False)],
    "$gt": lambda op: [_less(op, swap=True)],
    "$ge": lambda op: [_less(op, swap=False) ^ 1],
    "$le": lambda op: [_less(op, swap=True) ^ 1],
    "$add": lambda op: _add(op.aig, *op.operands(op.width)),
    "$sub": _subtract,
    "$mul": lambda op: _multiply(op.aig, *op.operands(op.width)),
    "$div": lambda op: _divide(op)[0],
    "$mod": lambda op: _divide(op)[1],
    "$pow": _power,
    "$shl": lambda op: _shifted(op.aig, op.a(op.width), op.inputs["B"], FALSE, left=True),
    "$sshl": lambda op: _shifted(op.aig, op.a(op.width), op.inputs["B"], FALSE, left=True),
    "$shr": lambda op: _shift_right(op, arithmetic=False),
    "$sshr": lambda op: _shift_right(op, arithmetic=True),
    "$shift": lambda op: _shift_either_way(op, op.a(max(len(op.inputs["A"]), op.width)), FALSE),
    "$shiftx": lambda op: _shift_either_way(op, op.inputs["A"], op.unknown()),
    "$mux": lambda op: choose(op.aig, op.inputs["S"][0], op.inputs["B"], op.inputs["A"]),
    "$bwmux": lambda op: list(map(op.aig.choose, op.inputs["S"], op.inputs["B"], op.inputs["A"])),
    "$pmux": _parallel_choice,
    "$bmux": lambda op: select(op.aig, op.inputs["A"], op.inputs["S"]),
    "$demux": lambda op: [
        op.aig.both(line, bit) for line in decoded(op.aig, op.inputs["S"]) for bit in op.inputs["A"]
    ],
}
"""Each cell's result, which is then cut or filled with zeros to its width."""
