import asyncio
import json

import pytest

from magnon_verl.core import InputError, TaskError, TaskRow
from magnon_verl.core.data.audit import Auditor
from magnon_verl.core.episodes.live import Episodes
from magnon_verl.core.episodes.rollout import roll_out
from magnon_verl.core.machinery.registry import get_env
from magnon_verl.core.scoring.multi_turn.planning import in_env
from magnon_verl.core.scoring.scorer import Scorer


def play(episodes, row, turns):
    async def run():
        episode = await episodes.begin(row)
        for turn in turns:
            episode = episode if episode.verdict else await episodes.step(episode, turn)
        return await episodes.finish(episode)

    return asyncio.run(run())


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def test_short_names_find_an_environment_unless_they_are_ambiguous():
    assert get_env("guess") is get_env("toy.guess")
    with pytest.raises(InputError, match=r"other\.lock or toy\.lock"):
        get_env("lock")
    with pytest.raises(InputError, match=r"Did you mean 'toy\.guess'"):
        get_env("toy.gues")


@pytest.mark.parametrize(
    ("env", "turns", "status", "reason"),
    [
        ("guess", ("9", "5", "7"), "pass", "ok"),
        ("guess", ("7", "turns after the end are not played"), "pass", "ok"),
        ("guess", ("1", "2", "3", "4", "7"), "fail", "mismatch"),
        ("guess", ("1",), "fail", "mismatch"),
        ("guess", (), "fail", "no_answer"),
        ("obey", ("a", "\ud800", "done"), "pass", "ok"),
        ("obey", ("a", "raise"), "fail", "verifier_crash"),
        ("obey", ("nan",), "fail", "verifier_crash"),
        ("obey", ("die",), "fail", "verifier_crash"),
        ("obey", ("spin",), "timeout", "cpu_limit"),
        ("obey", ("outage",), "error", "infrastructure"),
    ],
)
def test_live_and_replayed_episodes_agree(scorer, episodes, row, env, turns, status, reason):
    task = row(env, number=7)
    live, replayed = play(episodes, task, turns).verdict, scorer.score(task.answered(turns))
    assert (live.status, live.reason) == (replayed.status, replayed.reason) == (status, reason)
    assert (live.feedback, live.components) == (replayed.feedback, replayed.components)
    assert replayed.id == "t"
    assert "secret" not in live.feedback


def test_a_broken_task_is_an_error_whatever_the_answer(scorer, episodes, row):
    broken = row("obey", broken=True)
    assert scorer.check(broken).result().reason == "broken_task"
    assert play(episodes, broken, ["done"]).verdict.status == "error"
    assert scorer.check(row("obey")).result().status == "pass"
    with pytest.raises(TaskError, match="number: Field required"):
        scorer.plan(row("guess"))
    with pytest.raises(TaskError, match="needs a `reward` key"):
        scorer.plan(row("toolbox"))
    with pytest.raises(TaskError, match=r"does not fit toy\.mentions"):
        scorer.plan(row("toolbox", reward="toy.mentions"))


def test_step_rewards_stay_apart_from_the_score(scorer, episodes, row):
    episode = play(episodes, row("guess", number=7), ["9", "5", "7"])
    assert [m.content for m in episode.messages] == ["Go.", "9", "Lower.", "5", "Higher.", "7"]
    assert (episode.rewards, episode.allocation) == ((-0.125, -0.125, 1), (0.25, 0.25, 0.25))
    verdict = scorer.score(row("guess", number=7).answered(episode.turns))
    assert (verdict.score, verdict.details["step_rewards"]) == (1, [-0.125, -0.125, 0])


def test_episodes_at_once_keep_their_own_state_and_play_each_turn_once(row, policy, tmp_path):
    task = row("obey", log=str(tmp_path / "log"))

    def speaker(name):
        return policy(lambda messages: "done" if len(messages) > 5 else name)

    async def run(episodes):
        return await asyncio.gather(*(roll_out(episodes, task, speaker(n)) for n in "abcde"))

    with Scorer(workers=2, cache=False) as scorer, Episodes(scorer) as episodes:
        heard = [rollout.verdict.feedback.split()[1:] for rollout in asyncio.run(run(episodes))]
    assert heard == [[name] * 3 for name in "abcde"]
    assert len((tmp_path / "log").read_text().split()) == 15


def test_an_episode_survives_the_death_of_its_worker(scorer, episodes, row):
    async def run():
        bystander = await episodes.step(await episodes.begin(row("obey")), "a")
        await episodes.step(await episodes.begin(row("obey")), "die")
        return await episodes.finish(await episodes.step(bystander, "b"))

    undisturbed = scorer.score(row("obey").answered(("a", "b")))
    assert asyncio.run(run()).verdict.feedback == undisturbed.feedback


def test_replays_are_cached_by_turns_and_settings(row, tmp_path, empty_cache):
    sample = row("obey", log=str(tmp_path / "log")).answered(("a", "b", "done"))
    for settings in ({}, {}, {"obey": {"max_turns": 1}}):
        with Scorer(workers=1, settings=settings) as scorer:
            assert scorer.score(sample).status == "pass"
    assert (tmp_path / "log").read_text().split() == ["a", "b", "a"]
    with pytest.raises(InputError, match="max_turns, timeout_s"):
        Scorer(settings={"obey": {"turns": 1}})


def test_the_batch_style_runs_through_its_adapter(episodes, row):
    episode = play(episodes, row("countdown", word="go"), ["a", "b", "go"])
    assert [message.content for message in episode.messages[2::2]] == ["turn 1", "turn 2"]
    assert episode.verdict.status == "pass"
    assert (episode.rewards, episode.allocation) == ((-0.25, -0.25, 1.5), (1.5, -0.25, -0.25))
    assert play(episodes, row("countdown", word="go"), ["a"]).verdict.reason == "unfinished"


@pytest.fixture
def tool_task():
    single = TaskRow(id="t", reward="toy.mentions", prompt="6 x 7?", task={"number": 42})
    return in_env(single, "toolbox")


def test_tool_schemas_come_from_the_functions(episodes, tool_task):
    system = play(episodes, tool_task, []).messages[0]
    schema = json.loads(system.content.splitlines()[1])
    assert (system.role, schema["name"], schema["description"]) == ("system", "times", "Multiply.")
    assert schema["parameters"]["required"] == ["a"]
    assert schema["parameters"]["properties"]["json"]["enum"] == ["a", "b"]


@pytest.mark.parametrize(
    ("turn", "reply"),
    [
        (call("times", a=6, b=7), "\n42\n"),
        ('<tool>{"name": "times", "args": {"a": 4}}</tool>', "\n8\n"),
        (call("times", a=1) * 5, "only the first 4"),
        (call("times", a="six"), "a: Input should be a valid integer"),
        (call("times", a=1, c=2), "c: unknown key"),
        (call("divide"), "one of: times, echo, check"),
        (call("echo", text=""), "ValueError: nothing to repeat"),
        (call("echo", text="x", copies=10**6), "998000 characters left out"),
        (call("check", answer="41"), "fail: No."),
        (call("check", answer="spin"), "timeout: "),
        ("<tool_call>[1]</tool_call>", "must be one of"),
        (f"<tool_call>{'[' * 10**5}</tool_call>", "not valid JSON"),
        ('<tool_call>{"name": "times"', "not closed"),
    ],
    ids=lambda text: text[:40],
)
def test_every_call_gets_feedback_and_the_episode_goes_on(episodes, tool_task, turn, reply):
    episode = play(episodes, tool_task, [turn, "It is 42."])
    assert reply in episode.messages[3].content
    assert episode.verdict.status == "pass"


def test_an_answer_only_in_tool_output_earns_nothing(episodes, tool_task):
    episode = play(episodes, tool_task, [call("times", a=6, b=7), "As shown above."])
    assert "42" in episode.messages[3].content
    assert (episode.verdict.status, episode.rewards) == ("fail", (0, 0))
    assert play(episodes, tool_task, [call("echo", text="42")]).verdict.reason == "no_answer"


def test_a_call_inside_reasoning_is_not_made(episodes, tool_task):
    episode = play(episodes, tool_task, [f"<think>{call('times', a=1)}</think>42"])
    assert episode.verdict.status == "pass"


def test_a_reflection_takes_the_place_of_feedback(episodes, row, policy):
    prompts = []

    def write(messages):
        prompts.append(" ".join(message.content for message in messages))
        if "Restate" in messages[-1].content:
            return "<think>hm</think>I aimed too low."
        return "1" if len(messages) == 1 else "8675309"

    task = row("guess", number=8675309).model_copy(update={"solution": ("8675309",)})
    rollout = asyncio.run(roll_out(episodes, task, policy(write), reflect=True))
    assert [m.content for m in rollout.messages] == ["Go.", "1", "I aimed too low.", "8675309"]
    assert ["Higher." in prompt for prompt in prompts] == [False, True, False]
    assert not any("8675309" in prompt for prompt in prompts)
    assert (rollout.episode.turns, rollout.policy_calls) == (("1", "8675309"), 3)


def test_the_audit_tries_the_wrong_answers_of_an_environment(scorer, row):
    def audit(task, *solution):
        return Auditor(scorer).audit(task.model_copy(update={"solution": solution}))

    sound = audit(row("guess", number=7), "5", "7")
    assert (sound.sound, sound.mutants, sound.killed) == (True, 1, 1)
    assert audit(row("guess", number=7), "5").problems[0].startswith("solution_fails")
    assert audit(row("obey"), "done").problems[0].startswith("trivial_answer_passes")
    assert audit(row("toolbox", reward="toy.mentions", number=42), call("times", a=1), "42").sound
