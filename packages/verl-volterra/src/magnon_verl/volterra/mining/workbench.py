"""What a kind of task works with: one module, its judge and the user's options."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

from pydantic import JsonValue
from pyslang.syntax import SyntaxKind

from magnon_verl.core import InfrastructureError, Tags, TaskRow, Verdict
from magnon_verl.core.api import ScoringBackend
from magnon_verl.volterra.mining.module import Module
from magnon_verl.volterra.mining.options import RtlOptions
from magnon_verl.volterra.mining.sites import ASSIGNMENTS, BODY, STATEMENTS, Site
from magnon_verl.volterra.mining.syntax import Unusable, span
from magnon_verl.volterra.verilog.hole import as_response

EQUIV = "volterra.equiv"

_MOST_UNDECIDED = 2
_NOT_THE_TASKS_FAULT = ("infrastructure", "broken_plugin", "router_unavailable", "router_refused")


@dataclass(frozen=True, kw_only=True)
class MinedTask:
    """A sound task, before it has an id and the tags of its module."""

    level: int
    prompt: str
    task: dict[str, JsonValue]
    solution: str
    reward: str = EQUIV
    tags: Tags = field(default_factory=dict)
    prefill: str | None = None
    stop: str | None = None
    suffix: str | None = None


Streams = list[Iterator[MinedTask | None]]
"""What a kind gives: a lazy stream for each level. None is a candidate that was not sound."""


class Workbench:
    """Judges variants of one module with the reward that will judge the model's answers."""

    def __init__(
        self,
        module: Module,
        scorer: ScoringBackend,
        options: RtlOptions,
        reward: str = EQUIV,
        task: dict[str, JsonValue] | None = None,
    ) -> None:
        self.module, self.scorer, self.options = module, scorer, options
        self.reward, self.task = reward, task or module.task
        self._verdicts: dict[str, Verdict] = {}
        self._undecided = 0

    def rng(self, purpose: str) -> Random:
        """Random numbers that depend on nothing but the seed, the module and their purpose."""
        return Random(f"{self.options.seed}/{self.module.name}/{purpose}")

    def score(self, reward: str, task: dict[str, JsonValue], response: str) -> Verdict:
        """Any reward's verdict. Raises if the machine is at fault, so that nothing is lost."""
        row = TaskRow(id=self.module.name, reward=reward, task=task)
        verdict = self.scorer.score(row.answered(response))
        if verdict.status == "error" and verdict.reason in _NOT_THE_TASKS_FAULT:
            raise InfrastructureError(f"{self.module.name}: {verdict.feedback}", verdict.reason)
        return verdict

    def verdict(self, response: str) -> Verdict:
        """The judge's verdict on a response that holds a whole design."""
        if response not in self._verdicts:
            if self._undecided > _MOST_UNDECIDED:
                raise Unusable("too hard to prove things about")
            verdict = self._verdicts[response] = self.score(self.reward, self.task, response)
            self._undecided += not _is_decided(verdict)
        return self._verdicts[response]

    def symptom(self, design: str) -> str | None:
        """How a design is shown to behave otherwise than the module, if it is."""
        verdict = self.verdict(as_response(design))
        return verdict.feedback if verdict.reason == "mismatch" else None

    def require_a_sound_reference(self) -> None:
        """Raise `Unusable` unless the module passes as an answer to its own task."""
        original = as_response(self.module.text)
        verdict = self.verdict(original)
        if verdict.status == "error" and "require_proof" in self.task:
            # Where the prover has no whole model, simulation decides.
            self.task = {key: value for key, value in self.task.items() if key != "require_proof"}
            self._verdicts.clear()
            verdict = self.verdict(original)
            if verdict.status == "pass" and "unprovable" not in verdict.details:
                raise Unusable("too hard to prove things about")
        if verdict.status == "error":
            raise Unusable("the judge cannot model it", verdict.feedback)
        if verdict.status != "pass":
            cause = (
                "refused as an answer" if _is_decided(verdict) else "too hard to prove things about"
            )
            raise Unusable(cause, verdict.feedback)

    def changed(self, **fields: JsonValue) -> "Workbench":
        """A workbench for the same module, whose task has these fields. Raises `Unusable`."""
        bench = Workbench(self.module, self.scorer, self.options, self.reward, self.task | fields)
        bench.require_a_sound_reference()
        return bench

    def needs_work(self, site: Site) -> bool:
        """Whether the site is live: neither nothing nor a constant will do in its place."""
        return all(
            self._is_refuted(as_response(design)) for design in lazy_designs(self.module, site)
        )

    def refutes_the_echo(self, site: Site, prompt: str) -> bool:
        """Whether the prompt, given back as the answer, fails."""
        return self._is_refuted(prompt if site.level == BODY else site.hole.completed(prompt))

    def _is_refuted(self, response: str) -> bool:
        verdict = self.verdict(response)
        return verdict.status != "pass" and _is_decided(verdict)


def lazy_designs(module: Module, site: Site) -> Iterator[str]:
    """The module with nothing at a site, and with constants there."""
    parsed = module.parsed
    if site.lead:
        assignment = site.node.parent
        yield site.hole.filled(";")
        is_procedural = assignment.parent.kind == SyntaxKind.ExpressionStatement
        statement = parsed.spelling(assignment.parent)
        if is_procedural and not site.hole.text.lstrip().startswith(statement):
            yield parsed.edited([(span(assignment.parent), ";")])  # its `else if` stays
        assigned = site.lead.rstrip("<= ").split()[-1]
        values = ("'0", "'1") if module.widths.get(assigned) == 1 else ("'0", "'1", "1")
        yield from (site.hole.filled(f"{site.lead} {value};") for value in values)
    elif site.level == BODY:
        for value in ("'0", "'1"):
            constants = (f"assign {name} = {value};" for name in module.outputs)
            yield site.hole.filled("\n".join(constants))
    else:
        yield site.hole.filled(";")
        right_sides = [
            span(node.right)
            for node in parsed.find(*ASSIGNMENTS, within=site.node)
            if node.parent.kind in STATEMENTS
        ]
        for value in ("'0", "'1") if right_sides else ():
            yield parsed.edited((where, value) for where in right_sides)


def _is_decided(verdict: Verdict) -> bool:
    is_final = verdict.status in ("pass", "fail") or verdict.reason == "stalled"
    return is_final and verdict.reason != "unproved"
