"""The README of an exported model. It names no folder or address of the machine that trained it."""

from pathlib import Path
from typing import Any

import yaml

from magnon_verl.core.runs.directory import RunDirectory
from magnon_verl.core.runs.records import HELD_OUT, validation_sampling

_TRAINING = ("prompts_per_step", "rollout_n", "learning_rate", "kl_coeff", "temperature", "seed")
_SECTIONS = {
    "grpo": ("grpo", "sft"),
    "ppo": ("critic", "sft"),
    "dpo": ("dpo",),
    "composer": ("grpo", "sft", "dpo", "composer"),
}


def model_card(run: RunDirectory, step: int, name: str) -> str:
    """Markdown, under the front matter that the hub reads."""
    info = run.info()
    recipe: dict[str, Any] = dict(info.recipe)
    algorithm = str(recipe.get("algorithm", "grpo"))
    on_hub = info.base_model.revision is not None
    base = info.base_model.name if on_hub else Path(info.base_model.name).name
    front = {
        "library_name": "transformers",
        "pipeline_tag": "text-generation",
        **({"base_model": base} if on_hub else {}),
        "tags": ["magnon-verl", "verl", algorithm],
    }
    lines = [
        "---",
        yaml.safe_dump(front, sort_keys=False) + "---",
        "",
        f"# {name}",
        "",
        f"`{base}` after {step} steps of the magnon-verl recipe `{info.recipe_name}` "
        f"({algorithm}). The base model's licence applies.",
    ]
    if rank := recipe.get("lora", {}).get("rank"):
        lines[-1] += f" LoRA adapters of rank {rank} were trained, and are merged into the weights."
    summary = run.summary()
    titles = {HELD_OUT: "Held-out pass rate"} | {n: f"Pass rate on {n}" for n in summary.sets}
    for split, title in titles.items():
        results = [
            (str(entry.step), f"{entry.pass_rate:.1%}", str(entry.tasks))
            for entry in summary.history(split)
            if entry.step <= step
        ]
        if results:
            lines += ["", f"## {title}", "", _sampling(recipe)]
            lines += _table(("step", "pass rate", "tasks"), results)
    facts = [("base revision", info.base_model.revision)] if on_hub else []
    facts += [(f"{d.split} tasks", f"{d.rows} (sha256 {d.sha256[:12]})") for d in info.data]
    facts += _settings(recipe, algorithm)
    facts += [
        (reward, ", ".join(f"{tool} {version}" for tool, version in versions.items()))
        for reward, versions in info.rewards.items()
    ]
    facts += info.packages.items()
    lines += ["", "## Training", *_table(("what", "value"), [(k, str(v)) for k, v in facts])]
    return "\n".join(lines) + "\n"


def _sampling(recipe: dict[str, Any]) -> str:
    samples, temperature = validation_sampling(recipe)
    if not temperature:
        return "One greedy answer to each task."
    return f"The mean over answers sampled at temperature {temperature:g}, {samples} to each task."


def _settings(recipe: dict[str, Any], algorithm: str) -> list[tuple[str, Any]]:
    chosen = [(f"training.{key}", recipe.get("training", {}).get(key)) for key in _TRAINING]
    chosen.append(("warm_start.steps", recipe.get("warm_start", {}).get("steps")))
    for section in _SECTIONS.get(algorithm, ()):
        chosen += [(f"{section}.{key}", value) for key, value in recipe.get(section, {}).items()]
    return [(key, value) for key, value in chosen if value is not None and key != "dpo.pairs"]


def _table(head: tuple[str, ...], rows: list[Any]) -> list[str]:
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    return ["", *(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *cells])]
