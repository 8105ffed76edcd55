"""Every private member of VeRL that we touch. A new VeRL that changes one fails here, by name."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
from ray.actor import ActorClass

from magnon_verl.core import trainer
from magnon_verl.core.trainer.verl import sample_queue

TRAINER = "verl.trainer.ppo.v1.trainer_base:PPOTrainer"
BUFFER = "verl.trainer.ppo.v1.replay_buffer:ReplayBuffer"
ENGINES = "verl.workers.engine.fsdp.transformer_impl"
ENGINE = f"{ENGINES}:FSDPEngine"
WORKER = "verl.experimental.agent_loop.agent_loop:AgentLoopWorker"
REPLICA = "verl.workers.rollout.replica:RolloutReplica"

# Each with its parameters after `self`. VeRL must also still call it.
METHODS = {
    f"{TRAINER}._add_prompts_to_generate": "num_prompts",
    f"{TRAINER}._compute_metrics": "batch metrics timing_raw global_steps epoch",
    f"{TRAINER}._init_dataloader": "",
    f"{TRAINER}._init_resource_pool_mgr": "",
    f"{TRAINER}._save_checkpoint": "",
    f"{TRAINER}._setup": "",
    f"{TRAINER}._update_actor": "batch metrics",
    f"{TRAINER}._validate": "",
    f"{BUFFER}._wait_for_next_poll": "partition_id last_debug_time",
    f"{ENGINE}._build_fsdp_module": "module",
    f"{ENGINE}._build_lora_module": "module",
    f"{ENGINE}._build_module": "",
    f"{WORKER}._run_agent_loop": "sampling_params trajectory agent_name trace kwargs",
}
ATTRIBUTES = [
    f"{ENGINE}._autocast_dtype",
    f"{ENGINE}._is_lora",
    f"{REPLICA}._server_address",
    f"{REPLICA}._server_handle",
    f"{BUFFER}.filter_groups_metric",
    f"{BUFFER}.poll_interval",
    f"{TRAINER}.role_worker_mapping",
    f"{TRAINER}.total_training_steps",
    f"{TRAINER}.train_dataloader_it",
    f"{TRAINER}.use_reference_policy",
    f"{TRAINER}.val_dataloader",
]
GLOBALS = [
    f"{ENGINES}:CPUOffloadPolicy",
    f"{ENGINES}:logprobs_from_logits",
    "verl.workers.rollout.base:_ROLLOUT_REGISTRY",
]
PRIVATE_NAME = re.compile(r"(?:def |\.|import )(_[A-Za-z]\w*)")


@pytest.mark.parametrize("member", METHODS)
def test_a_method_has_its_parameters_and_is_called(member):
    owner, _, name = member.rpartition(".")
    _, *parameters = inspect.signature(resolve_name(member)).parameters
    # Ray adds one to the methods of a class that an actor inherits from.
    assert [name for name in parameters if name != "_ray_trace_ctx"] == METHODS[member].split()
    assert f"self.{name}" in inspect.getsource(resolve_name(owner))


@pytest.mark.parametrize("member", ATTRIBUTES)
def test_an_attribute_is_set_under_its_name(member):
    owner, _, name = member.rpartition(".")
    assert re.search(rf"self\.{name}(: [^=]+)? = ", inspect.getsource(resolve_name(owner)))


@pytest.mark.parametrize("member", GLOBALS)
def test_a_global_is_looked_up_in_its_module(member):
    module, _, name = member.partition(":")
    resolve_name(member)
    assert re.search(rf"\b{name}[(\[]", inspect.getsource(resolve_name(module)))


def test_the_weight_socket_is_named_by_rays_job():
    """`EmbeddedRay` relies on it. The module imports vLLM, so it is only read."""
    folder = Path(inspect.getfile(resolve_name("verl"))).parent
    source = (folder / "workers/rollout/vllm_rollout/utils.py").read_text()
    assert "rl-colocate-zmq-{job_id}-" in source


def test_the_queues_actors_keep_their_cpu_reservation_where_we_clear_it():
    assert "self._default_options" in inspect.getsource(ActorClass.options)
    for actor in (sample_queue.TransferQueueController, sample_queue.SimpleStorageUnit):
        assert "num_cpus" in actor._default_options


def test_private_members_are_touched_only_in_one_folder_and_all_are_listed_here():
    listed = {re.split("[.:]", member)[-1] for member in (*METHODS, *ATTRIBUTES, *GLOBALS)}
    owners = (TRAINER, BUFFER, ENGINE, WORKER, REPLICA)
    sources = [inspect.getsource(inspect.getmodule(resolve_name(owner))) for owner in owners]
    theirs = {name for text in sources for name in re.findall(r"(?:def |self\.)(_[a-z]\w*)", text)}
    theirs |= {name for name in listed if name.startswith("_")}
    root = Path(trainer.__file__).parent
    touched = {
        (file.relative_to(root).parts[0], name)
        for file in root.rglob("*.py")
        if re.search(r"^(from|import) (verl|transfer_queue)\b", file.read_text(), re.MULTILINE)
        for name in set(PRIVATE_NAME.findall(file.read_text())) & theirs
    }
    assert touched == {("verl", name) for name in listed if name.startswith("_")}
