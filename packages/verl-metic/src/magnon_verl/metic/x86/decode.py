"""Decodes instructions with a decoder independent of the lifter, and admits only tested forms."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import iced_x86 as iced
from iced_x86 import Code, FlowControl, Register

from magnon_verl.metic.x86.image import Place, Relocation

_ORIGIN = 1 << 32
_FLOATING = re.compile(r"v?(cvt.*|f.*|[^p].*(ss|sd|ps|pd))")
_FORMATTER = iced.Formatter(iced.FormatterSyntax.GAS)
_FORMATTER.rip_relative_addresses = True


@cache
def names(enumeration: object) -> dict[int, str]:
    """One of the decoder's enumerations, by number."""
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


@cache
def allowed_forms() -> frozenset[int]:
    """The forms that the tests compare with a real processor."""
    lines = files(__package__).joinpath("forms.txt").read_text().splitlines()
    words = (word for line in lines if not line.startswith("#") for word in line.split())
    return frozenset(getattr(Code, word) for word in words)


class Unsupported(Exception):
    """Something that the model does not cover. The message names it."""


class NoInstruction(Exception):
    """Execution has left the code, or met bytes that the processor refuses."""


@dataclass(frozen=True)
class Link:
    """A field of an instruction that denotes an address, which only the linker knows."""

    offset: int
    size: int
    target: Place
    in_address: bool
    """It is the memory operand's displacement, not an immediate."""


@dataclass(frozen=True)
class Instruction:
    raw: bytes
    form: iced.Instruction
    mnemonic: str
    text: str
    following: Place
    target: Place | None
    """Where a direct jump goes."""
    link: Link | None

    @property
    def successors(self) -> list[Place]:
        """Where execution can go next, as far as the instruction alone says."""
        ends = self.mnemonic in ("jmp", "ret")
        return [place for place in (self.target, None if ends else self.following) if place]


def decode(place: Place) -> Instruction:
    """The instruction at a place. Raises `Unsupported` or `NoInstruction`."""
    piece, offset = place
    if not piece.executable or not 0 <= offset < len(piece.data):
        raise NoInstruction("execution runs out of the code (is a `ret` missing?)")
    decoder = iced.Decoder(64, piece.data[offset : offset + 15], ip=_ORIGIN + offset)
    form = decoder.decode()
    raw = piece.data[offset : offset + (form.len if not form.is_invalid else 15)]
    relocations = [r for r in piece.relocations if -r.size < r.offset - offset < len(raw)]
    mnemonic = names(iced.Mnemonic)[form.mnemonic].lower()
    if form.flow_control == FlowControl.EXCEPTION and not relocations:
        if mnemonic == "ud2":
            raise NoInstruction("`ud2` traps")
        raise Unsupported(f"the bytes {raw[:4].hex(' ')}, which are no instruction")
    text = _FORMATTER.format(form)
    if form.flow_control in (FlowControl.CALL, FlowControl.INDIRECT_CALL) and mnemonic == "call":
        callee = next((f" to `{r.symbol}`" for r in relocations if r.symbol), "")
        raise Unsupported(f"a function call{callee}")
    _admit(form, raw, mnemonic, text)
    link = _link(place, form, decoder.get_constant_offsets(form), relocations, text)
    target = None
    if form.flow_control in (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH):
        target = link.target if link else Place(piece, form.near_branch_target - _ORIGIN)
        link, text = None, mnemonic
    return Instruction(raw, form, mnemonic, text, Place(piece, offset + len(raw)), target, link)


def _admit(form: iced.Instruction, raw: bytes, mnemonic: str, text: str) -> None:
    if form.code not in allowed_forms():
        kind = "floating point" if _FLOATING.fullmatch(mnemonic) else "the instruction"
        raise Unsupported(f"{kind} `{text}`")
    if mnemonic == "nop" or raw == b"\xf3\xc3":  # padding has redundant prefixes, as has `rep ret`
        return
    registers = (form.memory_base, form.memory_index)
    narrow = any(r and iced.RegisterExt.size(r) != 8 for r in registers) or (
        0x67 in raw[:2] and raw[0] in (0x66, 0x67, 0xF2, 0xF3)
    )
    notrack = form.code == Code.JMP_RM64 and form.segment_prefix == Register.DS
    encoder = iced.Encoder(64)
    encoder.encode(form, form.ip)
    if (
        form.has_lock_prefix
        or form.has_repne_prefix
        or (form.segment_prefix != Register.NONE and not notrack)
        or (form.has_rep_prefix and not form.is_string_instruction)
        or (narrow and (mnemonic != "lea" or Register.EIP in registers or not any(registers)))
        or sorted(encoder.take_buffer()) != sorted(raw)  # assemblers order prefixes differently
    ):
        raise Unsupported(f"the prefixes or the encoding of `{text}`")
    if mnemonic in ("bt", "bts", "btr", "btc") and (form.op0_kind, form.op1_kind) == (
        iced.OpKind.MEMORY,
        iced.OpKind.REGISTER,
    ):
        raise Unsupported(f"a bit string in memory (`{text}`)")
    if mnemonic == "pop" and form.op0_kind == iced.OpKind.MEMORY:
        raise Unsupported(f"a pop into memory (`{text}`)")


def _link(
    place: Place,
    form: iced.Instruction,
    fields: iced.ConstantOffsets,
    relocations: list[Relocation],
    text: str,
) -> Link | None:
    displacement = (fields.displacement_offset, fields.displacement_size)
    immediate = (fields.immediate_offset, fields.immediate_size)
    from_rip = form.is_ip_rel_memory_operand
    if not relocations:
        own = Place(place.piece, form.ip_rel_memory_address - _ORIGIN)
        return Link(*displacement, own, in_address=True) if from_rip else None
    first = relocations[0]
    if first.target is None:
        raise Unsupported(f"the weak or undefined symbol `{first.symbol}`")
    field = (first.offset - place.offset, first.size)
    jumps = form.flow_control not in (FlowControl.NEXT, FlowControl.INDIRECT_BRANCH)
    if (
        len(relocations) > 1
        or field not in ([displacement] if from_rip else [displacement, immediate])
        or first.relative != (from_rip or jumps)
    ):
        raise Unsupported(f"the way that `{text}` uses an address")
    # The processor counts from the end of the instruction, the linker from the field.
    offset = first.target.offset + (form.len - field[0]) * first.relative
    return Link(*field, Place(first.target.piece, offset), field == displacement)
