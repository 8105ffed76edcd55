"""What a GPU run is given, or refused, before Ray starts."""

import asyncio
import re
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.core.trainer.launch.gpus import Gpu, compiler_problem
from magnon_verl.core.trainer.launch.packing import PACKABLE
from magnon_verl.core.trainer.launch.variables import worker_variables
from magnon_verl.core.trainer.launch.vllm_checks import check_gpu
from magnon_verl.core.trainer.rollout.agent_loop import TaskLoop
from magnon_verl.core.trainer.rollout.placement import place_workers
from magnon_verl.core.trainer.rollout.prompts import PromptEncoder
from magnon_verl.core.trainer.rollout.settings import GlueSettings
from magnon_verl.core.trainer.selftest import toy

ENGINE = "verl.actor_rollout_ref.actor.fsdp_config"
REAL_LENGTHS = {
    "training.max_prompt_tokens": 1024,
    "training.max_response_tokens": 1024,
    "training.micro_batch_tokens": 8192,
}
# Hidden size, MLP size, layers, heads and key-value heads of Qwen2.5's models.
QWEN = {
    "1.5B": (1536, 8960, 28, 12, 2),
    "3B": (2048, 11008, 36, 16, 2),
    "7B": (3584, 18944, 28, 28, 4),
    "32B": (5120, 27648, 64, 40, 8),
}


def qwen(size):
    hidden, mlp, layers, heads, kv_heads = QWEN[size]
    return AutoConfig.for_model(
        "qwen2",
        architectures=["Qwen2ForCausalLM"],
        vocab_size=152_064,
        hidden_size=hidden,
        intermediate_size=mlp,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        tie_word_embeddings=hidden < 3000,
    )


def tiny(kind, **more):
    sizes = dict.fromkeys(("vocab_size", "hidden_size", "intermediate_size"), 32)
    experts = dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), 4)
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    small = {"moe_intermediate_size": 8, "shared_expert_intermediate_size": 8}
    rest = {"num_hidden_layers": 2, "num_experts_per_tok": 2, "pad_token_id": 0}
    return AutoConfig.for_model(kind, **sizes, **experts, **heads, **small, **rest, **more)


def leak_when_packed(kind):
    """How far a sequence's logits move when another stands before it, packed as VeRL packs."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(tiny(kind), attn_implementation="sdpa").eval()
    tokens = torch.randint(1, 32, (1, 11))
    positions = torch.tensor([[*range(5), *range(6)]])
    packed = model(tokens, position_ids=positions, attention_mask=None, use_cache=False)
    return (packed.logits[0, 5:] - model(tokens[:, 5:]).logits[0]).abs().max().item()


@pytest.mark.parametrize("kind", sorted(PACKABLE))
def test_packed_sequences_do_not_read_each_other(kind):
    assert leak_when_packed(kind) < 1e-5


def test_micro_batches_are_packed_without_flash_attention(planned):
    roles = planned().config.actor_rollout_ref
    assert roles.model.override_config.attn_implementation == "sdpa"
    assert (roles.model.use_remove_padding, roles.actor.use_dynamic_bsz) == (True, True)


def test_a_model_whose_packed_sequences_would_mix_gets_one_at_a_time(planned):
    assert leak_when_packed("opt") > 1e-3
    roles = planned(model=tiny("opt", architectures=["OPTForCausalLM"])).config.actor_rollout_ref
    assert (roles.actor.use_dynamic_bsz, roles.actor.ppo_micro_batch_size_per_gpu) == (False, 1)
    for role in (roles.ref, roles.rollout):
        assert (role.log_prob_use_dynamic_bsz, role.log_prob_micro_batch_size_per_gpu) == (False, 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_log_probs_in_blocks_are_verls_own(dtype):
    from verl.utils.torch_functional import logprobs_from_logits

    from magnon_verl.core.trainer.verl.engine import _log_probs_in_blocks

    torch.manual_seed(0)
    logits, labels = torch.randn(1100, 9, dtype=dtype, requires_grad=True), torch.arange(1100) % 9
    ours, theirs = _log_probs_in_blocks(logits, labels), logprobs_from_logits(logits, labels)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), logits) for x in (ours, theirs)))


@pytest.mark.parametrize(
    ("size", "gpus", "overrides", "offloaded"),
    [
        ("1.5B", 1, {}, (False, False)),
        ("3B", 1, {}, (False, False)),
        ("7B", 2, {"training.micro_batch_tokens": 4096}, (True, False)),
        ("7B", 8, {}, (False, False)),
        ("7B", 1, {"lora.rank": 16}, (False, False)),
        ("7B", 1, {"lora.rank": 16, "cluster.gpu_memory_gib": 60}, (True, True)),
        ("32B", 16, {"cluster.tensor_parallel": 2}, (False, False)),
    ],
)
def test_a_model_gets_the_least_offloading_with_which_it_fits(
    planned, size, gpus, overrides, offloaded
):
    config = planned(REAL_LENGTHS | overrides, qwen(size), gpus).config
    engine = config.actor_rollout_ref.actor.fsdp_config
    assert (engine.optimizer_offload, engine.param_offload) == offloaded


def test_the_critic_is_offloaded_with_the_policy(planned):
    config = planned(REAL_LENGTHS | {"algorithm": "ppo"}, qwen("3B")).config
    assert config.actor_rollout_ref.actor.fsdp_config.optimizer_offload
    assert config.critic.fsdp.optimizer_offload


def test_a_model_that_cannot_fit_is_refused_with_remedies_that_are_accepted(planned):
    with pytest.raises(InputError, match=r"7\.6 billion .* 80 GiB GPUs: an update needs") as error:
        planned(REAL_LENGTHS, qwen("7B"))
    advice = str(error.value).partition("It would fit with")[2].partition("This is")[0]
    planned(REAL_LENGTHS, gpus=int(re.search(r"(\d+) training GPUs", advice)[1]))
    settings = re.findall(r"([\w.]+)=(\w+)", advice)
    assert [key for key, _ in settings] == ["lora.rank", f"{ENGINE}.offload_policy"]
    for key, value in settings:
        planned(REAL_LENGTHS | {key: True if value == "true" else int(value)})


def test_the_measured_gpu_is_planned_for_and_a_given_setting_is_never_changed(planned):
    card = Gpu(name="A100", memory_gib=48, capability=(8, 0))
    with pytest.raises(InputError, match="memory of 48 GiB GPUs"):
        planned(REAL_LENGTHS, qwen("3B"), gpu=card)
    fixed = {f"{ENGINE}.optimizer_offload": False, f"{ENGINE}.param_offload": False}
    with pytest.raises(InputError, match="param_offload left unset"):
        planned(REAL_LENGTHS | fixed | {"training.micro_batch_tokens": 2048}, qwen("7B"), 2)


def test_what_vllm_would_refuse_is_refused_first(planned, refused_by_vllm):
    overrides, message = refused_by_vllm
    with pytest.raises(InputError, match=message):
        planned(overrides, gpus=4)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("dtype", "bf16", "dtype to be one of bfloat16"),
        ("max_num_seqs", 0, "max_num_seqs to be 1 or more"),
        ("max_model_len", 257, "max_model_len to be 256 at most"),
        ("max_model_len", 19, "below the 20 tokens .* would count as finished"),
    ],
)
def test_an_engine_setting_that_cannot_work_is_refused(planned, key, value, message):
    with pytest.raises(InputError, match=message):
        planned({f"verl.actor_rollout_ref.rollout.{key}": value})


def test_frozen_weights_need_no_host_memory_for_an_optimizer(planned):
    with pytest.raises(InputError, match="in 124 GiB of host memory"):
        planned(REAL_LENGTHS | {"lora.rank": 16}, qwen("32B"), 2)


def test_an_adapter_on_an_untied_output_layer_is_refused_under_fsdp(planned):
    with pytest.raises(InputError, match="lm_head cannot take an adapter"):
        planned({"lora.rank": 2, "lora.modules": ["q_proj", "lm_head"]})


def test_a_gpu_without_bfloat16_is_refused_with_settings_that_are_accepted(planned):
    card = Gpu(name="Tesla T4", memory_gib=15, capability=(7, 5))
    with pytest.raises(InputError, match="Tesla T4 has no bfloat16") as error:
        check_gpu(planned().config.actor_rollout_ref.rollout, card)
    roles = planned(dict(re.findall(r"(\S+)=(\S+)", str(error.value)))).config.actor_rollout_ref
    check_gpu(roles.rollout, card)
    assert roles.actor.fsdp_config.mixed_precision.param_dtype == "fp16"


def test_a_rollout_pool_corrects_for_stale_samples(planned):
    pooled = planned({"cluster.rollout_gpus_per_node": 1}).config
    assert pooled.algorithm.rollout_correction.rollout_is == "token"


def test_a_template_that_opens_reasoning_does_not_invert_the_format_reward(planned):
    template = "{% for m in messages %}{{ m.content }}{% endfor %}"
    closed, unclosed = "so </think> <answer>1</answer>", "so <answer>1</answer>"
    row = TaskRow(id="t", reward="format", prompt="p", task={})
    for ending, right, wrong in (("<think>\n", closed, unclosed), ("", unclosed, closed)):
        config = planned({"chat_template": template + ending}).config
        with Scorer(workers=1, settings=GlueSettings.of(config).reward_settings) as scorer:
            verdicts = [scorer.score(row.answered(text)).status for text in (right, wrong)]
        assert verdicts == ["pass", "fail"]


def test_sampling_stops_at_the_templates_end_of_turn_and_sends_no_empty_stop(tmp_path):
    toy.write_model(tmp_path, tensor_parallel=1)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    end_of_turn = tokenizer.eos_token_id
    tokenizer.add_special_tokens({"eos_token": "<end_of_text>"})
    sent = {}

    async def generate(sampling_params, **_):
        sent.update(sampling_params)
        steps = {"min_global_steps": 0, "max_global_steps": 0}
        return SimpleNamespace(token_ids=[4, end_of_turn], log_probs=[0, 0], extra_fields=steps)

    loop = object.__new__(TaskLoop)
    loop.tokenizer, loop.encoder = tokenizer, PromptEncoder(tokenizer)
    loop.server_manager = SimpleNamespace(generate=generate)
    loop.rollout_config = SimpleNamespace(name="vllm")
    vars(loop).update(_sampling={}, _calls=0, _request_id="", _generating_s=0, _weight_versions={})
    completion = asyncio.run(loop.generate([2], max_tokens=2, stops=("", ";")))
    assert (sent["stop_token_ids"], sent["stop"]) == ([end_of_turn], [";"])
    assert completion.finish_reason == "stop"
    row = TaskRow(id="t", reward="format", prompt="red", task={})
    assert loop.encoder.example(row, "red").response_ids == [4, end_of_turn]


def test_vllms_sockets_stay_out_of_a_long_tmpdir(planned, monkeypatch):
    monkeypatch.setenv("TMPDIR", "/scratch" * 10)
    session = planned()
    folder = worker_variables(session._spec, session._hardware)["VLLM_RPC_BASE_PATH"]
    assert len(f"{folder}/{'u' * 36}") <= 107


def test_the_key_of_wandb_login_puts_a_run_online(planned, monkeypatch, tmp_path):
    from wandb import Settings
    from wandb.sdk.lib.wbauth import write_netrc_auth

    for name in ("WANDB_API_KEY", "WANDB_MODE", "WANDB_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    session = planned()
    spec = session._spec.model_copy(update={"wandb": True})
    assert worker_variables(spec, session._hardware)["WANDB_MODE"] == "offline"
    write_netrc_auth(host=Settings().base_url, api_key="0" * 40)
    assert worker_variables(spec, session._hardware)["WANDB_MODE"] == "online"


def test_triton_needs_a_compiler_and_pythons_headers(monkeypatch, tmp_path):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sysconfig.get_paths", lambda _: {"include": str(tmp_path)})
    assert "needs a C compiler" in compiler_problem()
    (tmp_path / "gcc").touch(0o755)
    assert "Python.h" in compiler_problem()
    (tmp_path / "Python.h").touch()
    assert compiler_problem() is None


def test_agent_loop_workers_grow_with_the_step_and_share_each_nodes_cores():
    assert [place.node for place in place_workers(["a", "b"], 1000, None)] == ["a", "b"]
    places = place_workers(["a", "b"], 4096 * 8000, None)
    assert len(places) == 16
    assert sum(place.share_of(30) for place in places if place.node == "a") == 30
    assert [place.share_of(4) for place in place_workers(["a", "b"], 1000, 3)] == [2, 4, 2]
