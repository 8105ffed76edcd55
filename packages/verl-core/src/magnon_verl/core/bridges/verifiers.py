"""A task file as a taskset of verifiers 0.4: `vf-eval magnon-verl-tasks --env.taskset.path FILE`.

Nothing else in core imports this module, and only this module imports verifiers.
"""

import asyncio
import ssl
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from typing import Any

import verifiers.v1 as vf
from openai import APIStatusError, AsyncOpenAI, DefaultAsyncHttpxClient
from pydantic import JsonValue
from verifiers.v1.dialects.chat import message_to_wire
from verifiers.v1.harnesses.utils.compaction import is_context_overflow

from magnon_verl.core.bridges.samples import with_reasoning
from magnon_verl.core.bridges.scorers import shared_scorer
from magnon_verl.core.episodes.live import Episodes
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.protocol.errors import InfrastructureError, InputError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.backend import ScoringBackend
from magnon_verl.core.scoring.scorer import Scorer


class ScoringConfig(vf.TaskConfig):
    """The options of `magnon-verl score`, under `--env.taskset.task`."""

    router_url: str | None = None
    """A reward router to score single-turn tasks on. The default is MAGNON_VERL_REWARD_ROUTER."""
    workers: int | None = None
    """How many answers are scored at once. The default is one for each core."""
    timeout_s: float | None = None
    """CPU seconds for each answer."""
    settings: dict[str, dict[str, JsonValue]] | None = None
    """Settings by reward name."""
    cache: bool = True
    """Whether verdicts are read from, and kept in, the cache."""

    def local_options(self) -> dict[str, Any]:
        """The arguments of a scorer on this machine."""
        return {name: getattr(self, name) for name in ("workers", "timeout_s", "settings", "cache")}

    def scorer(self) -> ScoringBackend:
        """This process's warm scorer for these options."""
        return shared_scorer(router_url=self.router_url, **self.local_options())


class RowData(vf.TaskData):
    """A task row, as verifiers stores it in each trace."""

    row: TaskRow


class RowTask(vf.Task[RowData, vf.State, ScoringConfig]):
    """Scores a trace with the row's own reward or environment."""

    played: Verdict | None = None
    """The verdict of a live episode. Without one, the trace's turns are scored."""

    @vf.reward
    async def verdict(self, trace: vf.Trace) -> float:
        """The verdict's score. An `error` fails the rollout, which then has no reward."""
        row = self.data.row
        turns = tuple(map(_text_of, trace.assistant_messages))
        verdict = self.played or await self._judge(turns if row.env else turns[-1])
        trace.info["verdict"] = verdict.model_dump(mode="json") | {"id": row.id}
        trace.record_metric("passed", float(verdict.status == "pass"))
        return _score_of(verdict)

    async def validate(self, runtime: vf.Runtime) -> bool | None:
        """For `vf-validate`: whether the row's solution passes, if it has one."""
        if self.data.row.solution is None:
            return None
        verdict = await self._judge(self.data.row.solution)
        _score_of(verdict)
        return verdict.status == "pass"

    async def _judge(self, response: str | tuple[str, ...]) -> Verdict:
        sample = self.data.row.answered(response)
        scorer: ScoringBackend = self.config.scorer()
        return await asyncio.wrap_future(scorer.submit(sample))


class TaskFileConfig(vf.TasksetConfig):
    """Under `--env.taskset`."""

    path: str | None = None
    """A task file, in any format that `magnon-verl` reads."""
    task: ScoringConfig = ScoringConfig()


class TaskFile(vf.Taskset[RowTask, TaskFileConfig]):
    """The rows of a task file, single-turn or multi-turn."""

    def load(self) -> Iterator[RowTask]:
        """One task for each row. An unknown reward is refused before any model is called."""
        if not self.config.path:
            raise InputError("Name a task file with --env.taskset.path FILE.")
        scorer = self.config.task.scorer()
        for where, row in read_tasks(self.config.path):
            try:
                scorer.vet(row)
                data = RowData(id=row.id, name=row.id, row=row, **_prompt_of(row))
            except ValueError as error:
                raise InputError(f"{where}: {error}") from None
            yield RowTask(data, self.config.task)


class TaskFileEnvConfig(vf.EnvConfig):
    """The agent runs on this machine. verifiers' own default is a rented sandbox."""

    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


class TaskFileEnv(vf.Env[TaskFileEnvConfig]):
    """Asks once for a single-turn row. For a multi-turn row, our environment plays the user."""

    async def start(self) -> None:
        """Get ready to play episodes. Workers start when they are first needed."""
        self._open = ExitStack()
        scorer = self._open.enter_context(Scorer(**self.config.taskset.task.local_options()))
        self._episodes = self._open.enter_context(Episodes(scorer))

    async def stop(self) -> None:
        """End the workers."""
        self._open.close()

    async def run(self, task: RowTask, agents: vf.Agents) -> None:
        """One rollout."""
        if task.data.row.env is None:
            await agents.agent.run(task)
            return
        episode = await self._episodes.begin(
            task.data.row.with_system_prompt(task.data.system_prompt)
        )
        # A copy for this rollout alone, whose system prompt is now among the episode's messages.
        task = task.with_data(system_prompt=None)
        unseen = episode.messages
        async with agents.agent.interaction(task) as interaction:
            while episode.verdict is None:
                segment = await interaction.turn([message.model_dump() for message in unseen])
                if segment.terminated:
                    episode = await self._episodes.finish(episode)
                else:
                    episode = await self._episodes.step(episode, _text_of(segment.messages[-1]))
                unseen = episode.messages[-1:]
            task.played = episode.verdict


class ChatHarness(vf.Harness[vf.HarnessConfig]):
    """One chat completion for each turn, from this process.

    verifiers' default harness gives the model a shell, and its `null` harness starts a Python
    process for every turn.
    """

    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_RESUME = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
    ) -> vf.ProgramResult:
        """Send the chat so far to `endpoint`, which samples the model and records the reply."""
        system, prompt = self.resolve_prompt(data)
        if prompt is None:
            raise InputError("A multi-turn task needs the taskset's own env; leave out --env.id.")
        chat = [vf.UserMessage(content=prompt)] if isinstance(prompt, str) else prompt
        messages = [vf.SystemMessage(content=system), *chat] if system else chat
        body = {"model": ctx.model, "messages": list(map(message_to_wire, messages))}
        try:
            async with _client(endpoint, secret) as client:
                await client.post("/chat/completions", body=body, cast_to=object)
        except APIStatusError as error:
            # A model that has filled its own context is judged on what it did until then.
            if not (trace.num_turns and is_context_overflow(error)):
                raise
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


def _client(endpoint: str, secret: str) -> AsyncOpenAI:
    # The endpoint is verifiers' own server on this machine, so no proxy applies.
    connections = DefaultAsyncHttpxClient(trust_env=False, verify=_tls_context())
    return AsyncOpenAI(base_url=endpoint, api_key=secret, http_client=connections, timeout=None)


@cache
def _tls_context() -> ssl.SSLContext:
    """Made once, because loading the certificates costs as much as scoring an answer."""
    return ssl.create_default_context()


def _prompt_of(row: TaskRow) -> dict[str, Any]:
    if row.env is not None:
        return {}  # the environment opens the chat
    if not row.messages:
        raise InputError("prompt: a single-turn task needs one.")
    chat = [message.model_dump() for message in row.messages]
    system = chat.pop(0)["content"] if chat[0]["role"] == "system" else None
    return {"system_prompt": system, "prompt": chat}


def _text_of(message: vf.AssistantMessage) -> str:
    return with_reasoning(message.content, message.reasoning_content)


def _score_of(verdict: Verdict) -> float:
    if verdict.score is None:
        raise InfrastructureError(f"{verdict.reason}: {verdict.feedback}", verdict.reason)
    return verdict.score
