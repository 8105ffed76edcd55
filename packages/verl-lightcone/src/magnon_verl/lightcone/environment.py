"""The environment `lightcone.drill`: requests come one by one, and documents must be opened."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

from pydantic import Field, JsonValue

from magnon_verl.core import EnvSettings, Message, MultiTurnEnv, Reply, Verdict, WrongEpisode
from magnon_verl.lightcone import rendering, tools
from magnon_verl.lightcone.answers import (
    Call,
    Submission,
    Unreadable,
    block,
    read_submission,
    right_answers,
)
from magnon_verl.lightcone.grading import completion, forbidden_call, grade, mark
from magnon_verl.lightcone.mutations import mistakes
from magnon_verl.lightcone.scenario import DONE, MAX_CALLS, DrillTask, plain

_TURNS_PER_REQUEST = 6


class DrillEnvSettings(EnvSettings):
    """What a fail can earn."""

    partial_credit: float = Field(default=1, ge=0, le=1)
    """Scales both a fail's score and the step rewards."""


class DrillEnv(MultiTurnEnv[DrillTask]):
    """Answer a drill's requests in turn, reading the data room through tools."""

    task_type = DrillTask
    settings_type = DrillEnvSettings
    settings: DrillEnvSettings
    snapshots = True

    def start(self, prompt: Sequence[Message]) -> Sequence[Message]:
        self.max_turns = _TURNS_PER_REQUEST * len(self.task.scenario.requests)
        self.answered = 0
        self.answers: dict[str, JsonValue] = {}
        self.calls: list[Call] = []
        self.opened: set[str] = set()
        self.opened_for: dict[str, frozenset[str]] = {}
        self.paid = 0.0
        return prompt

    def is_completed(self, messages: Sequence[Message], **kwargs: Any) -> bool:
        scenario = self.task.scenario
        return self.answered == len(scenario.requests) or bool(forbidden_call(scenario, self.calls))

    def env_response(self, messages: Sequence[Message], **kwargs: Any) -> Reply:
        scenario = self.task.scenario
        try:
            turn = read_submission(messages[-1].content, scenario.objectives)
        except Unreadable as error:
            return Reply(str(error))
        if len(turn.calls) > MAX_CALLS:
            return Reply(f"Nothing was done: a turn holds at most {MAX_CALLS} calls.")
        replies = [tools.use(scenario, call) for call in turn.calls]
        request = scenario.requests[self.answered]
        if turn.answers.keys() & {DONE, *(plain(o.id) for o in request.objectives)}:
            replies.append(self._answer(turn))
        elif not turn.calls:
            replies.append(f"That answers nothing. Use the request's keys, or `{DONE}: true`.")
        self.calls += turn.calls
        # After the answer: a document that this turn asks for has not been seen yet.
        read = (tools.document_read_by(scenario, call) for call in turn.calls)
        self.opened |= {document.id for document in read if document}
        due = self.settings.partial_credit * self._progress()
        reward, self.paid = due - self.paid, due
        return Reply("\n\n".join(replies), reward)

    def verdict(self, turns: Sequence[str]) -> Verdict:
        submission = Submission(self.answers, tuple(self.calls))
        return grade(self.task.scenario, submission, self.settings.partial_credit, self.opened_for)

    def trivial_answers(self, solution: Sequence[str] | None) -> Iterable[WrongEpisode]:
        requests = self.task.scenario.requests
        yield WrongEpisode((block({DONE: True}),) * len(requests), "answering nothing")

    def mutants(self, solution: Sequence[str], rng: Random) -> Iterable[WrongEpisode]:
        requests = self.task.scenario.requests
        # This has every figure right, which no idle answer has, so it is a near miss.
        if any(map(rendering.sources_of, requests)):
            blind = tuple(block(right_answers(request.objectives)) for request in requests)
            yield WrongEpisode(blind, "citing documents without reading them")
        found = [
            (list(solution).index(right), answers, what)
            for request in requests
            if (right := block(right_answers(request.objectives))) in solution
            for answers, what in mistakes(self.task.scenario, request.objectives)
        ]
        rng.shuffle(found)
        for number, answers, what in found:
            turn = block(answers | {DONE: True})
            yield WrongEpisode((*solution[:number], turn, *solution[number + 1 :]), what)

    def _answer(self, turn: Submission) -> str:
        requests = self.task.scenario.requests
        for objective in requests[self.answered].objectives:
            self.answers[plain(objective.id)] = turn.answers.get(plain(objective.id))
            self.opened_for[objective.id] = frozenset(self.opened)
        self.answered += 1
        if self.answered == len(requests):
            return "That is all, thank you."
        return rendering.show_request(requests[self.answered])

    def _progress(self) -> float:
        """The completion so far. A critical objective counts as missed once it is too late."""
        if self.is_completed(()):
            return self.verdict(()).components["completion"] or 0
        objectives = self.task.scenario.objectives
        submission = Submission(self.answers, tuple(self.calls))
        citable = self.task.scenario.citable
        marks = [mark(objective, submission, citable, self.opened_for) for objective in objectives]
        spoiled = any(
            m.indiscriminate or (o.critical and m.credit < 1 and o.id in self.opened_for)
            for o, m in zip(objectives, marks, strict=True)
        )
        return 0 if spoiled else completion(objectives, marks)
