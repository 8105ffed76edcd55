"""The arithmetic between a verdict and a gradient, each part against a plain way of doing it."""

import asyncio
from random import Random
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig, MistralConfig, Qwen2Config

from magnon_verl.core.machinery.readers.verl_rows import to_verl
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.trainer.cpu.prefix_tree import response_logits
from magnon_verl.core.trainer.cpu.sampling import Request, sample
from magnon_verl.core.trainer.rollout.agent_loop import TaskLoop, Trajectory
from magnon_verl.core.trainer.rollout.sample_buffer import Outbox, SampleBuffer, policy_metrics
from magnon_verl.core.trainer.rollout.settings import GlueSettings
from magnon_verl.core.trainer.verl.advantages import group_advantages

SIZES = {"vocab_size": 12, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODER = SIZES | {"intermediate_size": 16, "num_key_value_heads": 1, "initializer_range": 0.3}
CONFIGS = {
    "llama": LlamaConfig(**DECODER),
    "qwen2": Qwen2Config(**DECODER),
    "gpt2": GPT2Config(**SIZES, bos_token_id=0, eos_token_id=0, initializer_range=0.3),
    "sliding window": MistralConfig(**DECODER, sliding_window=3),
}
LETTERS = SimpleNamespace(decode=lambda tokens, **_: "".join(chr(97 + token) for token in tokens))


def advantages(rewards, groups):
    scores = torch.tensor(rewards).unsqueeze(-1)
    return group_advantages(scores, torch.ones_like(scores), groups)[0].squeeze(-1).tolist()


def test_a_group_with_nothing_to_compare_gets_exactly_no_advantage():
    found = advantages([0.9, *[0.3] * 7, 1.0, 0.0], ["lone", *["equal"] * 7, "pair", "pair"])
    assert found[:8] == [0] * 8
    assert found[8:] == pytest.approx([2**-0.5, -(2**-0.5)], abs=1e-4)


def test_entropy_is_the_mean_surprise_of_a_steps_sampled_tokens():
    async def roll_out(_):
        log_probs = [-1.0, -9.0, -2.0]
        return Trajectory([1], [2, 3, 4], [1, 0, 1], log_probs, "a", "stop", Verdict.passed())

    outbox, buffer = Outbox(), SampleBuffer(group_size=1, prompts_per_step=1)
    loop = object.__new__(TaskLoop)
    loop.context = SimpleNamespace(settings=GlueSettings(), outbox=outbox)
    loop.rollout_config = SimpleNamespace(seed=0)
    vars(loop).update(roll_out=roll_out, _generating_s=0, _weight_versions={})
    fields = to_verl(TaskRow(id="t", reward="format", prompt="p", task={}), 0)
    fields |= {"raw_prompt": fields.pop("prompt"), "index": 0, "session_id": 0, "global_steps": 1}
    asyncio.run(loop.run({}, **fields))
    buffer.receive(outbox.take())
    outbox.add_log_probs([-6.0])  # as from another worker
    buffer.receive(outbox.take())
    assert buffer.take_entropy() == {"policy/entropy": 3.0}
    asyncio.run(loop.run({}, validating=True, **fields))
    buffer.receive(outbox.take())
    assert buffer.take_entropy() == {}


def test_the_samplers_mismatch_comes_from_whichever_pass_compared_the_two():
    update = {"actor/ppo_kl": -0.5}
    assert policy_metrics(update) == {"policy/sampler_kl": 0.5}
    assert policy_metrics(update | {"rollout_corr/k3_kl": 0.0}) == {"policy/sampler_kl": 0}
    assert policy_metrics({}) == {}


@pytest.mark.parametrize("score", [float("nan"), float("inf"), None])
def test_no_verdict_that_counts_can_hold_nan_or_none(score):
    for status in ("pass", "fail", "timeout"):
        with pytest.raises(ValueError, match=r"finite|has one|than or equal"):
            Verdict(status=status, score=score, reason="ok")


@pytest.mark.parametrize(
    ("policy", "scored", "expected"),
    [
        ("fail", Verdict.passed(), ("truncated", 0)),
        ("mask", Verdict.passed(), ("truncated", None)),
        ("penalty", Verdict.passed(), ("ok", 0.75)),
        ("penalty", Verdict.fail("mismatch"), ("mismatch", -0.25)),
        ("penalty", Verdict.error("missing_tool"), ("missing_tool", None)),
    ],
)
def test_a_truncated_answer_gets_what_the_recipe_says(policy, scored, expected):
    async def score(_):
        return scored

    loop = object.__new__(TaskLoop)
    settings = GlueSettings(truncated=policy, length_penalty=0.25)
    loop.context = SimpleNamespace(settings=settings, score=score)
    row = TaskRow(id="t", reward="format", prompt="p", task={})
    verdict, reward = asyncio.run(loop._judge(row, Trajectory([1], [2], [1], [0], "a", "length")))
    assert (verdict.reason, reward) == expected


@pytest.fixture(params=CONFIGS)
def model(request):
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(CONFIGS[request.param]).eval()


def branching(rng, count):
    """Sequences from so few tokens that they share beginnings, and some are the same."""
    return [[rng.randrange(2) for _ in range(rng.randint(2, 7))] for _ in range(count)]


def test_sharing_prefixes_changes_neither_logits_nor_gradients(model):
    rng = Random(0)
    sequences = branching(rng, 24)
    starts = [rng.randrange(1, len(tokens)) for tokens in sequences]
    logits, rows = response_logits(model, sequences, starts)
    shared = torch.cat([logits[places] for places in rows])
    plain = torch.cat(
        [
            model(torch.tensor([tokens])).logits[0, start - 1 : -1]
            for tokens, start in zip(sequences, starts, strict=True)
        ]
    )
    torch.testing.assert_close(shared, plain, atol=1e-4, rtol=1e-4)
    gradients = [
        torch.autograd.grad(side.square().mean(), list(model.parameters()))
        for side in (shared, plain)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_sampled_log_probs_are_those_that_training_computes(model):
    prompts = branching(Random(1), 4) * 3
    requests = [Request(ids, 6, temperature=0.7, seed=seed) for seed, ids in enumerate(prompts)]
    results = sample(model, LETTERS, requests, end_tokens={5})
    for prompt, result in zip(prompts, results, strict=True):
        logits = model(torch.tensor([prompt + result.token_ids])).logits[0, len(prompt) - 1 : -1]
        plain = (logits / 0.7).log_softmax(-1)[range(len(logits)), result.token_ids]
        assert result.log_probs == pytest.approx(plain.tolist(), abs=1e-4)
        assert 5 not in result.token_ids[:-1]
    alone = sample(model, LETTERS, requests[:1], end_tokens={5})
    assert alone[0].token_ids == results[0].token_ids


def test_a_stop_string_ends_an_answer_even_across_tokens(model):
    (free,) = sample(model, LETTERS, [Request([1, 2], 12, seed=3)], end_tokens=())
    text = LETTERS.decode(free.token_ids)
    stop = text[4:6]
    (cut,) = sample(model, LETTERS, [Request([1, 2], 12, stops=(stop,), seed=3)], end_tokens=())
    assert cut.token_ids == free.token_ids[: text.index(stop) + 2]


def test_tokens_are_drawn_with_the_models_probabilities(model):
    requests = [Request([1, 2], 1, seed=seed) for seed in range(2000)]
    drawn = torch.tensor([result.token_ids[0] for result in sample(model, LETTERS, requests, ())])
    expected = model(torch.tensor([[1, 2]])).logits[0, -1].softmax(-1)
    torch.testing.assert_close(drawn.bincount(minlength=12) / 2000, expected, atol=0.04, rtol=0)
