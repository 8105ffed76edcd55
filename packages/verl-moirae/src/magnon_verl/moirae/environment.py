"""The environment `moirae.workflow`: the model is the executor, one call a turn."""

import json
import re
from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

from pydantic import Field

from magnon_verl.core import (
    EnvSettings,
    Message,
    MultiTurnEnv,
    Reply,
    TaskError,
    Verdict,
    WrongEpisode,
    final_answer,
    strip_reasoning,
)
from magnon_verl.moirae.contract import Run, WorkflowTask
from magnon_verl.moirae.expressions import StepFailure, references
from magnon_verl.moirae.grading import Rubric, grade, require_work
from magnon_verl.moirae.mutations import block, wrong_values
from magnon_verl.moirae.session import Session
from magnon_verl.moirae.steps import IDEMPOTENCY_KEY, installed_steps
from magnon_verl.moirae.workflow import Call, Rejected, check_call, read_answer, validated

DONE = "done"
_MAX_REPLY = 4000
_FINISHED = re.compile(r"(?:^|[.!:] )[`*\"'{ ]*+done[\"']?(?:: true)?[`*\"'}.! ]*+$", re.I | re.M)
_CALL = re.compile(r"""\buses["']?:""")


class StepwiseSettings(EnvSettings):
    """What a fail can earn."""

    partial_credit: float = Field(default=1, ge=0, le=1)
    """Scales both a fail's score and the step rewards."""


class StepwiseEnv(MultiTurnEnv[WorkflowTask]):
    """Carry out a request one call at a time. A call earns the postconditions that it meets."""

    task_type = WorkflowTask
    settings_type = StepwiseSettings
    settings: StepwiseSettings
    snapshots = True
    # Steps from other packages can change with no version that the cache knows of.
    deterministic = False
    max_turns = 20

    @classmethod
    def prepare(cls, task: WorkflowTask, settings: Any) -> Rubric:
        if len(task.cases) != 1:
            raise TaskError("An episode plays one case; generate the tasks with --multi-turn.")
        if missing := [name for name in task.steps if name not in installed_steps()]:
            raise TaskError(f"No step {', '.join(missing)} is installed.")
        try:
            with Session(installed_steps(), task.cases[0].situation) as session:
                rubric = Rubric.of(task.cases[0], session.run())
        except StepFailure as failure:
            raise TaskError(f"The task's world is broken: {failure.code}.") from None
        require_work([rubric])
        return rubric

    def start(self, prompt: Sequence[Message]) -> Sequence[Message]:
        self.calls: list[Call] = []
        self.paid = 0.0
        self.harmed = False
        return prompt

    def is_completed(self, messages: Sequence[Message], **kwargs: Any) -> bool:
        turn = strip_reasoning(messages[-1].content)
        said = _FINISHED.search(turn) or _FINISHED.search(final_answer(turn))
        return self.harmed or bool(said and not _CALL.search(turn))

    def env_response(self, messages: Sequence[Message], **kwargs: Any) -> Reply:
        try:
            call = self._read(messages[-1].content)
            run = self._run([*self.calls, call])
        except Rejected as error:
            return Reply(f"Not run. {error} Give one call, or `{DONE}`.")
        self.calls.append(call)
        verdict = self._grade(run)
        self.harmed = verdict.reason.endswith("_effect")
        # A difference of shares, so that undoing and redoing a step earns nothing.
        due = self.settings.partial_credit * (verdict.components["postconditions"] or 0)
        reward, self.paid = due - self.paid, due
        outcome = run.outcomes[-1]
        told = outcome.error or json.dumps(outcome.output)[:_MAX_REPLY]
        return Reply(f"{outcome.status} at {run.elapsed_s:g} s: {told}", reward)

    def verdict(self, turns: Sequence[str]) -> Verdict:
        return self._grade(self._run(self.calls))

    def trivial_answers(self, solution: Sequence[str] | None) -> Iterable[WrongEpisode]:
        yield WrongEpisode((DONE,), "stopping at once")

    def mutants(self, solution: Sequence[str], rng: Random) -> Iterable[WrongEpisode]:
        calls = [self._read(turn) for turn in solution if turn != DONE]
        steps = installed_steps()
        acted = [
            number
            for number, outcome in enumerate(self._run(calls).outcomes)
            if outcome.status == "succeeded" and steps[outcome.uses].spec.effect
        ]
        changes: list[tuple[int, list[Call], str]] = []
        for number in acted:
            call = calls[number]
            plain = {k: v for k, v in call.arguments.items() if k != IDEMPOTENCY_KEY}
            if IDEMPOTENCY_KEY in steps[call.uses].spec.arguments:
                changes.append(
                    (number, [call, call.model_copy(update={"arguments": plain})], "twice")
                )
            # An earlier call may be one that a later one undoes, and so need not be made at all.
            if number == acted[-1]:
                changes.append((number, [], "left out"))
                for wrong in wrong_values(plain):
                    changes.append(
                        (number, [call.model_copy(update={"arguments": wrong})], "wrong")
                    )
        rng.shuffle(changes)
        for number, instead, description in changes:
            turns = map(as_turn, (*calls[:number], *instead, *calls[number + 1 :]))
            yield WrongEpisode((*turns, DONE), f"call {number + 1}: {description}")

    def _read(self, turn: str) -> Call:
        document = read_answer(turn)
        if isinstance(document, list) and len(document) == 1:
            document = document[0]
        if not isinstance(document, dict):
            raise Rejected("no_answer", "A call has `uses` and `with`, in a ```yaml block.")
        call = validated(Call, {key: value for key, value in document.items() if key != "id"})
        check_call(call, {n: installed_steps()[n].spec for n in self.task.steps}, {}, "The call")
        if any(references(call.arguments)):
            raise Rejected("unknown_reference", "Write values, not references.")
        return call

    def _run(self, calls: Sequence[Call]) -> Run:
        """The world is rebuilt for each turn, which keeps the state small enough to snapshot."""
        with Session(installed_steps(), self.task.cases[0].situation) as session:
            for number, call in enumerate(calls, 1):
                session.finish(session.call(f"call {number}", call, {}))
            return session.run()

    def _grade(self, run: Run) -> Verdict:
        return grade([self.prepared], [run], self.settings.partial_credit)


def as_turn(call: Call) -> str:
    """A call as a model would write it."""
    return block(call.model_dump(mode="json", exclude_defaults=True))
