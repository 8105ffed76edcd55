"""Where a composed task's number comes from, and the arithmetic that is done to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random

from magnon_verl.moirae.contract import Fault
from magnon_verl.moirae.families.blueprint import WORDS, Fields, address, ids, step

VENDORS = ("alder", "birch", "cedar", "maple", "oak", "pine", "reed", "sage")


@dataclass
class Record:
    """The row that a case's input names, the tables around it, and its number so far."""

    row: Fields
    tables: dict[str, list[Fields]]
    number: int = 0
    open_lines: list[Fields] = field(default_factory=list)


@dataclass
class Derivation:
    """The sentences and steps that lead to the number, and the faults on the way."""

    sentences: list[str]
    steps: list[Fields]
    reference: str
    faults: dict[str, Fault] = field(default_factory=dict)
    """By the name of the case that has it."""


OPEN_LINES = step(
    "open", "db.select", table="lines", where={"parent": "$inputs.id", "status": "open"}
)
OPEN_LINES_WORDING = 'the rows of `lines` whose `parent` is ID and whose `status` is "open"'


def new_record(rng: Random, table: str) -> Record:
    """A row with a second one beside it, which a workflow that mixes them up would find."""
    rows: list[Fields] = [
        {"id": id, "customer": customer, "email": address(rng), "sku": sku}
        | {"amount": rng.randrange(200, 5000), "fee": rng.randrange(5, 90)}
        | {"quantity": rng.randint(2, 9), "tier": "basic", "status": "new", "total": 0}
        for id, customer, sku in zip(*(ids(rng, prefix, 2) for prefix in "rcs"), strict=True)
    ]
    return Record(rows[0], {table: rows})


def add_lines(rng: Random, record: Record, other_id: str) -> None:
    """Give the row open lines, beside one that is closed and one of another row."""
    kinds = [(record.row["id"], "open")] * rng.randint(2, 6)
    kinds += [(record.row["id"], "closed"), (other_id, "open")]
    lines: list[Fields] = [
        {"id": id, "parent": parent, "status": status, "cost": rng.randrange(40, 900)}
        | {"contact": f"{id}@example.com"}
        for id, (parent, status) in zip(ids(rng, "n", len(kinds)), kinds, strict=True)
    ]
    record.tables["lines"], record.open_lines = lines, lines[:-2]


def derive(rng: Random, source: str, records: Sequence[Record]) -> Derivation:
    """Set each record's number from the source, and say how."""
    if source == "column":
        for record in records:
            record.number = record.row["amount"]
        return Derivation(["Start with its `amount`."], [], "$get.row.amount")
    if source == "join":
        return _joined(rng, records)
    if source in ("sum", "count"):
        return _of_lines(source, records)
    return _quoted(rng, records, 1 if source == "quote" else 3)


def calculate(rng: Random, kind: str, records: Sequence[Record], so_far: Derivation) -> None:
    """Do one piece of arithmetic to each record's number, and add it to the derivation."""
    numbers = sorted(record.number for record in records)
    less = rng.randint(1, max(1, numbers[0] // 2))
    percent, parts = rng.randrange(15, 95, 5), rng.randint(2, 5)
    low, high = numbers[len(numbers) // 4], numbers[-1 - len(numbers) // 4]
    table: dict[str, tuple[str, list[tuple[str, object]], Callable[[int, Fields], int]]] = {
        "add_fee": ("Add the row's `fee`.", [("add", "$get.row.fee")], lambda n, r: n + r["fee"]),
        "times_quantity": (
            "Multiply by the row's `quantity`.",
            [("multiply", "$get.row.quantity")],
            lambda n, row: n * row["quantity"],
        ),
        "subtract": (f"Take off {less}.", [("subtract", less)], lambda n, _: n - less),
        "raise": (
            f"Raise that by {percent}%, rounding down.",
            [("multiply", 100 + percent), ("divide", 100)],
            lambda n, _: n + n * percent // 100,
        ),
        "divide": (
            f"Divide by {parts}, rounding down.",
            [("divide", parts)],
            lambda n, _: n // parts,
        ),
        "cap": (
            f"If that is above {high}, use {high}.",
            [("min", high)],
            lambda n, _: min(n, high),
        ),
        "floor": (f"If that is below {low}, use {low}.", [("max", low)], lambda n, _: max(n, low)),
    }
    sentence, operations, function = table[kind]
    so_far.sentences.append(sentence)
    for op, operand in operations:
        name = f"{op}{len(so_far.steps)}"
        so_far.steps.append(step(name, "math.calculate", op=op, values=[so_far.reference, operand]))
        so_far.reference = f"${name}.value"
    for record in records:
        record.number = function(record.number, record.row)


def _joined(rng: Random, records: Sequence[Record]) -> Derivation:
    table, column = rng.choice(("accounts", "clients", "members")), rng.choice(WORDS) + "_rate"
    for record in records:
        (rows,) = (rows for rows in record.tables.values() if record.row in rows)
        linked: list[Fields] = [
            {"id": r["customer"], column: rng.randrange(200, 5000)} for r in rows
        ]
        record.tables[table], record.number = linked, linked[0][column]
    sentence = f"Start with the `{column}` of the row of `{table}` that its `customer` names."
    lookup = step("linked", "db.get", table=table, id="$get.row.customer")
    return Derivation([sentence], [lookup], f"$linked.row.{column}")


def _of_lines(source: str, records: Sequence[Record]) -> Derivation:
    for record in records:
        costs = [line["cost"] for line in record.open_lines]
        record.number = sum(costs) if source == "sum" else len(costs)
    if source == "count":
        return Derivation([f"Start by counting {OPEN_LINES_WORDING}."], [OPEN_LINES], "$open.count")
    adding = step("costs", "list.sum", rows="$open.rows", column="cost")
    sentence = f"Start by adding up the `cost` of {OPEN_LINES_WORDING}."
    return Derivation([sentence], [OPEN_LINES, adding], "$costs.value")


def _quoted(rng: Random, records: Sequence[Record], count: int) -> Derivation:
    vendors = rng.sample(VENDORS, count)
    for place, record in enumerate(records):
        prices = sorted(rng.sample(range(200, 5000), count))
        record.number = prices[0]
        prices.insert(place % count, prices.pop(0))
        record.tables["_quotes"] = [
            {"id": f"{vendor}/{record.row['sku']}", "price": price}
            for vendor, price in zip(vendors, prices, strict=True)
        ]
    steps = [
        step(vendor, "quote.fetch", vendor=vendor, sku="$get.row.sku") | {"retry": {"attempts": 2}}
        for vendor in vendors
    ]
    faults = {
        f"{vendor} is flaky": Fault(uses="quote.fetch", kind="transient", when={"vendor": vendor})
        for vendor in vendors
    }
    asked = f'the price that the vendor "{vendors[0]}" asks'
    reference = f"${vendors[0]}.price"
    if count > 1:
        asked = f"the lowest price that the vendors {', '.join(vendors)} ask"
        quotes = [f"${vendor}.price" for vendor in vendors]
        steps.append(step("lowest", "math.calculate", op="min", values=quotes))
        reference = "$lowest.value"
    sentence = f"Start with {asked} for its `sku`; a vendor can be unavailable once."
    return Derivation([sentence], steps, reference, faults)
