"""NeMo Gym's rows and replies. The routes that use them are the router's."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, Json

from magnon_verl.core.bridges.samples import packed, with_reasoning
from magnon_verl.core.machinery.readers.verl_rows import with_unique_ids
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Sample, TaskRow
from magnon_verl.core.protocol.verdict import Verdict


def write_nemo_gym_rows(rows: Iterable[tuple[str, TaskRow]], path: Path) -> int:
    """Write rows, each given with its place, as JSON Lines for rollout collection. Count them."""
    count = 0
    with replacing(path) as file:
        for where, row in with_unique_ids(rows):
            if row.env is not None or not row.messages:
                raise InputError(f"{where}: NeMo Gym takes single-turn tasks with a prompt.")
            file.write(json.dumps(to_nemo_gym(row)) + "\n")
            count += 1
        if not count:
            raise InputError("There are no tasks to write.")
    return count


def to_nemo_gym(row: TaskRow) -> dict[str, Any]:
    """A row for NeMo Gym. Ours travels under a key of its own, since Gym's `reward` is a number."""
    return {
        "id": row.id,
        "responses_create_params": {"input": [message.model_dump() for message in row.messages]},
        "magnon_verl": packed(row),
    }


class _Part(BaseModel):
    text: str | None = None


class _OutputItem(BaseModel):
    type: str = "message"
    role: str = "assistant"
    content: str | list[_Part] | None = None
    summary: list[_Part] | None = None

    @property
    def text(self) -> str:
        parts = self.content or self.summary or ""
        return parts if isinstance(parts, str) else "".join(part.text or "" for part in parts)


class ModelResponse(BaseModel):
    """What matters here of a reply in OpenAI's Responses format."""

    output: list[_OutputItem]
    status: str | None = None

    @property
    def text(self) -> str:
        """The model's last message, with its reasoning. Tool output must earn nothing."""
        answer, reasoning = "", ""
        for item in self.output:
            if item.type == "reasoning":
                reasoning += item.text
            elif item.type == "message" and item.role == "assistant":
                answer = with_reasoning(item.text, reasoning)
                reasoning = ""
        return answer or with_reasoning("", reasoning)


class VerifyRequest(BaseModel):
    """A row of `data export --format nemo-gym`, with the model's `response`."""

    model_config = ConfigDict(extra="allow")

    magnon_verl: Json[TaskRow] = Field(description="As `data export` wrote it.")
    response: ModelResponse

    @property
    def sample(self) -> Sample:
        """What is scored."""
        row: TaskRow = self.magnon_verl
        return row.answered(self.response.text)

    @property
    def server_fault(self) -> Verdict | None:
        """An `error`, if the model's server says that it did not finish the response."""
        if self.response.status not in ("failed", "cancelled"):
            return None
        feedback = f"The model's server marked the response as {self.response.status}."
        return Verdict.error("server_error", feedback).model_copy(update={"id": self.sample.id})


class VerifyResult(BaseModel):
    """What the reply adds to the request's own fields."""

    reward: float
    passed: float = Field(description="1 or 0. A number, so that NeMo Gym reports its mean.")
    mask_sample: bool = Field(description="True for an `error`, whose reward of 0 means nothing.")
    failure_kind: str | None
    failure_reason: str | None
    verdict: Verdict

    @classmethod
    def of(cls, verdict: Verdict) -> "VerifyResult":
        """A verdict in NeMo Gym's terms."""
        erred = verdict.status == "error"
        return cls(
            reward=verdict.score or 0.0,
            passed=float(verdict.status == "pass"),
            mask_sample=erred,
            failure_kind="verifier_error" if erred else None,
            failure_reason=f"{verdict.reason}: {verdict.feedback}" if erred else None,
            verdict=verdict,
        )
