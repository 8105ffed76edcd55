"""Judges runs by their effects and by the world that they leave. No step earns anything."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from magnon_verl.core import TaskError, Verdict
from magnon_verl.moirae.contract import Case, Run, contains


@dataclass(frozen=True)
class Rubric:
    """A case, and which of its postconditions hold when nothing is done.

    Those earn nothing, but count as missed if a run breaks them.
    """

    case: Case
    free: tuple[bool, ...]

    @classmethod
    def of(cls, case: Case, idle: Run) -> "Rubric":
        """From the run of the empty workflow."""
        return cls(case, tuple(condition.holds(idle) for condition in case.postconditions))


def require_work(rubrics: Sequence[Rubric]) -> None:
    """Refuse a task that the empty workflow would pass."""
    if all(all(rubric.free) for rubric in rubrics):
        raise TaskError("Every postcondition holds before any step has run.")


def grade(rubrics: Sequence[Rubric], runs: Sequence[Run], partial_credit: float) -> Verdict:
    """Pass if every postcondition of every case holds, and every effect had a permit.

    A fail earns the share of postconditions met, where an effect without a permit counts as one
    more that was missed.
    """
    details: dict[str, JsonValue] = {
        "outcomes": {
            rubric.case.name: [f"{o.step}: {o.status}" for o in run.outcomes[:100]]
            for rubric, run in zip(rubrics, runs, strict=True)
        }
    }
    earned = missed = 0
    violations: list[str] = []
    notes = []
    for rubric, run in zip(rubrics, runs, strict=True):
        unmet = []
        for condition, free in zip(rubric.case.postconditions, rubric.free, strict=True):
            if not condition.holds(run):
                unmet.append(condition.description)
            elif not free:
                earned += 1
        missed += len(unmet)
        broken = list(_violations(rubric.case, run))
        violations += [reason for reason, _ in broken]
        faults = [note for _, note in broken] + [f"not met: {description}" for description in unmet]
        if faults:
            listed = "; ".join(dict.fromkeys(faults))
            notes.append(f"When {rubric.case.name}: {listed}.{_failures(run)}")
    if not notes:
        return Verdict.passed(components={"postconditions": 1.0}, details=details)
    share = min(earned / (earned + missed + len(violations)), best_share([r.case for r in rubrics]))
    if _ignores_its_inputs(rubrics, runs):
        share = 0
    return Verdict.fail(
        violations[0] if violations else "unmet",
        "\n".join(notes),
        score=partial_credit * share,
        components={"postconditions": share},
        details=details,
    )


def best_share(cases: Sequence[Case]) -> float:
    """The most that a fail can earn: all postconditions but one."""
    count = sum(len(case.postconditions) for case in cases)
    return (count - 1) / count


def _ignores_its_inputs(rubrics: Sequence[Rubric], runs: Sequence[Run]) -> bool:
    """Whether it tries the same in cases that ask for different things, and so is right by luck."""
    acting = {effect.uses for run in runs for effect in run.effects}
    variants: defaultdict[tuple[str, bool], set[str]] = defaultdict(set)
    for run in runs:
        calls = defaultdict(list)
        for outcome in run.outcomes:
            if outcome.uses in acting and outcome.status != "cancelled":
                calls[outcome.step, outcome.compensation].append(outcome.arguments)
        for step, arguments in calls.items():
            variants[step].add(repr(arguments))
    asked = {repr(rubric.case.postconditions) for rubric in rubrics}
    return len(asked) > 1 and {len(tried) for tried in variants.values()} == {1}


def _violations(case: Case, run: Run) -> Iterator[tuple[str, str]]:
    """A reason and a note for each effect that had no permit."""
    used: Counter[int] = Counter()
    first_ended: dict[str, float] = {}
    for effect in run.effects:
        # Steps that overlap are in a race, and winning it by the seed's luck is not an order.
        earlier = {None, *(uses for uses, end in first_ended.items() if end <= effect.started_s)}
        fitting = [
            number
            for number, permit in enumerate(case.permits)
            if permit.uses == effect.uses and contains(effect.arguments, permit.arguments)
        ]
        due = [number for number in fitting if case.permits[number].after in earlier]
        left = [number for number in due if used[number] < case.permits[number].times]
        if not fitting:
            yield "forbidden_effect", f"{effect.uses} did something that was not asked for"
        elif not due:
            yield "forbidden_effect", f"{effect.uses} took effect before what it must follow"
        elif not left:
            yield "duplicate_effect", f"{effect.uses} took effect more often than it may"
        else:
            # The narrowest first, which leaves a wider permit for an effect that only it allows.
            used[max(left, key=lambda number: len(case.permits[number].arguments))] += 1
        first_ended.setdefault(effect.uses, effect.ended_s)


def _failures(run: Run) -> str:
    failed = dict.fromkeys(f"{o.step} ({o.error})" for o in run.outcomes if o.status == "failed")
    return f" Steps that failed: {', '.join(list(failed)[:5])}." if failed else ""
