"""Combines several rewards' verdicts on one answer."""

from collections.abc import Mapping, Set
from types import MappingProxyType

from pydantic import JsonValue

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.reward import Bounds
from magnon_verl.core.protocol.verdict import Verdict

ONLY_IF = "only_if"
"""The key of a task, and the setting of any reward, that gates a component."""

Gates = Mapping[str, str]
"""For each gated component, the component that must pass for it to count."""

UNGATED: Gates = MappingProxyType({})


def heaviest(weights: Mapping[str, float]) -> str:
    """The component that decides the status: the first of those with the largest weight."""
    return max(weights, key=lambda name: weights[name])


def gates_of(
    weights: Mapping[str, float],
    task: Mapping[str, JsonValue],
    settings: Mapping[str, Mapping[str, JsonValue]],
) -> Gates:
    """The gates among these components. A reward's `only_if` setting overrides the task's.

    Raises `InputError` for a gate that could never open.
    """
    if len(weights) < 2:
        return UNGATED
    in_task = task.get(ONLY_IF) or {}
    if not isinstance(in_task, dict):
        raise InputError(
            f'task.{ONLY_IF} must map a reward to the one that must pass, as {{"format": '
            f'"{heaviest(weights)}"}}.'
        )
    gates = {}
    for name in weights:
        gate = settings.get(name, {}).get(ONLY_IF, in_task.get(name))
        if gate is None:
            continue
        if not isinstance(gate, str) or gate not in weights:
            raise InputError(
                f"{name} counts only if {gate} passes, but the rewards with a weight are "
                f"{', '.join(weights)}. Set its {ONLY_IF} to one of them, or to null."
            )
        if name == heaviest(weights):
            raise InputError(f"{name} is the heaviest reward, so it cannot have an {ONLY_IF}.")
        gates[name] = gate
    for name in gates:
        if name in _required(name, gates):
            raise InputError(f"By way of {ONLY_IF}, {name} waits for itself.")
    return gates


def _required(name: str, gates: Gates) -> set[str]:
    """The components that must all pass for this one to count."""
    required: set[str] = set()
    while name in gates and gates[name] not in required:
        name = gates[name]
        required.add(name)
    return required


def check_weights(weights: Mapping[str, float], bounds: Bounds, gates: Gates = UNGATED) -> None:
    """Refuse normalised weights under which a fail could score as much as a pass.

    `bounds` are the heaviest component's. The others can be anything from 0 to 1, but those
    that are gated on the heaviest add nothing to a fail.
    """
    name = heaviest(weights)
    weight = weights[name]
    free = sum(weights[n] for n in weights if n != name and name not in _required(n, gates))
    best_fail = weight * bounds.best_fail + free
    worst_pass = weight * bounds.worst_pass
    if free and best_fail >= worst_pass - 1e-9:
        needed = 1 / (1 + bounds.worst_pass - bounds.best_fail)
        remedy = (
            f"Give it more than {needed:.3g} of the total weight."
            if needed < 0.999
            else "Use it alone. Or, if it has a setting for partial credit, lower that."
        )
        raise InputError(
            f"With these weights an answer that fails {name} could score {best_fail:.3g}, and one "
            f"that passes it {worst_pass:.3g}. {remedy} Or count the others only when it passes: "
            f"set their {ONLY_IF} to {name}."
        )


def check_lead(weights: Mapping[str, float], secondary: Set[str]) -> None:
    """Refuse weights that let a check of form, not one of function, decide the status."""
    if heaviest(weights) in secondary and (primary := weights.keys() - secondary):
        raise InputError(
            f"{heaviest(weights)} checks only the form of an answer, so a wrong answer could "
            f"outscore a right one. Give {min(primary)} the largest weight."
        )


def combine(
    id: str,
    weights: Mapping[str, float],
    verdicts: Mapping[str, Verdict],
    bounds: Bounds,
    gates: Gates = UNGATED,
) -> Verdict:
    """The weighted verdict, with the heaviest component's status, reason and feedback first."""
    lead = heaviest(weights)
    components: dict[str, float | None] = {}
    details: dict[str, JsonValue] = {}
    for name, verdict in verdicts.items():
        components[name] = verdict.score
        components |= {f"{name}/{part}": value for part, value in verdict.components.items()}
        details |= verdict.details
    shared = {"id": id, "components": components, "details": details | verdicts[lead].details}
    ranked = sorted(verdicts, key=lambda name: -weights[name])
    broken = next((verdicts[name] for name in ranked if verdicts[name].status == "error"), None)
    main = broken or verdicts[lead]
    if broken or len(verdicts) == 1 or main.status == "timeout":
        return main.model_copy(update=shared)
    scores = {name: verdict.score or 0.0 for name, verdict in verdicts.items()}
    for name in gates:
        if any(verdicts[gate].status != "pass" for gate in _required(name, gates)):
            scores[name] = 0.0
    # The weights were checked against the declared bounds, so the lead is held to them.
    if main.status == "fail":
        scores[lead] = min(scores[lead], bounds.best_fail)
    else:
        scores[lead] = max(scores[lead], bounds.worst_pass)
    notes = [verdicts[n].feedback for n in ranked if n == lead or verdicts[n].status != "pass"]
    return Verdict.model_validate(
        shared
        | {
            "status": main.status,
            "score": round(sum(weights[name] * scores[name] for name in scores), 12),
            "reason": main.reason,
            "feedback": "\n".join(filter(None, notes)),
        }
    )
