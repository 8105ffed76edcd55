"""A schedule of contracts, and the papers that show where it is wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from fractions import Fraction
from random import Random

from magnon_verl.lightcone.families.room import Room, companies, some_day, table, usd
from magnon_verl.lightcone.numbers import write_number

SCHEDULE = "schedule"
REGIONS = ("East", "West")


@dataclass
class Contract:
    """`stated` is the annual fee in the schedule, or 0 if it is left out there."""

    name: str
    region: str
    signed: date
    stated: int
    true: int
    corrected_by: str = ""
    """The id of the document that makes the two differ."""


@dataclass
class Book:
    """The contracts with customers or with suppliers, on one day."""

    party: str
    today: date
    contracts: list[Contract]

    @classmethod
    def draw(cls, rng: Random, party: str, count: int) -> "Book":
        """Contracts whose fees are all stated rightly, so far."""
        today = some_day(rng)
        fees = [100 * fee for fee in rng.sample(range(240, 2400), count)]
        contracts = [
            Contract(name, rng.choice(REGIONS), today - timedelta(rng.randint(60, 900)), fee, fee)
            for name, fee in zip(companies(rng, count), fees, strict=True)
        ]
        return cls(party, today, contracts)

    def add_schedule(self, room: Room) -> None:
        """Add management's table."""
        listed = [
            (contract.name, contract.region, contract.signed, usd(contract.stated))
            for contract in sorted(self.contracts, key=lambda contract: contract.name)
            if contract.stated
        ]
        header = (self.party.capitalize(), "Region", "Signed", "Annual fee")
        title = f"Management's schedule of {self.party}s at {self.today}"
        room.add(SCHEDULE, title, table(header, listed))


Paper = tuple[str, Sequence[str]]
"""A document's title and lines."""

Correction = Callable[[Random, Book, Contract, Contract], Paper]
"""Changes the first contract, and may mention the second in a way that changes nothing."""


def _amendments(rng: Random, book: Book, wrong: Contract, right: Contract) -> Paper:
    wrong.true = wrong.stated + rng.choice((-1, 1)) * 100 * rng.randint(20, 150)
    lines = [f"{c.name}: the annual fee is now {usd(c.true)}." for c in (wrong, right)]
    return "Signed amendments, all in force", sorted(lines)


def _notices(rng: Random, book: Book, wrong: Contract, right: Contract) -> Paper:
    wrong.true = 0
    days = ((wrong, -rng.randint(3, 50)), (right, rng.randint(3, 50)))
    lines = [f"{c.name}: the last day is {book.today + timedelta(n)}." for c, n in days]
    return "Termination notices", sorted(lines)


def _currency(rng: Random, book: Book, wrong: Contract, right: Contract) -> Paper:
    cents = rng.randint(104, 135)
    wrong.true = wrong.stated * cents // 100
    return "Treasury note", [
        f"The fee of {wrong.name} is in euros, and was entered in the schedule unconverted.",
        f"The fee of {right.name} was converted before it was entered.",
        f"One euro is {usd(Fraction(cents, 100))}.",
    ]


def _side_letters(rng: Random, book: Book, wrong: Contract, right: Contract) -> Paper:
    off = rng.choice((5, 10, 15, 20, 25, 30))
    wrong.true = wrong.stated * (100 - off) // 100
    lines = [
        f"{wrong.name}: a standing discount of {write_number(off, 'percent')} off the listed fee.",
        f"{right.name}: invoices are due in {rng.choice((45, 60, 90))} days in place of 30.",
    ]
    return "Signed side letters", sorted(lines)


def _late_contracts(rng: Random, book: Book, wrong: Contract, right: Contract) -> Paper:
    wrong.stated = 0
    lines = [
        f"{c.name} ({c.region}), signed {c.signed}: {usd(c.true // 4)} a quarter."
        for c in (wrong, right)
    ]
    return "Contracts found in the legal archive, all in force", sorted(lines)


def _invoices(rng: Random, book: Book, wrong: Contract, right: Contract) -> Paper:
    set_up = rng.randrange(5, 40) * 1000
    wrong.stated += set_up
    lines = [
        f"{wrong.name}: {usd(wrong.stated)} for the year, of which {usd(set_up)} is set-up.",
        f"{right.name}: {usd(right.true)} for the year, and {usd(set_up // 2)} more for set-up.",
    ]
    return "First invoices; one-time set-up is no part of an annual fee", sorted(lines)


def _billing(rng: Random, book: Book, wrong: Contract, right: Contract) -> Paper:
    wrong.stated = wrong.true // 4
    lines = [
        f"{wrong.name} is billed {usd(wrong.stated)} every quarter.",
        f"{right.name} is billed {usd(right.true // 2)} every half year.",
    ]
    return "Billing terms", sorted(lines)


CORRECTIONS: dict[str, Correction] = {
    paper.__name__.lstrip("_"): paper
    for paper in (
        *(_amendments, _notices, _currency, _side_letters),
        *(_late_contracts, _invoices, _billing),
    )
}
"""By the id of the document that each adds."""


def correct(rng: Random, book: Book, room: Room, papers: Sequence[str]) -> None:
    """Add the papers. Each corrects another contract, so their order does not matter."""
    shuffled = rng.sample(book.contracts, len(book.contracts))
    untouched = shuffled[len(papers) :]
    for paper, wrong in zip(papers, shuffled, strict=False):
        wrong.corrected_by = paper
        title, lines = CORRECTIONS[paper](rng, book, wrong, untouched.pop())
        room.add(paper, title, *lines)


def add_draft(rng: Random, book: Book, room: Room) -> None:
    """Add a paper that looks like a correction, and is none."""
    contract = rng.choice([contract for contract in book.contracts if not contract.corrected_by])
    proposal = f"{contract.name}: the annual fee would be {usd(contract.true * 6 // 5)}."
    room.add("proposal", "Proposed amendment, not signed", proposal)
