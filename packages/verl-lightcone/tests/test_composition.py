import re
from fractions import Fraction

import pytest

from magnon_verl.core.data.audit import Auditor
from magnon_verl.core.data.generate import generate
from magnon_verl.lightcone.answers import right_answers
from magnon_verl.lightcone.scenario import DrillTask


@pytest.mark.parametrize("multi_turn", [False, True])
@pytest.mark.parametrize("level", range(1, 6))
def test_composed_drills_are_sound_and_every_mutant_dies(scorer, tasks, level, multi_turn):
    auditor = Auditor(scorer, mutants=30, min_kill=1)
    for row, finding in auditor.audit_all(tasks(2, levels=level, multi_turn=multi_turn)):
        assert (finding.problems, row.tags["level"]) == ((), level)
        assert finding.mutants


def contracts_as_printed(text):
    """Each party's region, date and right fee, read from the documents alone."""
    today = re.search(r"schedule of \w+ at ([\d-]+)", text)[1]
    name = r"([A-Z]\w+ [A-Z]\w+)"
    listed = re.findall(rf"{name} \| (East|West) \| ([\d-]+) \| \$(\d+)", text)
    late = re.findall(rf"{name} \((\w+)\) signed ([\d-]+): \$(\d+) a quarter", text)
    about = {party: (region, signed) for party, region, signed, _ in (*listed, *late)}
    fees = {party: int(fee) for party, *_, fee in listed}
    fees |= {party: 4 * int(fee) for party, *_, fee in late}
    euro = re.search(r"One euro is \$(\d\.\d\d)", text)
    rules = {
        r": the annual fee is now \$(\d+)": lambda fee, new: int(new),
        r": the last day is ([\d-]+)": lambda fee, day: fee * (day >= today),
        r" is in (euros)": lambda fee, _: fee * Fraction(euro[1]),
        r": a standing discount of (\d+)%": lambda fee, off: fee - Fraction(fee * int(off), 100),
        r": \$\d+ for the year of which \$(\d+)": lambda fee, set_up: fee - int(set_up),
        r" is billed \$(\d+) every quarter": lambda fee, bill: 4 * int(bill),
        r" is billed \$(\d+) every half": lambda fee, bill: 2 * int(bill),
    }
    for wording, rule in rules.items():
        for party, detail in re.findall(name + wording, text):
            fees[party] = rule(fees[party], detail)
    return [(*about[party], fee) for party, fee in fees.items() if fee]


def test_the_documents_as_printed_give_the_total(tasks):
    rows = [row for row in tasks(150, levels="1,2,3,4") if "total_fees" in row.tags["origin"]]
    assert len(rows) > 20
    for row in rows:
        text = row.prompt.replace(",", "")
        scope = re.search(r"Take (?:all|the \w+ (?:in the (\w+)|.*?after (\S+)|.*?\$(\d+)))", text)
        total = sum(
            fee
            for region, signed, fee in contracts_as_printed(text)
            if scope[1] in (None, region)
            and signed >= (scope[2] or "")
            and fee >= int(scope[3] or 0)
        )
        answers = right_answers(DrillTask.model_validate(row.task).scenario.objectives)
        assert answers["total_fees"].startswith(f"${int(total):,} [schedule"), row.prompt


def test_test_drills_have_shapes_that_training_lacks():
    shapes = {"train": set(), "test": set()}
    for split, row in generate("lightcone.drill", train_size=100, test_size=25):
        shapes[split].add(row.tags["origin"])
    assert len(shapes["train"]) > 85
    assert not shapes["train"] & shapes["test"]
