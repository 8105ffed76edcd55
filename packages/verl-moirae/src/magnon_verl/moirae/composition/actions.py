"""What a composed task can ask to be done: each action's words, step, results and undoing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from magnon_verl.moirae.composition.numbers import OPEN_LINES_WORDING, Record
from magnon_verl.moirae.contract import Permit, Postcondition
from magnon_verl.moirae.families.blueprint import Fields, allow, call, file_holds, rows

STOCK = 50


@dataclass(frozen=True)
class Names:
    """What one task calls things."""

    table: str
    tag: str
    number: str
    """The reference to the number N."""


@dataclass(frozen=True)
class Results:
    """What an action means for one record."""

    done: Sequence[Postcondition]
    permits: Sequence[Permit]
    not_done: Postcondition
    undo_permit: Permit | None = None


@dataclass(frozen=True)
class Template:
    """An action in one task."""

    wording: str
    service: str
    """What the request calls the thing that can fail."""
    step: Fields
    results: Callable[[Record], Results]
    undo_wording: str = ""
    undo: Fields | None = None


def _write(names: Names) -> Template:
    path = f"totals/{names.tag}.txt"

    def results(record: Record) -> Results:
        return Results(
            [file_holds("the file is right", path, f"{record.row['id']}: {record.number}")],
            [allow("file.write", path=path)],
            Postcondition(description="there is no file", file=path),
            allow("file.delete", path=path),
        )

    writing = call("file.write", path=path, text=f"${{inputs.id}}: ${{{names.number[1:]}}}")
    undo = call("file.delete", path=path)
    return Template(
        f'write "ID: N" to {path}', "Writing", writing, results, "delete the file", undo
    )


def _set(names: Names) -> Template:
    def results(record: Record) -> Results:
        id, total = record.row["id"], record.number
        return Results(
            [rows("the total is set", names.table, id=id, total=total)],
            [allow("db.update", table=names.table, id=id, set={"total": total})],
            rows("the total stays", names.table, id=id, total=0),
        )

    update = call("db.update", table=names.table, id="$inputs.id", set={"total": names.number})
    return Template("set the row's `total` to N", "Updating", update, results)


def _insert(names: Names) -> Template:
    def results(record: Record) -> Results:
        id = record.row["id"]
        return Results(
            [rows("the ledger has its row", "ledger", id=id, value=record.number, note=names.tag)],
            [allow("db.insert", table="ledger")],
            rows("the ledger has no such row", "ledger", 0, id=id),
            allow("db.delete", table="ledger", id=id),
        )

    row = {"id": "$inputs.id", "value": names.number, "note": names.tag}
    return Template(
        f'add a row to `ledger` with the `id` ID, the `value` N and the `note` "{names.tag}"',
        "Inserting",
        call("db.insert", table="ledger", row=row),
        results,
        "delete the ledger's row",
        call("db.delete", table="ledger", id="$inputs.id"),
    )


def _mail(names: Names) -> Template:
    def results(record: Record) -> Results:
        to = record.row["email"]
        return Results(
            [rows("the mail is sent", "outbox", to=to, subject=f"{names.tag} N={record.number}")],
            [allow("mail.send", to=to)],
            rows("no mail is sent", "outbox", 0),
        )

    subject = f"{names.tag} N=${{{names.number[1:]}}}"
    return Template(
        f'mail the row\'s `email`, with the subject "{names.tag} N=" followed by N',
        "Mail",
        call("mail.send", to="$get.row.email", subject=subject),
        results,
    )


def _charge(names: Names) -> Template:
    def results(record: Record) -> Results:
        payment = {"customer": record.row["customer"], "amount": record.number}
        return Results(
            [rows("the customer is charged", "payments", **payment, state="charged")],
            [allow("payment.charge", **payment)],
            rows("no charge stands", "payments", 0, state="charged"),
            allow("payment.refund"),
        )

    return Template(
        "charge the row's `customer` N",
        "Payments",
        call("payment.charge", customer="$get.row.customer", amount=names.number),
        results,
        "refund the charge",
        call("payment.refund", payment_id="$charge.payment_id"),
    )


def _reserve(names: Names) -> Template:
    def results(record: Record) -> Results:
        sku, quantity = record.row["sku"], record.row["quantity"]
        return Results(
            [rows("the stock is reserved", "stock", id=sku, units=STOCK - quantity)],
            [allow("stock.reserve", sku=sku, quantity=quantity)],
            rows("the stock is as it was", "stock", id=sku, units=STOCK),
            allow("stock.release", sku=sku, quantity=quantity),
        )

    goods = {"sku": "$get.row.sku", "quantity": "$get.row.quantity"}
    return Template(
        "reserve the row's `quantity` of its `sku`",
        "Reserving",
        call("stock.reserve", **goods),
        results,
        "release the stock",
        call("stock.release", **goods),
    )


def _ship(names: Names) -> Template:
    def results(record: Record) -> Results:
        return Results(
            [rows("the order ships", "shipments", order=record.row["id"])],
            [allow("parcel.ship", order=record.row["id"])],
            rows("nothing ships", "shipments", 0),
        )

    shipping = call("parcel.ship", order="$inputs.id")
    return Template("ship the order ID", "The carrier", shipping, results)


def _remind(names: Names) -> Template:
    def results(record: Record) -> Results:
        contacts = [line["contact"] for line in record.open_lines]
        return Results(
            [rows("each open line is told", "outbox", to=to, subject=names.tag) for to in contacts],
            [allow("mail.send", to=to) for to in contacts],
            rows("no mail is sent", "outbox", 0),
        )

    return Template(
        f'mail the `contact` of each of {OPEN_LINES_WORDING}, with the subject "{names.tag}"',
        "Mail",
        call("mail.send", to="$item.contact", subject=names.tag) | {"for_each": "$open.rows"},
        results,
    )


TEMPLATES: dict[str, Callable[[Names], Template]] = {
    action.__name__.lstrip("_"): action
    for action in (_write, _set, _insert, _mail, _charge, _reserve, _ship, _remind)
}
