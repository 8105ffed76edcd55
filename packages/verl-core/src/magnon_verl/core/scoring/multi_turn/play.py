"""The worker's side of an episode: runs an environment, and turns each failure into its verdict."""

import json
import logging
import math
import pickle
import re
import secrets
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Literal

from pydantic import JsonValue

from magnon_verl.core.machinery import faults, registry
from magnon_verl.core.machinery.meter import metered, unmetered
from magnon_verl.core.machinery.pool import PREPARED_TASKS
from magnon_verl.core.protocol.answers import strip_reasoning
from magnon_verl.core.protocol.environment import AnyEnv, Reply, Setup, Weights
from magnon_verl.core.protocol.errors import InfrastructureError, MagnonError, TaskError
from magnon_verl.core.protocol.rows import Message, TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.judge import blame_answer
from magnon_verl.core.scoring.multi_turn.rewards import EpisodeRewards
from magnon_verl.core.scoring.multi_turn.state import EnvCase, Episode

log = logging.getLogger(__name__)

_QUOTING = re.compile(r"(`++).*?(?:\1|\Z)|<(answer|code|tool_call|tool)>.*?(?:</\2>|\Z)", re.S)
_MAX_HELD = 4096
_MAX_REPLY_CHARS = 2**16

_held: OrderedDict[str, AnyEnv] = OrderedDict()
_rewards_used: set[str] = set()


@dataclass(frozen=True)
class Move:
    """What to do with a live episode."""

    kind: Literal["begin", "turn", "finish"]
    episode: Episode
    turn: str = ""
    searching: bool = False


def play(move: Move) -> Episode:
    """Make one move. An infrastructure fault is retried."""
    return _undisturbed(move.episode, lambda: _play(move)).result


def replay(request: tuple[EnvCase, tuple[str, ...] | None]) -> tuple[Verdict, bool]:
    """The verdict on a list of turns, or with None on the task alone, and if it may be cached."""
    case, turns = request
    _rewards_used.clear()

    def run() -> Episode:
        env, episode = begin(case)
        with closing(env):
            if turns is None:
                return episode.ended(Verdict.passed())
            for turn in turns:
                if (episode := _take_turn(env, episode.with_turn(turn))).verdict:
                    return episode
            return _judge(env, episode)

    attempt = _undisturbed(Episode(case), run)
    verdict = attempt.result.verdict
    assert verdict is not None
    # The cache's key knows only the versions of the rewards that the task names.
    return verdict, attempt.doubt is None and _rewards_used <= set(case.rewards)


def begin(case: EnvCase) -> tuple[AnyEnv, Episode]:
    """A started environment, and its episode. Raises `TaskError` or `InfrastructureError`."""
    try:
        env = _instantiate(case)
        opening = tuple(map(Message.model_validate, env.start(case.prompt)))
    except (TaskError, InfrastructureError):
        raise
    except MagnonError as error:
        raise TaskError(str(error)) from None
    except Exception as error:
        faults.raise_if_shortage(error)
        log.exception("The environment %s crashed on a task", case.env)
        raise TaskError(f"Starting the task raised {type(error).__name__}: {error}") from None
    return env, Episode(case, opening, stop=env.stop)


def _undisturbed(episode: Episode, run: Callable[[], Episode]) -> faults.Attempt[Episode]:
    try:
        return faults.undisturbed(run, _has_passed)
    except (TaskError, InfrastructureError) as error:
        return faults.Attempt(episode.ended(Verdict.error(error.reason, str(error))))


def _has_passed(episode: Episode) -> bool:
    return episode.verdict is not None and episode.verdict.status == "pass"


def _play(move: Move) -> Episode:
    if move.kind == "begin":
        env, episode = begin(move.episode.case)
    else:
        env, episode = _resume(move.episode), move.episode
    try:
        if move.kind == "turn":
            episode = _take_turn(env, episode.with_turn(move.turn))
        elif move.kind == "finish":
            episode = _judge(env, episode)
        if move.searching:
            episode = _guarded(episode, lambda: _describe(env, episode))
        if episode.verdict is None and not env.snapshots:
            return _hold(env, episode)
        if episode.verdict is None:
            episode = replace(episode, snapshot=_snapshot(env))
    except BaseException:
        env.close()
        raise
    env.close()
    return episode


def _snapshot(env: AnyEnv) -> bytes:
    try:
        return pickle.dumps(env.snapshot())
    except Exception as error:
        name = type(env).__name__
        raise TaskError(f"{name} sets `snapshots`, but its snapshot fails: {error}") from None


def _hold(env: AnyEnv, episode: Episode) -> Episode:
    handle = secrets.token_hex(8)
    _held[handle] = env
    if len(_held) > _MAX_HELD:
        _held.popitem(last=False)[1].close()
    return replace(episode, handle=handle)


def _resume(episode: Episode) -> AnyEnv:
    if episode.snapshot is not None:
        env = _instantiate(episode.case)
        env.restore(pickle.loads(episode.snapshot))
        return env
    if episode.handle in _held:
        return _held.pop(episode.handle)
    # The worker that held it is gone. These turns have kept to their budget once already.
    env, opening = begin(episode.case)
    try:
        for turn in range(1, len(episode.turns) + 1):
            env.env_response(episode.messages[: len(opening.messages) + 2 * turn - 1], turn=turn)
    except Exception as error:
        env.close()
        raise InfrastructureError(f"Replaying a lost episode raised {error!r}.") from None
    return env


def _take_turn(env: AnyEnv, episode: Episode) -> Episode:
    def respond() -> Episode:
        messages, turn = episode.messages, len(episode.turns)
        if tag := _forged(env, episode.turns[-1]):
            feedback = f"Only the environment writes <{tag}>. Wait for its reply."
            return episode.ended(Verdict.fail("forged_reply", feedback))
        if env.is_completed(list(messages), turn=turn):
            return _judge(env, episode)
        reply = _as_reply(env.env_response(list(messages), turn=turn))
        paid = replace(episode, step_rewards=(*episode.step_rewards[:-1], reply.reward))
        if turn >= env.turn_limit or env.is_completed(list(messages), turn=turn):
            return _judge(env, paid)
        return replace(paid, messages=(*messages, Message(role=reply.role, content=reply.content)))

    return _guarded(episode, respond)


def _forged(env: AnyEnv, turn: str) -> str | None:
    """A reply's tag, if the turn opens one outside its reasoning, code, calls and answer."""
    if not any(f"<{tag}>" in turn for tag in env.reply_tags):
        return None
    text = _QUOTING.sub("", strip_reasoning(turn))
    return next((tag for tag in env.reply_tags if f"<{tag}>" in text), None)


def _judge(env: AnyEnv, episode: Episode) -> Episode:
    if not episode.turns:
        return episode.ended(Verdict.fail("no_answer", "There is no turn to judge."))

    def judge() -> Episode:
        verdict = env.verdict(episode.turns)
        if not isinstance(verdict, Verdict):
            raise TypeError(f"`verdict` must return a Verdict, not {type(verdict).__name__}")
        over = episode.ended(verdict)
        allocation = tuple(map(float, env.allocate_rewards(over.rewards)))
        if len(allocation) != len(over.turns) or not all(map(math.isfinite, allocation)):
            raise ValueError("`allocate_rewards` must give a finite number for each turn")
        return replace(over, allocation=allocation)

    return _guarded(episode, judge)


def _describe(env: AnyEnv, episode: Episode) -> Episode:
    if episode.turns:
        episode = replace(episode, action=env.action_of(episode.turns[-1]))
    if episode.verdict:
        return episode
    legal = {env.action_of(turn): turn for turn in env.legal_actions()}
    return replace(episode, position=env.position(), legal=legal)


def _guarded(episode: Episode, run: Callable[[], Episode]) -> Episode:
    """Run an environment's code on the model's text: under the budget, and at the model's risk."""
    results: list[Episode] = []

    def attempt() -> Verdict:
        results.append(run())
        return Verdict.passed()

    with metered():
        blame = blame_answer(episode.case.env, attempt)
    return results[0] if results else episode.ended(blame)


def _as_reply(given: str | Reply | Message | Mapping[str, str]) -> Reply:
    if isinstance(given, str):
        given = Reply(given)
    elif not isinstance(given, Reply):
        message = Message.model_validate(given)
        given = Reply(message.content, role=message.role)
    if not math.isfinite(given.reward) or given.role == "assistant":
        raise ValueError("a reply needs a finite reward, and a role other than `assistant`")
    content = given.content[:_MAX_REPLY_CHARS].encode(errors="replace").decode()
    return Reply(content, float(given.reward), given.role)


def _instantiate(case: EnvCase) -> AnyEnv:
    return _prepare(replace(case, prompt=()))()


@lru_cache(maxsize=PREPARED_TASKS)
def _prepare(case: EnvCase) -> Callable[[], AnyEnv]:
    kind, payload = registry.get_env(case.env), json.loads(case.task_json)
    task = kind.task_type.model_validate_json(case.task_json)
    settings = kind.settings_type.model_validate_json(case.settings_json)
    if reward := kind.reward_for(payload):
        row = TaskRow.model_validate({"id": "episode", "reward": reward, "task": payload})
        _rewards(case.scoring_json).score(row, None)
    score = partial(_score, case.scoring_json)
    setup = Setup(settings, case.budget, kind.prepare(task, settings), payload, score)
    return partial(kind, task, setup)


def _score(
    scoring_json: str, reward: Weights, task: Mapping[str, JsonValue], text: str, practice: bool
) -> Verdict:
    with unmetered():
        rewards = _rewards(scoring_json)
        row = TaskRow.model_validate({"id": "episode", "reward": reward, "task": task})
        _rewards_used.update(row.weights)
        if practice:
            row = rewards.reseeded(row)
        return rewards.score(row, text.encode(errors="replace").decode())


@cache
def _rewards(scoring_json: str) -> EpisodeRewards:
    return EpisodeRewards(**json.loads(scoring_json))
