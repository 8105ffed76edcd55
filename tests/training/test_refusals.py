"""Mistakes that would show only after hours of training, or never. None of this starts Ray."""

import json
import shutil

import pytest
from transformers import LlamaConfig, LlamaForCausalLM

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.runs import RunWriter
from magnon_verl.core.services.jobs.folder import JobFolder
from magnon_verl.core.services.jobs.store import JobStore
from magnon_verl.core.trainer.launch.preparation import prepare
from magnon_verl.core.trainer.launch.run_spec import Hardware, RunSpec

TEMPLATE = "{% for m in messages %}{{ m.content }}{% endfor %}"
LONG = "word " * 100


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    folder = tmp_path_factory.mktemp("model")
    words = Tokenizer(models.WordLevel({"<end>": 0, "word": 1}, unk_token="word"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>")
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=4, num_hidden_layers=1, tie_word_embeddings=True, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture
def order(model, tmp_path, monkeypatch):
    """Everything that the command does before it hands over to the trainer."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model, "model")
    rows = [{"id": n, "reward": "format", "prompt": f"task {n}", "solution": LONG} for n in "abcde"]
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name, rejected in {"long": LONG, "short": "no"}.items():
        pair = {"prompt": "say", "chosen": "yes", "rejected": rejected}
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(pair))
    (tmp_path / "mine.yaml").write_text(
        "base_model: ./model\ndataset: tasks.jsonl\n"
        "training: {prompts_per_step: 2, max_prompt_tokens: 16, max_response_tokens: 16}\n"
    )

    def make(overrides=None):
        recipe = load_recipe("mine.yaml", overrides)
        run = prepare(recipe, RunWriter("run"), dry_run=True)
        return RunSpec(recipe=recipe, run=run, dry_run=True)

    return make


def session(order, gpus=1):
    from magnon_verl.core.trainer.launch.session import Session

    return Session(order, Hardware(device="gpu", gpus_per_node=gpus))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"chat_template": "chat.jinja"}, "leaves the user's message out"),
        ({"chat_template": "{% for %}"}, "chat_template: Expected"),
        (
            {
                "chat_template": TEMPLATE
                + "{{ raise_exception('no') if 'c' in messages[0].content }}"
            },
            "refuses the task c: no",
        ),
        ({"lora.rank": 2, "lora.modules": "q_proj,v_prj"}, "Did you mean v_proj"),
        ({"lora.rank": 2, "lora.modules": "lm_head"}, "lm_head cannot take an adapter"),
        ({"algorithm": "dpo", "dpo.pairs": "long.jsonl"}, "no pair fits in the 32 tokens"),
        ({"algorithm": "sft"}, "no solution fits in the 32 tokens"),
    ],
)
def test_a_mistake_that_needs_the_model_is_named(order, mistake, message):
    with pytest.raises(InputError, match=message):
        session(order(mistake))


@pytest.mark.parametrize(
    "sound",
    [
        {"algorithm": "ppo", "lora.rank": 2, "lora.modules": ["q_proj", "mlp.up_proj"]},
        {"algorithm": "dpo", "dpo.pairs": "short.jsonl"},
        {"algorithm": "sft", "training.max_response_tokens": 128},
    ],
)
def test_its_sound_neighbour_is_accepted(order, sound):
    assert session(order(sound)).config.trainer.n_gpus_per_node == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}, "cannot save a checkpoint"),
        ({"model_type": "olmo", "architectures": ["OlmoForCausalLM"]}, "PPO's critic"),
    ],
)
def test_an_architecture_that_would_fail_later_is_refused(order, tmp_path, changes, message):
    config = tmp_path / "model" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    with pytest.raises(InputError, match=message):
        session(order({"algorithm": "ppo"}))


def test_weights_that_are_not_all_there_are_refused(order, tmp_path):
    weights = tmp_path / "model" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        order()
    weights.rename(weights.with_name("two.safetensors"))
    index = {"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}
    weights.with_name("model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(InputError, match=r"cannot read .*one\.safetensors"):
        order()


@pytest.fixture
def checkpointed(order):
    """A PPO run with a checkpoint from two GPUs."""
    run = RunWriter("run")
    run.start(order({"algorithm": "ppo"}).run.model_copy(update={"device": "gpu"}), 9)
    actor = run.checkpoints_folder / "global_step_1" / "actor"
    actor.mkdir(parents=True)
    for rank in range(2):
        (actor / f"model_world_size_2_rank_{rank}.pt").touch()
    run.add_checkpoint(1, keep=1)
    return lambda overrides: order({"algorithm": "ppo"} | overrides)


@pytest.mark.parametrize(
    "key",
    [
        "critic.learning_rate",
        "verl.actor_rollout_ref.actor.optim.lr",
        "verl.critic.optim.weight_decay",
    ],
)
def test_a_change_that_the_checkpoint_would_undo_is_refused(checkpointed, key):
    with pytest.raises(InputError, match=r"Cannot resume .* changed"):
        checkpointed({key: 0.5})


def test_a_checkpoint_resumes_only_on_as_many_gpus(checkpointed, monkeypatch):
    monkeypatch.setattr("magnon_verl.core.trainer.launch.session.require_extra", lambda *_: None)
    resumed = checkpointed({"verl.critic.optim.clip_grad": 2}).model_copy(update={"dry_run": False})
    assert session(resumed, gpus=2).config.trainer.resume_mode == "resume_path"
    with pytest.raises(InputError, match="for 2 training GPUs, and now there are 4"):
        session(resumed, gpus=4)


def test_a_resumed_run_keeps_its_tasks_when_their_generator_changes(order, monkeypatch):
    generated = {"dataset": {"generator": "envs.math", "train_size": 4, "test_size": 2}}
    generated["training.max_prompt_tokens"] = 999
    run, first = RunWriter("run"), order(generated).run
    run.start(first, 9)
    (run.checkpoints_folder / "global_step_1" / "actor").mkdir(parents=True)
    run.add_checkpoint(1, keep=1)
    monkeypatch.setattr("magnon_verl.core.data.generate._row", None)
    assert order(generated).run.data == first.data


def test_a_run_does_not_resume_on_a_task_file_that_has_changed(checkpointed, tmp_path):
    tasks = tmp_path / "tasks.jsonl"
    tasks.write_text(tasks.read_text().replace("task ", "job "))
    with pytest.raises(InputError, match="the train data changed"):
        checkpointed({})


@pytest.mark.parametrize("name", ["grpo_eda_drc_v1", "grpo_eda_reward_v1"])
def test_a_run_resumes_though_its_shipped_recipe_has_gained_settings(order, name):
    small = {"base_model": "./model", "dataset.train_size": 2, "dataset.test_size": 1}
    small["training.prompts_per_step"] = 2
    shipped, run = load_recipe(name, small), RunWriter("run")
    gained = ("only_if", "unproved_score")
    config = {k: v for k, v in shipped.reward_config.items() if not k.endswith(gained)}
    config["format.reasoning"] = "required"
    released = shipped.model_copy(update={"reward_config": config})
    run.start(prepare(released, run, dry_run=True), 9)
    (run.checkpoints_folder / "global_step_1" / "actor").mkdir(parents=True)
    run.add_checkpoint(1, keep=1)

    upgraded = load_recipe(name, small | {"reward_config.format.reasoning": "required"})
    with pytest.raises(InputError, match=r"also sets .*unproved_score.*--accept-new-versions"):
        prepare(upgraded, run, dry_run=True)
    assert prepare(upgraded, run, dry_run=True, accept_new_versions=True).resumed_from.step == 1
    with pytest.raises(InputError, match=r"setting of a reward changed from .*format\.reasoning"):
        prepare(shipped, run, dry_run=True, accept_new_versions=True)


def test_a_task_that_does_not_fit_the_recipes_weights_is_told_where_they_come_from(order):
    with pytest.raises(InputError, match=r"does not fit envs\.math.*recipe's reward_config"):
        order({"reward_config.envs.math.weight": 1})


def test_a_job_resumes_after_an_upgrade_only_when_told_to(
    order, service, cli, tmp_path, monkeypatch
):
    (tmp_path / "mine.yaml").write_text(
        f"base_model: {tmp_path / 'model'}\ndataset: {tmp_path / 'tasks.jsonl'}\n"
        "training: {prompts_per_step: 2, max_steps: 1}\n"
    )
    store = JobStore(tmp_path / "state")
    job = store.add(None, '{"recipe": "mine"}', load_recipe("mine.yaml").model_dump_json())
    store.cancel(job.id)
    run = RunWriter(JobFolder.of(job, store.folder).run.path)
    store.close()
    # Its one step is done, so resuming checks everything and has nothing left to train.
    info = prepare(load_recipe("mine.yaml"), run, dry_run=True)
    older = {"format": dict.fromkeys(info.rewards["format"], "older")}
    run.start(info.model_copy(update={"rewards": older}), 1)
    (run.checkpoints_folder / "global_step_1" / "actor").mkdir(parents=True)
    run.add_checkpoint(1, keep=1)

    options = ("--state-dir", store.folder, "--recipe", f"mine={tmp_path / 'mine.yaml'}")
    monkeypatch.setenv("MAGNON_VERL_JOB_SERVICE", service("veringen-verl-service", *options).url)
    refused = cli("jobs", "resume", job.id, "--wait").lines[0]
    assert refused["status"] == "failed"
    assert "--accept-new-versions" in refused["error"]
    resumed = cli("jobs", "resume", job.id, "--wait", "--accept-new-versions").lines[0]
    assert resumed["status"] == "succeeded", resumed["error"]
    assert run.info().rewards == info.rewards
