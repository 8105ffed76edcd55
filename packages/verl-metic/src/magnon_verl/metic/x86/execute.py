"""Follows every path through a function at once, merging paths where they meet."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from magnon_verl.metic.logic import terms as t
from magnon_verl.metic.logic.oracle import Undecided
from magnon_verl.metic.logic.terms import FALSE, TRUE, Term
from magnon_verl.metic.x86 import flow, indirect, memory
from magnon_verl.metic.x86.decode import Instruction, NoInstruction, Unsupported, decode
from magnon_verl.metic.x86.image import Place
from magnon_verl.metic.x86.machine import RED_ZONE, Region, State
from magnon_verl.metic.x86.semantics import step

MAX_TRIPS = 1024
STACK_BYTES = 2**16
ENTRY = STACK_BYTES + RED_ZONE + 8
"""Where in the stack region the return address lies."""

_LOOP_CHECK_S = 1.0

Program = dict[Place, Instruction | Unsupported | NoInstruction]


@dataclass(frozen=True)
class Trace:
    """`final` is the state on return, for inputs with no stop. None if no input returns."""

    final: State | None
    executed: list[tuple[Term, Instruction]]
    """Each instruction run, with the inputs that run it."""
    trips: int
    """The most times that one loop was re-entered."""


def disassemble(starts: Iterable[Place], program: Program) -> None:
    """Add to the program all that direct jumps and falling through can reach."""
    waiting = list(starts)
    while waiting:
        if (place := waiting.pop()) not in program:
            try:
                program[place] = instruction = decode(place)
                waiting += instruction.successors
            except (Unsupported, NoInstruction) as problem:
                program[place] = problem.with_traceback(None)


def execute(entry: Place, state: State, stack: Region) -> Trace:
    """Run from the entry to every `ret`. What goes wrong is in the call's stops."""
    return _Executor(entry, state, stack).run()


class _Executor:
    def __init__(self, entry: Place, state: State, stack: Region) -> None:
        self.stack, self.call = stack, state.call
        self.entry = entry
        self.program: Program = {}
        self.indirect: dict[Place, list[Place]] = {}
        """Where each indirect jump has been seen to go."""
        self.order = self._arrange([entry])
        self.return_address = state.cells(stack).read(ENTRY, 8)
        state.floor = ENTRY - RED_ZONE
        # Keyed by turn, then by stack depth: only states of one depth can merge.
        self.waiting: dict[tuple[int, int, int], tuple[Place, State]] = {
            (0, 0, state.floor): (entry, state)
        }
        self.trips: Counter[Place] = Counter()
        self.executed: list[tuple[Term, Instruction]] = []
        self.final: State | None = None

    def run(self) -> Trace:
        while self.waiting:
            self.call.oracle.remaining_s()
            key = min(self.waiting)
            place, state = self.waiting.pop(key)
            if key[1] and not self._may_repeat(place, state):
                continue
            found = self.program[place]
            if isinstance(found, NoInstruction):
                state.stop(TRUE, "crash", str(found))
            elif isinstance(found, Unsupported):
                state.stop(TRUE, "unsupported", str(found))
            else:
                try:
                    self._advance(place, found, state)
                except Unsupported as problem:
                    state.stop(TRUE, "unsupported", str(problem))
        return Trace(self.final, self.executed, max(self.trips.values(), default=0))

    def _arrange(self, starts: Iterable[Place]) -> flow.Order:
        disassemble(starts, self.program)
        graph = {
            place: found.successors if isinstance(found, Instruction) else []
            for place, found in self.program.items()
        }
        return flow.order(graph | self.indirect, self.entry)

    def _may_repeat(self, head: Place, state: State) -> bool:
        if self.trips[head] >= MAX_TRIPS:
            state.stop(TRUE, "limit", f"a loop that is still running after {MAX_TRIPS} trips")
            return False
        if not self.call.thorough and not self.call.oracle.probe(live := state.live()):
            self.call.stop(live, "unexplored", "a loop")
            return False
        with suppress(Undecided):
            if self.call.oracle.find(state.live(), _LOOP_CHECK_S) is None:
                return False
        self.trips[head] += 1
        return True

    def _advance(self, place: Place, instruction: Instruction, state: State) -> None:
        self.executed.append((state.reached, instruction))
        if instruction.mnemonic == "ret":
            self._return(state)
            return
        if instruction.mnemonic == "jmp" and instruction.target is None:
            self._jump_indirectly(place, instruction, state)
            return
        jumps = step(state, instruction)
        if not self._track_stack(state, instruction):
            return
        ways = [(jumps, instruction.target or place), (t.invert(jumps), instruction.following)]
        ways = [way for way in ways if way[0] is not FALSE]
        for index, (condition, target) in enumerate(ways):
            # A check that ends in a trap does not split the path, which keeps formulas small.
            if len(ways) == 2 and isinstance(trap := self.program[target], NoInstruction):
                state.stop(condition, "crash", str(trap))
                del ways[index]
                break
        for condition, target in ways:
            self._queue(place, target, state.fork(condition) if len(ways) == 2 else state)

    def _jump_indirectly(self, place: Place, instruction: Instruction, state: State) -> None:
        ways = indirect.destinations(state, instruction)
        known = self.indirect.setdefault(place, [])
        if new := [target for target in ways if target not in known]:
            known += new
            self.order = self._arrange(new)
            waiting, self.waiting = self.waiting, {}
            for key, (target, waiter) in waiting.items():
                self._wait(target, waiter, repeats=bool(key[1]))
        for target, condition in ways.items():
            self._queue(place, target, state.fork(condition))

    def _queue(self, source: Place, target: Place, state: State) -> None:
        self._wait(target, state, repeats=self.order.rank[target] <= self.order.rank[source])

    def _wait(self, target: Place, state: State, repeats: bool) -> None:
        rank = self.order.rank
        key = (rank[target], 0, state.floor)
        if repeats:
            key = (self.order.loop_end[target], len(rank) - rank[target], state.floor)
        if key in self.waiting:
            state.merge(self.waiting[key][1])
        self.waiting[key] = (target, state)

    def _track_stack(self, state: State, instruction: Instruction) -> bool:
        """A signal can come at any time, and its handler overwrites all below the red zone."""
        depth = t.sub(state.get("RSP"), self.stack.base)
        if depth.op != "const":
            raise Unsupported(f"a stack frame of variable size (`{instruction.text}`)")
        floor = t.signed(depth.value, 64) - RED_ZONE
        if floor < 0:
            raise Unsupported(f"a stack frame of over {STACK_BYTES} bytes")
        if floor > ENTRY - RED_ZONE + 8:
            state.stop(TRUE, "abi", f"`{instruction.text}` moves %rsp into the caller's frame")
            return False
        cells = state.cells(self.stack)
        for offset in range(state.floor, floor, 8):
            size = min(8, floor - offset)
            cells.write(offset, self.call.undefined("stack below the red zone", 8 * size))
        state.floor = floor
        return True

    def _return(self, state: State) -> None:
        if state.floor != ENTRY - RED_ZONE:
            state.stop(TRUE, "abi", "%rsp is not restored at `ret`")
            return
        address = memory.load(state, state.get("RSP"), 8, "ret")
        changed = t.invert(t.eq(address, self.return_address))
        state.stop(changed, "abi", "the return address is overwritten")
        if self.final:
            state.merge(self.final)
        self.final = state
