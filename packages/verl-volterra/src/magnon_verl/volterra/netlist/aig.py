"""An and-inverter graph: logic in which equal structure is the same node.

A literal is twice a node's number, plus one if it is inverted. 0 is false and 1 is true.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

FALSE, TRUE = 0, 1
Word = list[int]
"""Literals, least significant first."""

MOST_NODES = 1_500_000


class TooLarge(Exception):
    """The logic has more gates than the prover takes."""


class Aig:
    """Nodes are only added, and each comes after those that it reads."""

    def __init__(self) -> None:
        self.fanins: list[tuple[int, int] | None] = [None]
        """For each node, the two literals that it is the AND of. None for a variable."""
        self.names: dict[int, tuple[Any, ...]] = {}
        """The name of each variable, by literal."""
        self.words: dict[Hashable, Word] = {}
        """The results of word-level operations that have been built."""
        self._variables: dict[Hashable, int] = {}
        self._gates: dict[tuple[int, int], int] = {}

    def copy(self) -> "Aig":
        """A graph with the same nodes, which grows apart from this one."""
        other = Aig()
        other.fanins, other.names = self.fanins.copy(), self.names.copy()
        other.words, other._variables = self.words.copy(), self._variables.copy()
        other._gates = self._gates.copy()
        return other

    def variable(self, *name: Hashable) -> int:
        """The variable of this name."""
        if name not in self._variables:
            literal = self._variables[name] = 2 * len(self.fanins)
            self.names[literal] = name
            self.fanins.append(None)
        return self._variables[name]

    def alias(self, variables: Mapping[int, int]) -> None:
        """From now on, the name of each of these variables stands for the one that it maps to."""
        for old, new in variables.items():
            self._variables[self.names[old]] = new

    def both(self, a: int, b: int) -> int:
        """AND."""
        if a > b:
            a, b = b, a
        if a <= TRUE:
            return b if a else FALSE
        if a ^ b <= 1:
            return a if a == b else FALSE
        pair = a, b
        literal = self._gates.get(pair)
        if literal is None:
            literal = self._gates[pair] = 2 * len(self.fanins)
            if literal > 2 * MOST_NODES:
                raise TooLarge
            self.fanins.append(pair)
        return literal

    def either(self, a: int, b: int) -> int:
        """OR."""
        return self.both(a ^ 1, b ^ 1) ^ 1

    def differ(self, a: int, b: int) -> int:
        """XOR."""
        return self.both(self.both(a, b) ^ 1, self.both(a ^ 1, b ^ 1) ^ 1)

    def choose(self, select: int, then: int, otherwise: int) -> int:
        """A multiplexer."""
        if then == otherwise or select == TRUE:
            return then
        if select == FALSE:
            return otherwise
        if then == TRUE:
            return self.either(select, otherwise)
        if otherwise == TRUE:
            return self.either(select ^ 1, then)
        return self.either(self.both(select, then), self.both(select ^ 1, otherwise))

    def every(self, literals: Iterable[int]) -> int:
        """AND of many."""
        result = TRUE
        for literal in literals:
            result = self.both(result, literal)
        return result

    def some(self, literals: Iterable[int]) -> int:
        """OR of many."""
        return self.every(literal ^ 1 for literal in literals) ^ 1

    def cone(self, roots: Iterable[int]) -> tuple[list[int], list[int]]:
        """The variables and the gates that these literals depend on, as literals, in order."""
        fanins = self.fanins
        seen = {root & ~1 for root in roots} - {FALSE}
        waiting, variables, gates = list(seen), [], []
        while waiting:
            literal = waiting.pop()
            pair = fanins[literal >> 1]
            if pair is None:
                variables.append(literal)
                continue
            gates.append(literal)
            for fanin in pair:
                if fanin & ~1 not in seen:
                    seen.add(fanin & ~1)
                    waiting.append(fanin & ~1)
        return sorted(variables), sorted(gates)

    def substitute(self, roots: Sequence[int], values: Mapping[int, int]) -> Word:
        """The roots, with these values in the place of variables."""
        variables, gates = self.cone(roots)
        new = {each: values[each] for each in variables if values.get(each, each) != each}
        if not new:
            return list(roots)
        for gate in gates:
            a, b = self.fanins[gate >> 1]  # type: ignore[misc]
            if a & ~1 in new or b & ~1 in new:
                new[gate] = self.both(
                    new.get(a & ~1, a & ~1) ^ a & 1, new.get(b & ~1, b & ~1) ^ b & 1
                )
        return [new.get(root & ~1, root & ~1) ^ root & 1 for root in roots]

    def expand(self, roots: Sequence[int], definitions: Mapping[int, int]) -> Word:
        """As `substitute`, for definitions that use one another but form no cycle."""
        new = {FALSE: FALSE}
        waiting = [root & ~1 for root in roots]
        while waiting:
            literal = waiting[-1]
            sources = self.fanins[literal >> 1] or (definitions.get(literal, literal),)
            if literal in new or sources == (literal,):
                new.setdefault(waiting.pop(), literal)
            elif missing := [source & ~1 for source in sources if source & ~1 not in new]:
                waiting += missing
            else:
                new[waiting.pop()] = self.every(new[each & ~1] ^ each & 1 for each in sources)
        return [new[root & ~1] ^ root & 1 for root in roots]

    def supports(self, roots: Sequence[int], variables: Sequence[int]) -> list[int]:
        """For each root, a mask with bit `n` set if it reads `variables[n]`."""
        masks = {variable: 1 << place for place, variable in enumerate(variables)}
        for gate in self.cone(roots)[1]:
            a, b = self.fanins[gate >> 1]  # type: ignore[misc]
            masks[gate] = masks.get(a & ~1, 0) | masks.get(b & ~1, 0)
        return [masks.get(root & ~1, 0) for root in roots]

    def known(self, roots: Sequence[int], known_variables: Mapping[int, int]) -> Word:
        """For each root, a literal that says it is not x. Variables that are not listed are not x.

        Where a root is known, its value does not depend on that of any unknown variable.
        """
        variables, gates = self.cone(roots)
        known = {each: known_variables[each] for each in variables if each in known_variables}
        for gate in gates if known else ():
            a, b = self.fanins[gate >> 1]  # type: ignore[misc]
            knows_a, knows_b = known.get(a & ~1, TRUE), known.get(b & ~1, TRUE)
            if knows_a != TRUE or knows_b != TRUE:
                a_decides, b_decides = self.both(knows_a, a ^ 1), self.both(knows_b, b ^ 1)
                known[gate] = self.some((self.both(knows_a, knows_b), a_decides, b_decides))
        return [known.get(root & ~1, TRUE) for root in roots]

    def aiger(self, output: int, latches: Mapping[int, int]) -> tuple[bytes, list[int]]:
        """The output in AIGER's binary format, and the variables that are its inputs.

        `latches` gives the next value of each variable that is state. All start at 0.
        """
        variables, gates = self.cone([output, *latches.values()])
        inputs = [each for each in variables if each not in latches] or [self.variable("spare")]
        numbers = {old: 2 * place for place, old in enumerate([FALSE, *inputs, *latches, *gates])}
        lines = [f"aig {len(numbers) - 1} {len(inputs)} {len(latches)} 1 {len(gates)}"]
        lines += [str(numbers[each & ~1] ^ each & 1) for each in (*latches.values(), output)]
        data = bytearray("\n".join(lines).encode() + b"\n")
        for gate in gates:
            a, b = self.fanins[gate >> 1]  # type: ignore[misc]
            a, b = numbers[a & ~1] ^ a & 1, numbers[b & ~1] ^ b & 1
            for delta in (numbers[gate] - max(a, b), abs(a - b)):
                rest = delta
                while rest > 0x7F:
                    data.append(rest & 0x7F | 0x80)
                    rest >>= 7
                data.append(rest)
        return bytes(data), inputs
