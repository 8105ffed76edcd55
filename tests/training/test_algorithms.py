"""Trains a tiny model with each algorithm, through the command, Ray and the real simulator.

By default each runs as on GPUs: packed, under FSDP2 on two ranks, with samplers and agent loops in
processes of their own. `nox -s recipes` adds the engine of one CPU process.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import psutil
import pytest

from magnon_verl.core.data.preferences import read_preferences
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.recipes.algorithms import Composer
from magnon_verl.core.runs import RunDirectory

SHORT_TASKS = {
    "dataset.options": {"families": ["operator"]},
    "training.max_steps": 8,
    "training.learning_rate": 3e-4,
}
ENGINE = "verl.actor_rollout_ref.actor.fsdp_config"
TWO_RANKS = {"cluster.cpu_ranks": 2, "cluster.agent_workers": 2}
ON_BOTH_ENGINES = pytest.mark.parametrize(
    "ranks",
    [
        pytest.param(TWO_RANKS, id="two ranks", marks=pytest.mark.training),
        pytest.param({}, id="one process", marks=pytest.mark.recipe),
    ],
)


def trained(launch, more=None):
    result = launch.run(more)
    assert result.returncode == 0, launch.explain(result)
    run = RunDirectory(launch.directory)
    assert run.summary().status == "succeeded"
    assert run.summary().validation[0].step == 0
    return run


def curve(run, name):
    values = [record.metrics[name] for record in run.metrics() if name in record.metrics]
    print(name, [round(value, 4) for value in values])
    return values


def exported(run, folder):
    program = Path(sys.executable).with_name("magnon-verl")
    subprocess.run([program, "export", run.path, "-o", folder], check=True)
    return load(folder)


def load(folder):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from magnon_verl.core.trainer.rollout.prompts import PromptEncoder

    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model, PromptEncoder(AutoTokenizer.from_pretrained(folder))


def likelihood(loaded, answers):
    """The mean summed log-prob of some (task, answer) pairs, by plain transformers."""
    from magnon_verl.core.trainer.losses import sequence_log_probs

    model, encoder = loaded
    return fmean(sequence_log_probs(model, [encoder.example(row, text) for row, text in answers]))


def margin(loaded, pairs):
    chosen = likelihood(loaded, [(pair.row, pair.chosen) for pair in pairs])
    return chosen - likelihood(loaded, [(pair.row, pair.rejected) for pair in pairs])


def replayed_margin(loaded, run):
    """The mean margin, by plain transformers, on the pairs that the run drew its own from."""
    from magnon_verl.core.trainer.losses import Example, sequence_log_probs

    state = json.loads((run.checkpoints()[-1].path / "channels.json").read_text())
    chosen, rejected = (
        fmean(sequence_log_probs(loaded[0], [Example(**pair[side]) for pair in state["buffer"]]))
        for side in ("chosen", "rejected")
    )
    return chosen - rejected


def solutions(run):
    return [(row, row.solution) for _, row in read_tasks(run.data_folder / "train.jsonl")]


def channels_of(loaded, reference, run):
    """Each channel by plain transformers, on fixed inputs: the run's answers and its solutions."""
    from magnon_verl.core.trainer.losses import (
        Batch,
        Hinted,
        Pair,
        compose_loss,
        sequence_log_probs,
    )
    from magnon_verl.core.trainer.losses.hints import Hints

    model, encoder = loaded
    hints = Hints(encoder, Composer())
    rows = {row.id: row for row, _ in solutions(run)}
    batch = Batch([encoder.example(row, text) for row, text in solutions(run)], [], [])
    for sample in run.samples():
        if sample.status != "pass" and sample.finish_reason == "stop":
            row = rows[sample.task_id]
            both = [encoder.example(row, text) for text in (row.solution, sample.response)]
            batch.hinted.append(Hinted(both[1], hints.prompt(both[1].prompt_ids, sample.feedback)))
            batch.pairs.append(Pair(*both, sequence_log_probs(reference, both)))
    return {name: part.item() for name, part in compose_loss(model, batch)._asdict().items()}


@pytest.mark.training
def test_composer_eda_v1_with_lora_learns_on_all_channels_and_exports_its_policy(
    training, tmp_path
):
    import torch
    from peft import LoraConfig, get_peft_model

    modules = ["q_proj", "k_proj", "v_proj", "up_proj", "down_proj", "lm_head"]
    settings = {
        "training.max_steps": 12,
        "training.learning_rate": 3e-3,
        "training.kl_coeff": 0,
        "lora": {"rank": 8, "modules": modules},
        "sft.weight": 3,
        "composer.alpha_sdpo": 0.5,
        "composer.beta_replay": 2,
    }
    launch = training("composer_eda_v1", SHORT_TASKS | settings)
    run = trained(launch)
    model, encoder = exported(run, tmp_path / "model")
    base = load(launch.model)[0]

    start, end = (channels_of((each, encoder), base, run) for each in (base, model))
    print(start, end)
    for channel in ("lm_ce", "sdpo_jsd", "trace_replay_dpo"):
        assert curve(run, f"actor/{channel}")[0] > 0
    assert end["lm_ce"] < 0.9 * start["lm_ce"]
    assert end["trace_replay_dpo"] < 0.99 * start["trace_replay_dpo"]
    for record in run.metrics():
        parts = {"pg_loss": 1, "lm_ce": 3, "sdpo_jsd": 0.5, "trace_replay_dpo": 2}
        total = sum(w * record.metrics.get(f"actor/{name}", 0) for name, w in parts.items())
        assert record.metrics["actor/loss"] == pytest.approx(total, abs=1e-5)

    tokens = torch.tensor([encoder.prompt(solutions(run)[0][0])])
    before = base(tokens).logits
    policy = get_peft_model(base, LoraConfig(r=8, lora_alpha=16, target_modules=modules))
    state = run.checkpoints()[-1].path / "actor" / "model_world_size_1_rank_0.pt"
    policy.load_state_dict(torch.load(state))
    torch.testing.assert_close(model(tokens).logits, policy(tokens).logits, atol=1e-4, rtol=0)
    assert (model(tokens).logits - before).abs().max() > 0.01


@pytest.mark.recipe
def test_composer_eda_v1_moves_the_policy_towards_its_hinted_self(training, tmp_path):
    """By itself: a tiny model cannot read a hint, so this channel pulls against the others."""
    settings = {"training.learning_rate": 1e-3, "composer.alpha_sdpo": 50}
    launch = training("composer_eda_v1", SHORT_TASKS | settings)
    run = trained(launch)
    base = load(launch.model)
    start = channels_of(base, base[0], run)["sdpo_jsd"]
    end = channels_of(exported(run, tmp_path / "model"), base[0], run)["sdpo_jsd"]
    print(start, end)
    assert end < 0.8 * start


@pytest.mark.training
def test_the_composer_learns_on_two_ranks_and_its_merged_adapters_reach_the_samplers(
    training, tmp_path
):
    settings = {
        "training.learning_rate": 1e-3,
        "lora.rank": 8,
        "sft.weight": 3,
        "composer.beta_replay": 2,
        # As a rollout pool has it.
        "verl.algorithm.rollout_correction.rollout_is": "token",
    }
    launch = training("composer_eda_v1", SHORT_TASKS | TWO_RANKS | settings)
    run = trained(launch)
    for channel in ("lm_ce", "sdpo_jsd", "trace_replay_dpo"):
        assert curve(run, f"actor/{channel}")[0] > 0
    assert max(curve(run, "training/rollout_probs_diff_mean")) < 0.005
    assert min(curve(run, "policy/entropy")) > 0
    assert max(curve(run, "policy/sampler_kl")) < 0.01
    assert curve(run, "rollout_corr/rollout_is_mean") == pytest.approx([1] * 8, abs=0.02)
    after = replayed_margin(exported(run, tmp_path / "model"), run)
    assert after > replayed_margin(load(launch.model), run) + 0.1


@ON_BOTH_ENGINES
def test_ppo_eda_reward_v1_fits_its_critic_and_then_updates_the_policy(training, ranks):
    offloaded = {
        f"{engine}.{what}_offload": bool(ranks)
        for engine in (ENGINE, "verl.critic.fsdp")
        for what in ("optimizer", "param")
    }
    settings = {
        "training.learning_rate": 1e-5,
        "critic.warmup_steps": 2,
        "critic.learning_rate": 1e-3,
    }
    run = trained(training("ppo_eda_reward_v1", SHORT_TASKS | ranks | offloaded | settings))
    losses = curve(run, "critic/vf_loss")
    assert fmean(losses[-2:]) < 0.7 * fmean(losses[:2])
    norms = curve(run, "actor/grad_norm")
    assert len(norms) == 6
    assert min(norms) > 0
    assert (run.checkpoints()[-1].path / "critic").is_dir()


@ON_BOTH_ENGINES
def test_sft_eda_v1_raises_the_likelihood_of_solutions(training, tmp_path, ranks):
    launch = training("sft_eda_v1", SHORT_TASKS | ranks)
    if not ranks:
        trained(launch, {"training.max_steps": 4})  # so that the rest is resumed
    run = trained(launch)
    losses = curve(run, "actor/lm_ce")
    assert len(losses) == 8
    assert losses == sorted(losses, reverse=True)
    assert not list(run.samples())
    after = likelihood(exported(run, tmp_path / "model"), solutions(run))
    assert after > likelihood(load(launch.model), solutions(run)) + 0.1


@pytest.mark.training
def test_dpo_eda_v1_widens_the_margin_on_two_ranks(training, tmp_path):
    launch = training("dpo_eda_v1", SHORT_TASKS | TWO_RANKS)
    run = trained(launch)
    assert curve(run, "actor/trace_replay_dpo")[0] == pytest.approx(0.693147, abs=0.01)
    after = replayed_margin(exported(run, tmp_path / "model"), run)
    assert after > replayed_margin(load(launch.model), run) + 0.2


@pytest.mark.recipe
def test_a_dead_agent_loop_worker_stops_the_run_instead_of_hanging_it(training, eventually):
    launch = training("grpo_eda_reward_v1", SHORT_TASKS | TWO_RANKS | {"training.max_steps": 999})
    with launch.start() as command:
        try:
            eventually(lambda: list(RunDirectory(launch.directory).metrics()), seconds=600)
            family = psutil.Process(command.pid).children(recursive=True)
            next(p for p in family if p.name().startswith("ray::AgentLoop")).kill()
            message = command.communicate(timeout=300)[1]
        finally:
            command.kill()
    assert (command.returncode, "an agent loop worker died" in message) == (1, True), message


@pytest.mark.recipe
def test_dpo_eda_v1_widens_the_margin_on_its_own_pairs_then_on_history(training, tmp_path):
    launch = training("dpo_eda_v1", SHORT_TASKS)
    trained(launch, {"training.max_steps": 4})
    online = trained(launch)
    assert curve(online, "actor/dpo_margin")[-1] > 0.02
    assert not curve(online, "actor/pg_loss")
    buffers = [json.loads((c.path / "channels.json").read_text()) for c in online.checkpoints()]
    assert buffers[0]["buffer"][0]["chosen"] == buffers[1]["buffer"][0]["chosen"]

    launch.directory = tmp_path / "offline"
    offline = trained(launch, {"dpo.pairs": str(online.path)})
    assert curve(offline, "actor/trace_replay_dpo")[0] == pytest.approx(0.693147, abs=1e-4)
    assert not list(offline.samples())
    pairs = read_preferences(online.path)
    after = margin(exported(offline, tmp_path / "model"), pairs)
    assert after > margin(load(launch.model), pairs) + 0.2


@pytest.mark.recipe
def test_dr_grpo_with_group_filtering_trains_only_on_mixed_groups(training):
    settings = {"grpo.dr_grpo": True, "grpo.filter_groups": True, "training.max_steps": 3}
    launch = training("grpo_eda_reward_v1", SHORT_TASKS | settings | {"training.rollout_n": 2})
    run = trained(launch)
    assert sum(curve(run, "training/filter_groups/evicted_samples")) > 0
    assert not any(curve(run, "training/filter_groups/gave_up"))
    # Two rewards from 0 to 1 lie within 0.5 of their mean. Divided by their spread, it is 0.71.
    assert all(0.3 < value <= 0.5 for value in curve(run, "critic/advantages/max"))

    # With one token to answer in, every group fails whole, and VeRL alone would never end a step.
    hopeless = {"training.max_steps": 4, "training.max_response_tokens": 1}
    run = trained(launch, hopeless | {"grpo.max_sampling_rounds": 2})
    assert curve(run, "training/filter_groups/gave_up")[-1] == 1
