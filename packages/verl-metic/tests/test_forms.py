"""Every allowed instruction form against the real processor.

METIC_FORM_INSTANCES sets how many choices of operands each form gets.
"""

import os
import re
import signal
from itertools import product
from random import Random

import iced_x86 as iced
import pytest
from iced_x86 import OpKind, Register

from magnon_verl.metic.logic import terms as t
from magnon_verl.metic.logic.oracle import Oracle
from magnon_verl.metic.logic.points import Points
from magnon_verl.metic.native import processor
from magnon_verl.metic.native.processor import CODE, DATA, FLAG_BITS, Machine
from magnon_verl.metic.x86 import pcode, semantics
from magnon_verl.metic.x86.decode import Unsupported, allowed_forms, decode, names
from magnon_verl.metic.x86.image import Piece, Place
from magnon_verl.metic.x86.lift import lift
from magnon_verl.metic.x86.machine import (
    FLAGS,
    GENERAL,
    VECTOR,
    Call,
    Region,
    State,
    unknown_registers,
)
from magnon_verl.metic.x86.operands import Operands

INSTANCES = int(os.environ.get("METIC_FORM_INSTANCES", "8"))
POINTS, SIZE = 16, 96
BASE = t.var("base", 64, zeros=15)
WORDS = [t.var(f"word {index}", 64) for index in range(SIZE // 8)]
LOW_BYTES = ["AL", "CL", "DL", "BL", "SPL", "BPL", "SIL", "DIL", *(f"R{n}L" for n in range(8, 16))]
IMMEDIATES = {
    "IMM8": (OpKind.IMMEDIATE8, 8),
    "IMM16": (OpKind.IMMEDIATE16, 16),
    "IMM32": (OpKind.IMMEDIATE32, 32),
    "IMM64": (OpKind.IMMEDIATE64, 64),
    "IMM8SEX16": (OpKind.IMMEDIATE8TO16, 8),
    "IMM8SEX32": (OpKind.IMMEDIATE8TO32, 8),
    "IMM8SEX64": (OpKind.IMMEDIATE8TO64, 8),
    "IMM32SEX64": (OpKind.IMMEDIATE32TO64, 32),
}


def edge(rng):
    """Mostly values at which flags change, at every operand size."""
    size = rng.choice([8, 16, 32, 64])
    low = rng.choice([0, 0, 1, -1, 1 << size - 1, (1 << size - 1) - 1, rng.randrange(67), size])
    upper = rng.choice([0, -1, rng.getrandbits(64)]) << size
    return rng.choice([upper | low & t.ones(size)] * 3 + [rng.getrandbits(64)]) & t.ones(64)


EDGES = [edge(Random(seed)) for seed in range(2**12)]


def awkward(rng, width):
    return (EDGES[rng.getrandbits(12)] << 64 | EDGES[rng.getrandbits(12)]) & t.ones(width)


def choose_operands(code, rng, turn, count):
    """Few registers, so that operands often coincide with each other and with the address."""
    form = iced.Instruction()
    form.code = code
    bit_string = re.fullmatch(r"BT.?_RM\d+_R\d+", names(iced.Code)[code])  # refused in memory
    pool = rng.choice([[rng.randrange(3)], [0, 1, 2], [rng.randrange(16)], range(16), range(16)])
    if turn < 2:
        pool = [rng.randrange(3)]
    for index, number in enumerate(iced.OpCodeInfo(code).op_kinds()):
        kind = names(iced.OpCodeOperandKind)[number]
        form.set_op_kind(index, OpKind.REGISTER)
        if kind in IMMEDIATES or kind == "IMM8_CONST_1":
            op_kind, width = IMMEDIATES.get(kind, IMMEDIATES["IMM8"])
            value = turn // 2 - 1 if 2 <= turn < 6 and width == 8 else awkward(rng, width)
            value = value if turn >= 2 else rng.randrange(2, 8)
            value = value if count is None else count
            form.set_op_kind(index, op_kind)
            form.set_immediate_u64(index, value if kind in IMMEDIATES else 1)
        elif kind.startswith("BR64"):
            form.set_op_kind(index, OpKind.NEAR_BRANCH64)
            form.near_branch64 = CODE + 16
        elif kind in ("ES_RDI", "SEG_RSI"):
            form.set_op_kind(index, getattr(OpKind, f"MEMORY_{kind.replace('ES_', 'ES')}"))
            form.has_rep_prefix = turn % 2 == 1
        elif kind == "MEM" or (kind.endswith("OR_MEM") and turn % 2 and not bit_string):
            form.set_op_kind(index, OpKind.MEMORY)
            choose_address(form, rng, pool, plain=turn == 1)
        elif hasattr(Register, kind):
            form.set_op_register(index, getattr(Register, kind))
        elif kind.startswith("R8"):
            which = rng.choice(pool)
            high = which < 4 and rng.random() < 0.3
            name = LOW_BYTES[which].replace("L", "H") if high else LOW_BYTES[which]
            form.set_op_register(index, getattr(Register, name))
        else:
            first = {"R16": "AX", "R32": "EAX", "R64": "RAX", "XMM": "XMM0"}[kind[:3]]
            form.set_op_register(index, getattr(Register, first) + rng.choice(pool))
    return form


def choose_address(form, rng, pool, plain):
    if plain:
        form.memory_base = Register.RAX + pool[0]
        return
    lea = form.mnemonic == iced.Mnemonic.LEA
    first = rng.choice([Register.RAX, Register.EAX]) if lea else Register.RAX
    form.memory_displ_size = 8 if first == Register.RAX else 4
    if rng.random() < 0.15:
        form.memory_base, form.memory_displ_size = Register.RIP, 8
        form.memory_displacement = DATA + 32
        return
    form.memory_base = first + rng.choice(pool)
    form.memory_displacement = rng.choice([0, 16, -16, 4096]) % 256**form.memory_displ_size
    if rng.random() < 0.5:
        form.memory_displ_size = 1
    index = first + rng.choice([*pool, 6])
    if rng.random() < 0.5 and (lea or index != form.memory_base):
        form.memory_index, form.memory_index_scale = index, rng.choice([1, 2, 4, 8])


def encode(code, rng, turn, count):
    for _ in range(100):
        form, encoder = choose_operands(code, rng, turn, count), iced.Encoder(64)
        try:
            encoder.encode(form, CODE)
        except ValueError:  # such as %ah beside a REX prefix
            continue
        raw = encoder.take_buffer()
        if iced.Decoder(64, raw).decode().code == code:
            return raw
    raise AssertionError(f"cannot encode {names(iced.Code)[code]}")


def aim_at_memory(state, instruction, rng):
    """Make whatever the instruction uses as an address point into the region."""
    form, mnemonic = instruction.form, instruction.mnemonic
    if mnemonic in ("push", "pop", "leave", "ret"):
        state.set("RSP", t.plus(BASE, 48))
        state.set("RBP", t.plus(BASE, 64))
    if form.is_string_instruction:
        state.set("RSI", t.plus(BASE, rng.randrange(32, 56)))
        state.set("RDI", t.plus(BASE, rng.randrange(32, 56)))
        state.set("RCX", t.const(rng.randrange(4), 64))
    if form.memory_base not in (Register.NONE, Register.RIP) and mnemonic != "lea":
        offset = rng.choice([32, 32, 48, 35]) - form.memory_displacement
        if form.memory_index:
            state.set(names(Register)[form.memory_index], t.const(2, 64))
            offset -= 2 * form.memory_index_scale
        state.set(names(Register)[form.memory_base], t.plus(BASE, offset))


class Trial:
    """One instruction, run once on unknowns, and natively at each of some points."""

    def __init__(self, code, rng, turn, count):
        raw = encode(code, rng, turn, count)
        piece = Piece("text", raw, 1, executable=True, mutable=False)
        self.instruction = decode(Place(piece, 0))
        self.code = raw.ljust(32, b"\xcc")
        self.region = Region("data", BASE, SIZE, lambda at: (WORDS[at // 8], at % 8), "writable")
        text = Region("text", t.plus(BASE, CODE - DATA), 0, self.region.initial, "constant")
        fixed = {BASE: DATA} | ({WORDS[6]: CODE + 16} if self.instruction.mnemonic == "ret" else {})
        self.points = Points(
            POINTS,
            lambda v: [fixed.get(v) or awkward(rng, v.width) for _ in range(POINTS)],
        )
        call = Call("x", Oracle(self.points, 60), t.TRUE, {BASE: self.region}, {piece: text})
        self.state = State(call, unknown_registers("before"))
        self.state.set("DF", t.const(rng.randrange(2), 8))
        aim_at_memory(self.state, self.instruction, rng)
        if code == iced.Code.JMP_RM64:
            Operands(self.state, self.instruction).write(0, t.plus(text.base, 16))
            self.starts = self.machines()
            address = Operands(self.state, self.instruction).read(0)
            self.jumps = t.eq(address, t.plus(text.base, 16))
            return
        self.starts = self.machines()
        self.jumps = semantics.step(self.state, self.instruction)
        while self.jumps is t.TRUE and self.instruction.form.is_string_instruction:
            self.jumps = semantics.step(self.state, self.instruction)

    def parts(self):
        found = {name: self.state.get(name) for name in (*GENERAL, *VECTOR, *FLAGS, "DF")}
        return found | {at: self.state.read(self.region, at, 8) for at in range(0, SIZE, 8)}

    def machines(self):
        values = {name: self.points.values(term) for name, term in self.parts().items()}
        return [
            Machine(
                rip=CODE,
                flags=sum(values[name][i] << bit for name, bit in FLAG_BITS.items()),
                general=[values[name][i] for name in GENERAL],
                vector=b"".join(values[name][i].to_bytes(16, "little") for name in VECTOR),
                data=b"".join(values[at][i].to_bytes(8, "little") for at in range(0, SIZE, 8)),
                code=b"" if i else self.code,
            )
            for i in range(POINTS)
        ]

    def disagreements(self, ends):
        faults, jumps = map(self.points.values, (self.state.call.stopped, self.jumps))
        parts = self.parts()
        for i, end in enumerate(ends):
            if faults[i] or end.signal != signal.SIGTRAP:
                if not faults[i] or end.signal == signal.SIGTRAP:
                    yield "whether it faults"
                continue
            jumped = jumps[i] or self.instruction.mnemonic == "ret"
            if end.rip - 1 != CODE + (16 if jumped else len(self.instruction.raw)):
                yield "where it goes"
            real = dict(zip(GENERAL, end.general, strict=True))
            real |= {name: end.flags >> bit & 1 for name, bit in FLAG_BITS.items()}
            for n, name in enumerate(VECTOR):
                real[name] = int.from_bytes(end.vector[16 * n : 16 * n + 16], "little")
            for at in range(0, SIZE, 8):
                real[at] = int.from_bytes(end.data[at : at + 8], "little")
            for name, term in parts.items():
                if self.points.values(term)[i] != real[name] and not self.is_free(
                    term, i, real[name]
                ):
                    yield name

    def is_free(self, term, index, wanted):
        """Whether some choice of the values that the model leaves undefined gives `wanted`."""
        free = [unknown for unknown in t.variables(term) if unknown.name.startswith("x:")]
        return self.points.pick(index, dict.fromkeys(free, wanted)).value(term) == wanted


def disagreements(codes, counts=(None,) * INSTANCES):
    trials = [
        Trial(code, Random(f"{names(iced.Code)[code]} {turn}"), turn, count)
        for code in codes
        for turn, count in enumerate(counts)
    ]
    ends = processor.run([start for trial in trials for start in trial.starts])
    assert len(ends) == POINTS * len(trials)
    return {
        f"{names(iced.Code)[trial.instruction.form.code]} `{trial.instruction.text}`: {what}"
        for n, trial in enumerate(trials)
        for what in trial.disagreements(ends[n * POINTS : (n + 1) * POINTS])
    }


@pytest.mark.parametrize("part", range(16))
def test_each_form_does_what_the_processor_does(part):
    found = disagreements(sorted(allowed_forms())[part::16])
    assert not found, "\n".join(sorted(found))


def test_shifts_and_bit_tests_are_right_at_each_count_where_something_changes():
    counted = re.compile(r"(VEX_)?(SH[LR]D?|SAR|RO[LR]X?|BT.?|PS[LR].*)_.*IMM8")
    codes = [code for code in sorted(allowed_forms()) if counted.fullmatch(names(iced.Code)[code])]
    counts = [edge + step for edge in (8, 16, 24, 32, 64) for step in (-1, 0, 1)]
    found = disagreements(codes, [*counts, 128, 255])
    assert codes
    assert not found, "\n".join(sorted(found))


def test_the_lifter_and_the_decoder_agree_on_every_way_to_write_an_address():
    start, compared = unknown_registers("before"), 0
    call = Call("x", Oracle(Points.single({}), 60), t.TRUE, {}, {})
    ways = [bytes([rm]) for rm in range(8) if rm != 4] + [bytes([4, sib]) for sib in range(256)]
    for rex, mod, way in product(range(0x48, 0x4C), range(3), ways):
        raw = bytes([rex, 0x8D, mod << 6 | way[0]]) + way[1:] + b"\xf1" * 4  # lea ..., %rax
        try:
            instruction = decode(Place(Piece("text", raw, 1, executable=True, mutable=False), 0))
        except Unsupported:
            continue
        if not instruction.form.is_ip_rel_memory_operand:
            state = State(call, start.copy())
            wanted = Operands(state, instruction).address()
            pcode.run(state, instruction, lift(instruction))
            assert state.get("RAX") is wanted, instruction.text
            compared += 1
    assert compared > 2500


def test_the_comparison_sees_a_wrong_model(monkeypatch):
    monkeypatch.setattr(semantics, "_REPLACED", {"bsf": lambda o: o.write(0, o.read(1))})
    assert disagreements([iced.Code.BSF_R32_RM32])
