"""The agent loop: samples an answer to one task, scores it, and hands both to VeRL."""

import json
import time
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any
from uuid import uuid4

import torch
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput, register

from magnon_verl.core.episodes.credit import token_rewards
from magnon_verl.core.episodes.tokens import Sampled
from magnon_verl.core.protocol.errors import InputError, MagnonError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.runs.records import FinishReason, SampleRecord
from magnon_verl.core.trainer.rollout.context import RolloutContext
from magnon_verl.core.trainer.rollout.dataset import task_row
from magnon_verl.core.trainer.rollout.prompts import cut_at_stop
from magnon_verl.core.trainer.rollout.settings import CPU_ROLLOUT, SHARDED_ROLLOUT

AGENT_LOOP = "magnon_task"


class Dropped(MagnonError):
    """Raised out of an agent loop, it makes VeRL leave the sample out of its group."""


class _NoTokens(Dropped):
    """Recorded as an `error`, so that a server which keeps failing stops the run."""


@dataclass(frozen=True)
class Completion:
    """One call to the policy. `text` ends with the stop string, if one ended it."""

    token_ids: list[int]
    log_probs: list[float]
    text: str
    finish_reason: FinishReason


@dataclass(frozen=True)
class Trajectory:
    """All that follows a prompt. Tokens with a mask of 0 carry no loss."""

    prompt_ids: list[int]
    response_ids: list[int]
    response_mask: list[int]
    log_probs: list[float]
    response: str | tuple[str, ...]
    finish_reason: FinishReason
    verdict: Verdict | None = None
    """None has `response` scored."""
    token_rewards: list[float] | None = None
    """A reward for each response token. None puts the score on the last."""


class ScoredOutput(AgentLoopOutput):
    """Adds per-token rewards, and the batch fields `status`, `feedback` and `solution`."""

    token_rewards: list[float]
    status: str
    feedback: str
    solution: str
    """Empty if the task has none, or is multi-turn."""
    searched: str = ""
    """An `Example` that tree search found, as JSON. It is supervised data, not this sample."""

    def as_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = super().as_dict()
        fields["rm_scores"] = torch.tensor(fields.pop("token_rewards"), dtype=torch.float32)
        return fields


@register(AGENT_LOOP)
class TaskLoop(AgentLoopBase):
    """One sample. A subclass overrides `roll_out`; scoring, masking and records stay here."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.context = RolloutContext.of(self.config)
        self.encoder = self.context.encoder(self.tokenizer, self.apply_chat_template_kwargs)
        self.validating = False
        self._request_id = uuid4().hex
        self._sampling: dict[str, Any] = {}
        self._identity: list[object] = []
        self._calls = 0
        self._generating_s = 0.0
        self._weight_versions: dict[str, int] = {}

    async def roll_out(self, row: TaskRow) -> Trajectory:
        """Sample one answer, or play one episode."""
        if row.env is not None:
            return await self._play(row)
        prompt_ids = self.encoder.prompt(row)
        if len(prompt_ids) > self.rollout_config.prompt_length:
            raise InputError(f"The prompt of {row.id} is too long: {len(prompt_ids)} tokens.")
        answer = await self.generate(prompt_ids, self.rollout_config.response_length, row.stops)
        return Trajectory(
            prompt_ids=prompt_ids,
            response_ids=answer.token_ids,
            response_mask=[1] * len(answer.token_ids),
            log_probs=answer.log_probs,
            response=(row.prefill or "") + answer.text + (row.suffix or ""),
            finish_reason=answer.finish_reason,
        )

    async def generate(
        self, prompt_ids: Sequence[int], max_tokens: int, stops: Sequence[str] = ()
    ) -> Completion:
        """Continue these tokens with the policy."""
        sampling = self._sampling | {"max_tokens": max_tokens, "logprobs": True}
        if any(stops):
            sampling["stop"] = [stop for stop in stops if stop]  # vLLM refuses an empty one
        if self.encoder.end_of_turn:
            sampling["stop_token_ids"] = self.encoder.end_of_turn
        if self.rollout_config.name in (CPU_ROLLOUT, SHARDED_ROLLOUT):
            # The same run then samples the same answers, however they fall into batches.
            sampling["seed"] = zlib.crc32(repr((self._identity, self._calls)).encode())
        self._calls += 1
        started = time.monotonic()
        output = await self.server_manager.generate(
            request_id=self._request_id, prompt_ids=list(prompt_ids), sampling_params=sampling
        )
        self._generating_s += time.monotonic() - started
        self._weight_versions.setdefault(
            "min_global_steps", output.extra_fields["min_global_steps"]
        )
        self._weight_versions["max_global_steps"] = output.extra_fields["max_global_steps"]
        tokens = output.token_ids
        if not tokens:
            raise _NoTokens(f"The rollout server returned nothing ({output.stop_reason}).")
        text, stopped = cut_at_stop(self.encoder.decode(tokens), stops)
        closed = tokens[-1] in (self.tokenizer.eos_token_id, *self.encoder.end_of_turn)
        ended = stopped or closed or len(tokens) < max_tokens
        return Completion(tokens, output.log_probs, text, "stop" if ended else "length")

    async def run(self, sampling_params: dict[str, Any], **fields: Any) -> AgentLoopOutput:
        row = task_row(fields)
        step, member = int(fields["global_steps"]), int(fields["session_id"])
        self.validating = bool(fields.get("validating"))
        self._sampling = sampling_params
        self._identity = [self.rollout_config.seed, step, row.id, int(fields["index"]), member]
        try:
            trajectory = await self.roll_out(row)
        except _NoTokens as error:
            trajectory = self._unsampled(row, Verdict.error("no_tokens", str(error)))
        started = time.monotonic()
        verdict, reward = await self._judge(row, trajectory)
        rewards = _on_tokens(trajectory, reward or 0.0)
        if self.context.settings.run_dir:
            record = SampleRecord(
                **dict(verdict) | {"id": f"{fields['uid']}-{member}"},
                step=step,
                group=fields["uid"],
                task_id=row.id,
                response=trajectory.response,
                finish_reason=trajectory.finish_reason,
                reward=None if reward is None else round(sum(rewards), 12),
                tokens=sum(trajectory.response_mask),
            )
            self.context.outbox.add(record, member, validating=self.validating)
        if reward is None and not self.validating:
            raise Dropped(f"{row.id}: {verdict.reason}: {verdict.feedback}")
        if not self.validating:
            sampled = compress(trajectory.log_probs, trajectory.response_mask)
            self.context.outbox.add_log_probs(list(sampled))
        seconds = time.monotonic() - started
        # One search for each group at most, and none where the policy needs no help.
        stuck = member == 0 and verdict.status != "pass" and not self.validating
        searched = await self._search(row) if stuck else ""
        return self._output(row, trajectory, verdict, rewards, seconds, searched)

    async def _play(self, row: TaskRow) -> Trajectory:
        rollout = await self.context.player(self.encoder).sample(row, self._sample)
        if (chat := rollout.chat) is None:
            return self._unsampled(row, rollout.verdict)
        allocation = self.context.settings.episodes.allocation
        return Trajectory(
            prompt_ids=list(chat.prompt),
            response_ids=list(chat.ids),
            response_mask=list(chat.mask),
            log_probs=list(chat.logprobs),
            response=rollout.episode.turns,
            finish_reason=rollout.finish_reason,
            verdict=rollout.verdict,
            token_rewards=token_rewards(rollout.episode, chat, allocation),
        )

    def _unsampled(self, row: TaskRow, error: Verdict) -> Trajectory:
        """An error in place of an answer. Validation still owes VeRL a sequence for it."""
        end = [self.tokenizer.eos_token_id]
        return Trajectory(end, end, [1], [0.0], () if row.env else "", "stop", error)

    async def _search(self, row: TaskRow) -> str:
        if row.env is None or not self.context.settings.episodes.search_calls:
            return ""
        seed = zlib.crc32(repr(self._identity).encode())
        found = await self.context.player(self.encoder).search(row, self._sample, seed)
        return json.dumps(asdict(found)) if found else ""

    async def _sample(self, prompt: list[int], max_tokens: int, stops: tuple[str, ...]) -> Sampled:
        completion = await self.generate(prompt, max_tokens, stops)
        return Sampled(completion.token_ids, completion.log_probs)

    async def _judge(self, row: TaskRow, trajectory: Trajectory) -> tuple[Verdict, float | None]:
        settings = self.context.settings
        truncated = trajectory.finish_reason == "length"
        verdict = trajectory.verdict
        broken = verdict is not None and verdict.status == "error"
        if truncated and settings.truncated != "penalty" and not broken:
            zeros = dict.fromkeys(row.weights, 0.0)
            verdict = Verdict.fail("truncated", "The answer ran out of tokens.", components=zeros)
            return verdict, None if settings.truncated == "mask" else 0.0
        verdict = verdict or await self.context.score(row.answered(trajectory.response))
        if verdict.score is None:
            return verdict, None
        return verdict, verdict.score - truncated * settings.length_penalty

    def _output(
        self,
        row: TaskRow,
        trajectory: Trajectory,
        verdict: Verdict,
        rewards: list[float],
        seconds: float,
        searched: str,
    ) -> AgentLoopOutput:
        turns = 1 if isinstance(trajectory.response, str) else len(trajectory.response)
        passed = float(verdict.status == "pass")
        return ScoredOutput(
            prompt_ids=trajectory.prompt_ids,
            response_ids=trajectory.response_ids,
            response_mask=trajectory.response_mask,
            response_logprobs=trajectory.log_probs,
            reward_score=sum(rewards),
            token_rewards=rewards,
            status=verdict.status,
            feedback=verdict.feedback,
            solution=row.solution if isinstance(row.solution, str) else "",
            searched=searched,
            num_turns=2 * turns,
            metrics={"generate_sequences": self._generating_s, "compute_score": seconds},
            # VeRL reports `acc` as the validation's headline, and can filter groups by it.
            extra_fields={**self._weight_versions, "reward_extra_info": {"acc": passed}},
        )


def _on_tokens(trajectory: Trajectory, reward: float) -> list[float]:
    """Step rewards stay where they are even in a truncated episode, so that it dodges no cost."""
    rewards = [0.0] * len(trajectory.response_ids)
    if trajectory.token_rewards and trajectory.verdict:
        rewards = list(trajectory.token_rewards)
        reward -= trajectory.verdict.score or 0.0  # they hold the score already
    rewards[max(at for at, counts in enumerate(trajectory.response_mask) if counts)] += reward
    return rewards
