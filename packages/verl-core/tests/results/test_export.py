"""`magnon-verl export`. tests/training exports trained models, with and without LoRA."""

import json

import pytest
import torch
import yaml
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

from magnon_verl.core import InputError
from magnon_verl.core.runs.export import export_model

TOKENS = torch.tensor([[1, 2, 3]])


@pytest.fixture
def run(make_run):
    """Two checkpoints in shards. As VeRL's do, they call their float32 weights bfloat16."""
    recipe = {"algorithm": "dpo", "dpo": {"pairs": "/secret/pairs"}, "lora": {"rank": 4}}
    run = make_run(["PF"] * 2, recipe=recipe | {"reward_router": "http://secret"})
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    run.logits = {}
    for step in (1, 2):
        model = LlamaForCausalLM(LlamaConfig(vocab_size=8, num_hidden_layers=1, **sizes))
        run.saved = run.checkpoints_folder / f"global_step_{step}" / "actor" / "huggingface"
        model.save_pretrained(run.saved, max_shard_size=4000)
        config = run.saved / "config.json"
        config.write_text(config.read_text().replace("float32", "bfloat16"))
        run.add_checkpoint(step, keep=2)
        run.logits[step] = model(TOKENS).logits
    return run


@pytest.mark.parametrize(("options", "step"), [([], 2), (["--step", 1], 1)])
def test_plain_transformers_gives_the_checkpoints_very_logits(run, cli, tmp_path, options, step):
    result = cli("export", run.path, "-o", "new/model", *options)
    assert (result.returncode, result.stdout) == (0, "new/model\n")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "new" / "model")
    assert torch.equal(model(TOKENS).logits, run.logits[step])
    card = (tmp_path / "new" / "model" / "README.md").read_text()
    assert ("| 2 | 75.0% | 4 |" in card) == (step == 2)


def test_a_checkpoints_own_folder_loads_unrounded_and_is_not_private(run):
    model = AutoModelForCausalLM.from_pretrained(run.saved)
    assert torch.equal(model(TOKENS).logits, run.logits[2])
    assert len({file.stat().st_mode for file in run.saved.iterdir()}) == 1


def test_the_card_says_how_the_model_was_made_and_names_no_private_place(run, tmp_path):
    export_model(run, tmp_path / "model")
    _, front, text = (tmp_path / "model" / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(front)["base_model"] == "owner/base"
    for fact in ("after 2 steps", "rank 4", "| dpo.beta | 0.1 |", "| sim | icarus 12 |"):
        assert fact in text
    assert "secret" not in text


def test_the_weights_can_be_rounded(run, tmp_path):
    export_model(run, tmp_path / "model", dtype="bfloat16")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    assert model.dtype == torch.bfloat16
    torch.testing.assert_close(model(TOKENS).logits.float(), run.logits[2], atol=0.01, rtol=0)
    index = json.loads((tmp_path / "model" / "model.safetensors.index.json").read_text())
    assert index["metadata"]["total_size"] == 2 * model.num_parameters()


def test_nothing_is_overwritten_and_nothing_half_made_is_left(run, make_run, tmp_path):
    with pytest.raises(InputError, match="not an empty folder"):
        export_model(run, run.data_folder)
    with pytest.raises(InputError, match=r"no checkpoint of step 7\. It has: 1, 2"):
        export_model(run, tmp_path / "out" / "model", step=7)
    with pytest.raises(InputError, match="no checkpoint yet"):
        export_model(make_run([], finish=False), tmp_path / "out" / "model")
    shard = min(run.saved.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(InputError, match="is damaged"):
        export_model(run, tmp_path / "out" / "model")
    assert list((tmp_path / "out").iterdir()) == []
