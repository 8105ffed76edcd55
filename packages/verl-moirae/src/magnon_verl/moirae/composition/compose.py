"""Turns a shape into a request, a solution and the cases that tell it from near misses."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from magnon_verl.moirae.composition import numbers
from magnon_verl.moirae.composition.actions import STOCK, TEMPLATES, Names, Template
from magnon_verl.moirae.composition.numbers import Derivation, Record
from magnon_verl.moirae.composition.shapes import Action, Shape, draw_shape
from magnon_verl.moirae.contract import Case, Fault, Permit, Postcondition
from magnon_verl.moirae.families.blueprint import (
    Blueprint,
    Fields,
    allow,
    call,
    case,
    label,
    rows,
    step,
)
from magnon_verl.moirae.steps import built_in_steps

_TABLES = ("orders", "invoices", "bookings", "claims", "renewals")
_CANDIDATES = 12
_EXAMPLE = -3
"""The place of the record that the prompt shows. It is never scored."""


def compose(rng: Random, level: int) -> tuple[Shape, Blueprint]:
    """A task of this level."""
    while True:
        shape, table = draw_shape(rng, level), rng.choice(_TABLES)
        records = [_record(rng, shape, table) for _ in range(_CANDIDATES)]
        derivation = numbers.derive(rng, shape.source, records)
        for kind in shape.arithmetic:
            # Sorted first, so that the ends are those that a cap or a floor changes.
            records.sort(key=lambda record: record.number)
            numbers.calculate(rng, kind, records, derivation)
        records.sort(key=lambda record: record.number)
        low, middle, high = records[1], records[_CANDIDATES // 2], records[_EXAMPLE]
        if records[0].number > 0 and low.number < middle.number < high.number:
            names = Names(table, label(rng), derivation.reference)
            return shape, _Builder(rng, shape, names, derivation, records).blueprint()


def _record(rng: Random, shape: Shape, table: str) -> Record:
    record = numbers.new_record(rng, table)
    kinds = {shape.source, *(action.kind for action in shape.actions)}
    if kinds & {"sum", "count", "remind"}:
        numbers.add_lines(rng, record, record.tables[table][1]["id"])
    if "reserve" in kinds:
        record.tables["stock"] = [{"id": r["sku"], "units": STOCK} for r in record.tables[table]]
    if "insert" in kinds:
        record.tables["ledger"] = [{"id": "opening", "value": 0, "note": ""}]
    return record


@dataclass
class _Builder:
    rng: Random
    shape: Shape
    names: Names
    derivation: Derivation
    records: Sequence[Record]
    """By rising number. The middle one stands at the condition's limit."""
    sentences: list[str] = field(default_factory=list)
    solution: list[Fields] = field(default_factory=list)
    deadline: int | None = None

    def __post_init__(self) -> None:
        self.templates = [TEMPLATES[action.kind](self.names) for action in self.shape.actions]
        self.limit = self.records[_CANDIDATES // 2].number

    def blueprint(self) -> Blueprint:
        scored = self._scored_records()
        self._derive_the_number()
        self._act()
        troubles = [(name, scored[0], [fault]) for name, fault in self.derivation.faults.items()]
        for action, template in zip(self.shape.actions, self.templates, strict=True):
            if action.hazard:
                record = next(record for record in scored if self._is_due(action, record))
                faults = self._survive(action, template)
                troubles.append((f"{faults[0].uses} has a fault ({action.hazard})", record, faults))
        self._set_deadline()
        self._drop_unused_columns()
        cases = [self._case("nothing goes wrong", self.records[_EXAMPLE])]
        cases += [self._case(f"it is given row {n}", r) for n, r in enumerate(scored, 1)]
        cases += [self._case(name, record, *faults) for name, record, faults in troubles]
        for place, template in enumerate(self.templates if self.shape.saga else ()):
            refusal = Fault(uses=template.step["uses"], kind="permanent")
            record = scored[place % len(scored)]
            cases.append(self._case(f"{refusal.uses} is refused", record, refusal, refused=place))
        return Blueprint(" ".join(self.sentences), self.solution, cases)

    def _scored_records(self) -> list[Record]:
        """Both ends and the middle; with a condition, each tier on each side of its limit."""
        records, middle = self.records, self.records[_CANDIDATES // 2]
        if not self.shape.condition:
            return [records[0], middle, records[-1]]
        gold = [records[1], records[-2], records[_EXAMPLE]]
        for record in [*gold, middle] if self.shape.condition == "over_and_tier" else gold:
            record.row["tier"] = "gold"
        return [records[0], records[1], middle, records[-2], records[-1]]

    def _derive_the_number(self) -> None:
        table = self.names.table
        self.sentences += [
            f"The input `id`, called ID below, names a row of `{table}`. Work out a number N.",
            *self.derivation.sentences,
        ]
        self.solution += [step("get", "db.get", table=table, id="$inputs.id")]
        self.solution += self.derivation.steps
        reminds = any(action.kind == "remind" for action in self.shape.actions)
        if reminds and numbers.OPEN_LINES not in self.solution:
            self.solution.append(numbers.OPEN_LINES)

    def _act(self) -> None:
        if self.shape.saga:
            self._act_in_order()
        else:
            self._act_side_by_side()
        if "$get." not in json.dumps(self.solution).replace("${", "$"):
            del self.solution[0]

    def _act_side_by_side(self) -> None:
        wording, test = self._condition()
        if wording:
            self.sentences.append(f"The row is urgent if {wording}.")
        first = self.shape.actions[0]
        openings = {"always": "Always", "then": "If it is urgent,", "else": "If it is not urgent,"}
        guards = {"always": {}, "then": {"if": test}, "else": {"if": f"not ({test})"}}
        for action, template in zip(self.shape.actions, self.templates, strict=True):
            opening = openings[action.branch] if wording else "Also" if action != first else "Now"
            self.sentences.append(f"{opening} {template.wording}.")
            self.solution.append({"id": action.kind, **template.step, **guards[action.branch]})

    def _act_in_order(self) -> None:
        listed = "; ".join(template.wording for template in self.templates)
        undoing = ", ".join(template.undo_wording for template in self.templates[:-1])
        self.sentences += [
            f'Set the row\'s `status` to "{self.names.tag}".',
            f"Then, each only after the one before has succeeded: {listed}.",
            f"If one of these is refused for good, undo those before it ({undoing}), and set "
            '`status` to "failed".',
        ]
        row = {"table": self.names.table, "id": "$inputs.id"}
        marking = step("mark", "db.update", **row, set={"status": self.names.tag})
        self.solution.append(
            marking | {"compensate": call("db.update", **row, set={"status": "failed"})}
        )
        for action, template in zip(self.shape.actions, self.templates, strict=True):
            undo = {"compensate": template.undo} if template.undo else {}
            needs = [self.solution[-1]["id"]]
            self.solution.append({"id": action.kind, **template.step, "needs": needs, **undo})

    def _condition(self) -> tuple[str, str]:
        """Its words, and its `if`."""
        number, limit = self.names.number, self.limit
        over = (f"N is over {limit}", f"{number} > {limit}")
        at_least = (f"N is at least {limit}", f"{number} >= {limit}")
        tier = ('its `tier` is "gold"', "$get.row.tier == gold")
        return {
            "": ("", ""),
            "over": over,
            "at_least": at_least,
            "tier": tier,
            "over_and_tier": (f"{over[0]} and {tier[0]}", f"{over[1]} and {tier[1]}"),
            "at_least_or_tier": (f"{at_least[0]} or {tier[0]}", f"{at_least[1]} or {tier[1]}"),
        }[self.shape.condition]

    def _is_due(self, action: Action, record: Record) -> bool:
        if action.branch == "always":
            return True
        gold = record.row["tier"] == "gold"
        urgent = {
            "over": record.number > self.limit,
            "at_least": record.number >= self.limit,
            "tier": gold,
            "over_and_tier": record.number > self.limit and gold,
            "at_least_or_tier": record.number >= self.limit or gold,
        }[self.shape.condition]
        return bool(urgent) == (action.branch == "then")

    def _survive(self, action: Action, template: Template) -> list[Fault]:
        """Tell of the action's fault, and give its step what outlasts it."""
        (own,) = (fields for fields in self.solution if fields["id"] == action.kind)
        uses, service = template.step["uses"], template.service
        if action.hazard == "outage":
            seconds = self.rng.randrange(35, 120, 5)
            self.sentences.append(f"{service} can be down for up to {seconds} seconds.")
            own["retry"] = {"attempts": 5, "backoff_s": -(-seconds // 15)}
            return [Fault(uses=uses, kind="outage", seconds=seconds)]
        if action.hazard == "flaky":
            times = self.rng.randint(2, 3)
            self.sentences.append(f"{service} can be unavailable up to {times} times in a row.")
            own["retry"] = {"attempts": times + 1}
            return [Fault(uses=uses, kind="transient", times=times)]
        # A lost reply alone could be met by never trying again.
        self.sentences.append(
            f"{service} can be unavailable once, and then lose a reply after the call took effect."
        )
        key = "$item.id" if "for_each" in own else "$inputs.id"
        own |= {"with": own["with"] | {"idempotency_key": key}, "retry": {"attempts": 3}}
        return [Fault(uses=uses, kind="transient"), Fault(uses=uses, kind="lost_reply", times=2)]

    def _set_deadline(self) -> None:
        """Time for the actions one by one, but for the vendors only side by side."""
        slow = any(a.hazard == "outage" or a.kind == "remind" for a in self.shape.actions)
        if self.shape.source != "lowest_quote" or slow or self.shape.saga:
            return
        seconds = [built_in_steps()[t.step["uses"]].spec.seconds for t in self.templates]
        quotes = 2 * built_in_steps()["quote.fetch"].spec.seconds
        self.deadline = int(quotes + sum(seconds)) + self.rng.randint(7, 9)
        self.sentences.append(f"Everything must be over within {self.deadline} seconds.")

    def _drop_unused_columns(self) -> None:
        """The example then shows only what the request speaks of."""
        request = " ".join(self.sentences)
        for record in self.records:
            record.tables[self.names.table] = [
                {key: value for key, value in row.items() if f"`{key}`" in request}
                for row in record.tables[self.names.table]
            ]

    def _case(self, name: str, record: Record, *faults: Fault, refused: int | None = None) -> Case:
        wanted, permits = self._marking(record, refused) if self.shape.saga else ([], [])
        after = "db.update" if self.shape.saga else None
        for place, action in enumerate(self.shape.actions):
            results = self.templates[place].results(record)
            reached = self._is_due(action, record) and (refused is None or place < refused)
            wanted += results.done if reached and refused is None else [results.not_done]
            if reached:
                permits += [p.model_copy(update={"after": after}) for p in results.permits]
            if reached and refused is not None and results.undo_permit:
                permits.append(results.undo_permit)
            if self.shape.saga:
                after = results.permits[0].uses
        if self.deadline:
            wanted.append(Postcondition(description="it ends in time", within_s=self.deadline))
        inputs = {"id": record.row["id"]}
        return case(self.rng, name, inputs, wanted, permits, tables=record.tables, faults=faults)

    def _marking(
        self, record: Record, refused: int | None
    ) -> tuple[list[Postcondition], list[Permit]]:
        row = {"table": self.names.table, "id": record.row["id"]}
        statuses = [self.names.tag] if refused is None else [self.names.tag, "failed"]
        wanted = rows("the status is right", self.names.table, id=row["id"], status=statuses[-1])
        return [wanted], [allow("db.update", **row, set={"status": status}) for status in statuses]
