"""`compute_score`, loaded and called by VeRL's own reward manager."""

import asyncio

import pytest
from verdict_checks import assert_same_outcome

from magnon_verl.core.bridges.scorers import close_shared_scorers

pytestmark = pytest.mark.peer


class CodePoints:
    """Stands in for a tokenizer."""

    def decode(self, ids, skip_special_tokens):
        return "".join(map(chr, ids.tolist()))


def rollout(row, response):
    import numpy
    import torch
    from verl import DataProto

    # Padded, as VeRL's batches are.
    tokens = torch.tensor([[*map(ord, response), 0]])
    mask = torch.tensor([[1] * len(response) + [0]])
    columns = {
        key: numpy.array([row[key]]) for key in ("data_source", "reward_model", "extra_info")
    }
    return DataProto.from_dict({"responses": tokens, "attention_mask": mask}, columns)


@pytest.mark.parametrize("through_router", [False, True])
def test_verls_manager_gets_the_verdicts_of_score(
    cli, task_file, cases, expected, tmp_path, request, through_router
):
    from omegaconf import OmegaConf
    from pyarrow import parquet
    from verl.trainer.ppo.reward import load_reward_manager

    router = request.getfixturevalue("router") if through_router else None
    cli("data", "export", task_file, "-o", tmp_path / "tasks.parquet")
    rows = parquet.read_table(tmp_path / "tasks.parquet").to_pylist()
    function = {"path": "pkg://magnon_verl.core.bridges.verl", "name": "compute_score"}
    function["reward_kwargs"] = {"workers": 2, "settings": {"format": {}}}
    manager = {"source": "register", "name": "naive"}
    config = {"reward": {"custom_reward_function": function, "reward_manager": manager}}

    async def score_all():
        scorer = load_reward_manager(OmegaConf.create(config), CodePoints())
        batch = [rollout(row, case["response"]) for row, case in zip(rows, cases, strict=True)]
        return await asyncio.gather(*map(scorer.run_single, batch))

    try:
        results = asyncio.run(score_all())
    finally:
        close_shared_scorers()
    for case, result in zip(cases, results, strict=True):
        verdict, extra = expected[case["id"]], result["reward_extra_info"]
        assert_same_outcome(extra, verdict)
        assert result["reward_score"] == (verdict.score or 0)
    if router:
        assert 'status="pass"' in router.http.get("/metrics").text
