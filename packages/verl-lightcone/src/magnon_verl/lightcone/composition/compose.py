"""Draws a drill's shape, and builds its data room and requests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from magnon_verl.lightcone.composition import book as books
from magnon_verl.lightcone.composition.book import CORRECTIONS, SCHEDULE, Book, Contract
from magnon_verl.lightcone.composition.questions import FOLLOW_UPS, MEASURES, Question
from magnon_verl.lightcone.families import FAMILIES
from magnon_verl.lightcone.families.room import Room, figure, usd
from magnon_verl.lightcone.numbers import write_number
from magnon_verl.lightcone.scenario import Finding, Findings, Number

LEVELS = (1, 2, 3, 4, 5)

_SCOPES = ("all", "region", "recent", "large")
_SECTIONS = {4: ("runway", "tie_out", "conversion"), 5: ("pricing", "waterfall", "closing")}
_FEWEST_COUNTED = 3

Scope = Callable[[Contract, int], bool]
"""Whether a contract with this annual fee counts."""


@dataclass(frozen=True)
class Shape:
    """What a drill asks for, free of its names and numbers."""

    party: str
    corrections: tuple[str, ...]
    scope: str
    measures: tuple[str, ...]
    follow_ups: tuple[str, ...]
    section: str
    """A family whose documents and requests are added, or nothing."""

    def __str__(self) -> str:
        # The party changes only the wording, so it must not divide a shape between the splits.
        parts = (*self.corrections, self.scope, *self.measures, *self.follow_ups, self.section)
        return " ".join(filter(None, parts))


def compose(rng: Random, level: int) -> tuple[Shape, Room]:
    """A drill of this level."""
    shape = _draw_shape(rng, level)
    while True:
        room = Room()
        book = Book.draw(rng, shape.party, min(5 + level, 8))
        books.correct(rng, book, room, shape.corrections)
        wording, scope = _scope(rng, shape.scope, book)
        if len(_fees(book, scope)) >= _FEWEST_COUNTED:
            break
    book.add_schedule(room)
    if level >= 3:
        books.add_draft(rng, book, room)
        request = "Signed papers and source records prevail over the schedule. Is it right?"
        room.ask(request, _misstatements(book))
    total = sum(_fees(book, scope))
    questions = {name: MEASURES[name] for name in shape.measures}
    questions |= {name: FOLLOW_UPS[shape.party][name](rng, total) for name in shape.follow_ups}
    for question in questions.values():
        if question.paper:
            room.add(*question.paper)
    corrected = " Correct the schedule from the other papers, and leave out what has ended."
    room.ask(
        f"Take {wording} at {book.today}.{corrected * bool(shape.corrections)}",
        *(_objective(name, question, book, scope) for name, question in questions.items()),
    )
    _add_section(rng, room, shape.section)
    return shape, room


def _draw_shape(rng: Random, level: int) -> Shape:
    def some(names: Sequence[str], count: int) -> tuple[str, ...]:
        return tuple(sorted(rng.sample(names, count)))

    party = rng.choice(list(FOLLOW_UPS))
    return Shape(
        party,
        some(list(CORRECTIONS), min(level - 1, 3)),
        rng.choice(_SCOPES),
        some(list(MEASURES), rng.randint(1, 2)),
        some(list(FOLLOW_UPS[party]), rng.randint(0, 1) if level < 3 else rng.randint(1, 2)),
        rng.choice(_SECTIONS.get(level, ("",))),
    )


def _scope(rng: Random, kind: str, book: Book) -> tuple[str, Scope]:
    parties = f"the {book.party}s"
    region = rng.choice(books.REGIONS)
    since = sorted(contract.signed for contract in book.contracts)[rng.randint(1, 2)]
    least = sorted(contract.true for contract in book.contracts)[rng.randint(2, 3)]
    scopes: dict[str, tuple[str, Scope]] = {
        "all": (f"all {parties}", lambda contract, fee: True),
        "region": (f"{parties} in the {region}", lambda contract, fee: contract.region == region),
        "recent": (
            f"{parties} that signed on or after {since}",
            lambda contract, fee: contract.signed >= since,
        ),
        "large": (
            f"{parties} whose annual fee is at least {usd(least)}",
            lambda contract, fee: fee >= least,
        ),
    }
    return scopes[kind]


def _fees(book: Book, scope: Scope, overlooked: str | None = None) -> list[int]:
    """The fees that count, for a reader who has missed one document."""
    fees = [(c, c.stated if c.corrected_by == overlooked else c.true) for c in book.contracts]
    return [fee for contract, fee in fees if fee and scope(contract, fee)]


def _objective(name: str, question: Question, book: Book, scope: Scope) -> Number:
    """A paper must be cited if the figure would be another without it, and else may be."""
    value = question.answer(_fees(book, scope))
    papers = sorted(contract.corrected_by for contract in book.contracts if contract.corrected_by)
    needed = [paper for paper in papers if question.answer(_fees(book, scope, paper)) != value]
    sources = [SCHEDULE, *needed, *(question.paper or ())[:1]]
    optional = [paper for paper in papers if paper not in needed]
    return figure(name, question.ask, value, question.unit, sources, optional)


def _misstatements(book: Book) -> Findings:
    planted = tuple(
        Finding(
            subject=contract.name,
            value=write_number(contract.true, "usd"),
            sources=(contract.corrected_by,),
            may_cite=(SCHEDULE,),
        )
        for contract in book.contracts
        if contract.corrected_by
    )
    return Findings(
        kind="findings",
        id="wrong_fees",
        ask=f"Each {book.party} whose annual fee the schedule misstates or leaves out, with the "
        "right fee: $0 if the contract has ended.",
        unit="usd",
        weight=2,
        planted=planted,
        clean=tuple(contract.name for contract in book.contracts if not contract.corrected_by),
    )


def _add_section(rng: Random, room: Room, family: str) -> None:
    if not family:
        room.add_noise(rng)
        return
    section = FAMILIES[family](rng)
    room.documents += section.documents
    room.requests += section.requests
    rng.shuffle(room.documents)
