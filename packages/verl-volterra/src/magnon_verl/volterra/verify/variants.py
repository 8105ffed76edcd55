"""Chooses the correct and the faulty versions of a design that a testbench is run on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from random import Random

from magnon_verl.core import BudgetExceeded, TaskError
from magnon_verl.volterra.equiv.checker import Checker
from magnon_verl.volterra.equiv.task import EquivTask
from magnon_verl.volterra.synthesis import elaborate
from magnon_verl.volterra.verify.mutants import events, mutants
from magnon_verl.volterra.verify.probe import Difference, Probe
from magnon_verl.volterra.verify.rig import Variant
from magnon_verl.volterra.verify.subject import Subject
from magnon_verl.volterra.verilog.design import Design, Rejected
from magnon_verl.volterra.verilog.hole import as_response

_CANDIDATES_PER_VARIANT = 2
_FEWEST_CANDIDATES = 45
_PROOF_CPU_S = 2.0
_PROOFS_PER_RARE_FAULT = 3
_SYNTHESIS_CPU_S = 30
_ONE_SUBTLE_IN = 10
_ONE_RARE_IN = 20
_FILLS = {"zero": 0, "one": 1}


def choose(subject: Subject) -> tuple[list[Variant], list[Variant]]:
    """The correct variants, with the reference first, and the faulty ones, easiest first."""
    task, probe = subject.task, Probe(subject)
    alternatives = _given(subject, "alternatives", task.alternatives)
    netlists = list(_netlists(subject.reference))
    if task.faults:
        candidates = _given(subject, "faults", task.faults)
    else:
        wanted = max(_FEWEST_CANDIDATES, _CANDIDATES_PER_VARIANT * task.variants)
        made = islice(mutants(subject, Random(task.seed)), wanted)
        candidates = [Variant(design, "") for design in made]
    found = probe.compare([*candidates, *alternatives, *netlists])
    for number, variant in enumerate(alternatives):
        if difference := found.get(variant):
            raise TaskError(f"alternatives.{number} is not correct: {difference.description}")
        if variant not in found:
            raise TaskError(f"alternatives.{number} cannot be simulated beside the reference.")
    # Where a netlist differs, the reference relies on something that only a simulator does.
    agreeing = [each for each in netlists if each in found and not found[each]]
    correct = [Variant(subject.reference, "the reference design"), *alternatives, *agreeing]
    shown = {each: difference for each in candidates if (difference := found.get(each))}
    unseen = [each for each in candidates if each in found and each not in shown]
    if task.faults:
        rare = list(_proved_to_differ(subject, unseen))
    else:
        shown, rare = _selected(subject, shown, unseen)
    easiest_first = sorted(shown, key=lambda variant: shown[variant].step)
    faulty = [
        Variant(each.design, shown[each].description, shows_x="x" in shown[each].outputs)
        for each in easiest_first
    ]
    faulty += rare
    if not faulty:
        raise TaskError(f"No faulty variant of `{task.top}` was shown to differ from it.")
    return correct, faulty


def _given(subject: Subject, field: str, sources: Sequence[str]) -> list[Variant]:
    """The designs in one of the task's fields."""
    variants = []
    for number, source in enumerate(sources):
        try:
            design = subject.design(source)
            design.require_ports(subject.reference.ports)
        except Rejected as error:
            raise TaskError(f"{field}.{number}: {error}") from None
        variants.append(Variant(design, "another correct design"))
    return variants


def _netlists(reference: Design) -> Iterator[Variant]:
    """The reference as synthesis builds it, with all that it leaves open set to 0, and to 1."""
    # A latch that closes as its data changes would race in a netlist.
    commands = ["delete t:$print t:$check", "opt_clean -purge", "select -assert-none t:$dlatch"]
    commands += ["rename -hide w:* c:*", f"rename design {reference.top}", "design -save open"]
    for word in _FILLS:
        commands += ["design -load open", f"setundef -{word} -undriven -init"]
        commands.append(f"write_verilog -noattr {word}.v")
    with suppress(Rejected, BudgetExceeded):
        folder = elaborate(reference, commands, _SYNTHESIS_CPU_S)[0]
        # A netlist has each array as one vector.
        ports = tuple(replace(port, bounds=None) for port in reference.ports)
        for word, level in _FILLS.items():
            text = (folder / f"{word}.v").read_text()
            description = (
                f"a correct netlist, in which registers start at {level} until they are reset, "
                f"and outputs that the design leaves open are {level}"
            )
            design = Design(reference.top, text, ports, (reference.top,))
            yield Variant(design, description, two_state=True)


def _selected(
    subject: Subject, shown: dict[Variant, Difference], unseen: Sequence[Variant]
) -> tuple[dict[Variant, Difference], list[Variant]]:
    """Faults that simulation showed, and faults that only the prover did.

    Few are subtle, so that a thorough testbench passes and only a searching one gets full marks.
    A subtle fault needs rare inputs, or a look at the outputs between two edges of the clock.
    """
    reference = subject.reference.text
    edges = events(reference)
    timing = [variant for variant in shown if events(variant.design.text) != edges]
    plain = {variant: shown[variant] for variant in shown if variant not in timing}
    count = min(subject.task.variants, len(plain) + len(plain) // (_ONE_SUBTLE_IN - 1))
    most_rare = count // _ONE_RARE_IN
    # A lost assignment leaves an x that the prover sees, but that simulation may hide.
    whole = [each for each in unseen if each.design.text.count("=") >= reference.count("=")]
    proved = _proved_to_differ(subject, whole[: _PROOFS_PER_RARE_FAULT * most_rare])
    rare = list(islice(proved, most_rare))
    timing = timing[: count // _ONE_SUBTLE_IN - len(rare)]
    chosen = _varied(plain, count - len(rare) - len(timing))
    return chosen | {variant: shown[variant] for variant in timing}, rare


def _varied(shown: dict[Variant, Difference], count: int) -> dict[Variant, Difference]:
    """Half of `count` from those that show last, the rest as they come; look-alikes last."""
    firsts = {(each.step, each.outputs): variant for variant, each in reversed(shown.items())}
    distinct = [variant for variant in shown if variant in firsts.values()]
    hardest = sorted(distinct, key=lambda variant: -shown[variant].step)[: count // 2]
    chosen = list(dict.fromkeys([*hardest, *distinct, *shown]))[:count]
    return {variant: shown[variant] for variant in chosen}


def _proved_to_differ(subject: Subject, variants: Sequence[Variant]) -> Iterator[Variant]:
    """Those for which the prover finds inputs that random ones did not."""
    if not variants:
        return
    fields = subject.task.model_dump(include={"top", "reference", "library", "parameters"})
    task = EquivTask(**fields, clocks=subject.task.clocks, resets=subject.task.resets, cycles=16)
    with suppress(TaskError):
        checker = Checker(task, _PROOF_CPU_S)
        for variant in variants:
            with suppress(BudgetExceeded):
                verdict = checker.judge(as_response(variant.design.text))
                if verdict.reason == "mismatch":
                    yield replace(variant, description=verdict.feedback)
