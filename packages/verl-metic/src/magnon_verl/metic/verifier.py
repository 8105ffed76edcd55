"""Judges the answers to one task."""

from dataclasses import asdict

from pydantic import JsonValue

from magnon_verl.core import Verdict
from magnon_verl.metic import cost
from magnon_verl.metic.listing import assembly_in
from magnon_verl.metic.logic.oracle import cpu_time
from magnon_verl.metic.proof.counterexample import Counterexample
from magnon_verl.metic.proof.reference import build_reference
from magnon_verl.metic.proof.refinement import NoDecision, Proof, prove
from magnon_verl.metic.rewards import AsmSettings
from magnon_verl.metic.task import AsmTask
from magnon_verl.metic.toolchain import BuildError, assemble
from magnon_verl.metic.x86.image import BadObject, Image, load

# The proof gives up just before the worker would be killed, and so says why.
_SHARE_OF_BUDGET = 0.9


class Verifier:
    """Building one raises `TaskError` if the task is broken or outside the model."""

    def __init__(self, task: AsmTask, settings: AsmSettings) -> None:
        self.settings = settings
        self.reference = build_reference(task)
        self.baseline = cost.baseline(settings.cost, self.reference) if settings.bonus else None
        self.archive = None
        if settings.certificates:
            from magnon_verl.metic.certificates.archive import Archive

            self.archive = Archive(settings.certificates, settings.key)

    def judge(self, response: str, cpu_s: float) -> Verdict:
        start, function = cpu_time(), self.reference.task.function
        if not (assembly := assembly_in(response, function)).strip():
            return Verdict.fail("no_answer", "Give the function in an ```asm block.")
        try:
            binary = assemble(assembly, function, cpu_s)
            image = load(binary, function)
        except BuildError as error:
            return Verdict.fail("compile_error", str(error))
        except BadObject as error:
            return Verdict.fail(error.reason, str(error))
        outcome = prove(self.reference, image, _SHARE_OF_BUDGET * cpu_s - (cpu_time() - start))
        if isinstance(outcome, Counterexample):
            details: dict[str, JsonValue] = {"counterexample": asdict(outcome.example)}
            return Verdict.fail(outcome.reason, outcome.message, details=details)
        if isinstance(outcome, NoDecision):
            if outcome.reason == "unsupported_instruction":
                return Verdict.fail(outcome.reason, outcome.message)
            return Verdict.timeout(outcome.reason, outcome.message)
        return self._certified(binary, image, outcome)

    def _certified(self, binary: bytes, image: Image, proof: Proof) -> Verdict:
        feedback, score = "Proved for every input.", 1.0
        details: dict[str, JsonValue] = {}
        if self.archive:
            details["certificate"] = str(self.archive.keep(self.reference, binary, proof))
        if self.baseline:
            measure, bonus = self.settings.cost, self.settings.bonus
            spent = cost.cost(measure, self.reference, image, proof.trace)
            score = 1 - bonus * min(spent / self.baseline, 1)
            feedback += f" It costs {spent:.4g} {measure}; gcc -O2 takes {self.baseline:.4g}."
            details |= {"cost": spent, "baseline_cost": self.baseline}
        return Verdict.passed(feedback, score=score, details=details)
