"""VeRL's vLLM server and vLLM's own validation, on our settings. Only the engine is a fake."""

import asyncio
from types import SimpleNamespace

import pytest

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import TaskRow

pytestmark = [pytest.mark.vllm, pytest.mark.usefixtures("closed_network")]

ROLLOUT = "verl.actor_rollout_ref.rollout"
RED, ANSWER, END = 4, 1, 0


class FakeEngine:
    """Recites some tokens, and ends where vLLM's own scheduler says."""

    def __init__(self, tokens):
        self.tokens, self.requests = tokens, []

    async def generate(self, prompt, sampling_params, request_id, **_):
        from vllm.logprobs import Logprob
        from vllm.outputs import CompletionOutput, RequestOutput
        from vllm.v1.core.sched.utils import check_stop
        from vllm.v1.request import Request

        self.requests.append(sampling_params)
        prompt_ids = prompt["prompt_token_ids"]
        request = Request(request_id, prompt_ids, sampling_params, None)
        for token in self.tokens:
            request.append_output_token_ids(token)
            if check_stop(request, max_model_len=256):
                break
        tokens = list(request.output_token_ids)
        log_probs = [{token: Logprob(-0.5)} for token in tokens]
        reason = str(request.get_finished_reason())
        output = CompletionOutput(0, "", tokens, None, log_probs, finish_reason=reason)
        yield RequestOutput(request_id, None, prompt_ids, None, [output], finished=True)


@pytest.fixture
def serve(monkeypatch):
    """Takes VeRL's server as far as vLLM's whole engine configuration."""
    import vllm.platforms
    from vllm.platforms.cpu import CpuPlatform

    monkeypatch.setattr(vllm.platforms, "current_platform", CpuPlatform())
    from verl.workers.rollout.replica import RolloutMode
    from verl.workers.rollout.vllm_rollout.vllm_async_server import vLLMHttpServer
    from vllm.engine.arg_utils import AsyncEngineArgs

    monkeypatch.setattr("ray.get_runtime_context", lambda: SimpleNamespace(get_job_id=lambda: "1"))
    monkeypatch.setattr("ray.util.get_node_ip_address", lambda: "127.0.0.1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    class Server(vLLMHttpServer):
        async def run_server(self, args):
            args.enable_sleep_mode = False  # it needs CUDA's allocator
            self.vllm_config = AsyncEngineArgs.from_cli_args(args).create_engine_config()

    def start(config):
        rollout, model = config.actor_rollout_ref.rollout, config.actor_rollout_ref.model
        size = rollout.tensor_model_parallel_size
        server = Server(rollout, model, RolloutMode.HYBRID, [], 0, 0, size, 1, "")
        asyncio.run(server.launch_server())
        return server

    return start


def sample(config, server, tokens, row=None, validate=False):
    """One sample through VeRL's agent loop worker, our loop and the server, without Ray."""
    from verl.experimental.agent_loop.agent_loop import AgentLoopWorker
    from verl.workers.rollout.llm_server import LLMServerClient

    from magnon_verl.core.machinery.readers.verl_rows import to_verl
    from magnon_verl.core.trainer.rollout.context import RolloutContext

    class Client(LLMServerClient):
        async def _acquire_server(self, *_, **__):
            return "0", SimpleNamespace(generate=SimpleNamespace(remote=server.generate))

        def _release_server(self, *_, **__):
            pass

    class Worker(AgentLoopWorker):
        async def _agent_loop_postprocess(self, output, *_, **__):
            return output

    server.engine = FakeEngine(tokens)
    server.global_steps = 0
    rollout = config.actor_rollout_ref.rollout
    chosen = rollout.val_kwargs if validate else rollout
    sampling = {name: chosen[name] for name in ("temperature", "top_p", "top_k")}
    fields = to_verl(row or TaskRow(id="t", reward="format", prompt="red", task={}), 0)
    fields |= {"raw_prompt": fields.pop("prompt"), "index": 0, "uid": "group", "session_id": 0}
    place = {"step": 1, "sample_index": 0, "rollout_n": 0, "validate": validate}
    loop = Worker(config, Client(config, None))._run_agent_loop(
        sampling, place, agent_name=rollout.agent.default_agent_loop, global_steps=1, **fields
    )
    try:
        return asyncio.run(loop)
    finally:
        RolloutContext.of(config).close()


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"cluster.tensor_parallel": 2},
        {"cluster.rollout_gpus_per_node": 2},
        {"lora.rank": 8},
        {f"{ROLLOUT}.engine_kwargs.vllm.max_logprobs": 5},
    ],
    ids=str,
)
def test_vllm_accepts_our_engine_arguments(planned, serve, overrides):
    found = serve(planned(overrides, gpus=2).config).vllm_config
    assert found.model_config.max_model_len == 20
    assert found.model_config.logprobs_mode == "processed_logprobs"
    assert found.parallel_config.tensor_parallel_size == overrides.get("cluster.tensor_parallel", 1)
    assert found.lora_config is None  # adapters are merged before they are sent


def test_an_answer_comes_back_through_verls_server_and_ends_with_the_turn(planned, serve):
    config = planned().config
    server = serve(config)
    row = TaskRow(id="t", reward="format", prompt="red", task={}, stop=["", ";"])
    # The engine is told of no EOS token, so only our stop token can end this answer.
    output = sample(config, server, [RED, ANSWER, END, RED], row)
    assert (output.response_ids, output.status) == ([RED, ANSWER, END], "pass")
    assert output.response_logprobs == [-0.5] * 3
    (request,) = server.engine.requests
    assert (request.temperature, request.max_tokens, request.stop) == (0.8, 4, [";"])

    cut_short = sample(config, server, [ANSWER] + [RED] * 9, validate=True)
    assert (len(cut_short.response_ids), cut_short.status) == (4, "fail")
    assert server.engine.requests[0].temperature == 0


def test_vllm_refuses_all_that_we_refuse_in_its_name(planned, serve, refused_by_vllm, monkeypatch):
    launch = "magnon_verl.core.trainer.launch"
    monkeypatch.setattr(f"{launch}.verl_config.check_rollout", lambda *_: None)
    monkeypatch.setattr(f"{launch}.session.model_settings", lambda *_: {})
    overrides, _ = refused_by_vllm
    (key,) = overrides
    config = planned(overrides, gpus=4).config
    cause = key.rpartition(".")[2].replace("tensor_parallel", "tensor parallel")
    with pytest.raises(ValueError, match=cause.replace("max_model_len", "maximum context length")):
        sample(config, serve(config), [END], validate="val_kwargs" in key)


def test_a_misspelt_engine_argument_is_named_before_ray_starts(planned):
    with pytest.raises(InputError, match=r"no argument max_logprob\. Did you mean max_logprobs"):
        planned({f"{ROLLOUT}.engine_kwargs.vllm.max_logprob": 5})


def test_the_gpu_extra_has_what_a_rollout_pool_imports():
    from verl.checkpoint_engine.nccl_checkpoint_engine import NCCLCheckpointEngine

    assert NCCLCheckpointEngine.send_weights
