"""Batched generation with transformers, sharing what the requests have in common."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import torch
from transformers import DynamicCache

from magnon_verl.core.trainer.cpu.prefix_tree import PrefixTree, packs

# Each new token attends over its whole tree, so a tree must not grow without bound.
_MAX_NEW_NODES = 4096


@dataclass(frozen=True)
class Request:
    """One continuation to sample. A temperature of 0 takes the likeliest token."""

    prompt_ids: list[int]
    max_tokens: int
    temperature: float = 1.0
    top_k: int = -1
    top_p: float = 1.0
    stops: tuple[str, ...] = ()
    seed: int | None = None
    stop_tokens: tuple[int, ...] = ()


@dataclass
class Sampled:
    """Tokens, with their log-probs at the request's temperature, as training computes them."""

    token_ids: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)


def end_tokens(tokenizer: Any, generation_config: Any) -> set[int]:
    """The tokens that end any answer of a model."""
    listed = getattr(generation_config, "eos_token_id", None)
    return {tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])} - {None}


@torch.no_grad()
def sample(
    model: Any, tokenizer: Any, requests: Sequence[Request], end_tokens: Collection[int]
) -> list[Sampled]:
    """A continuation for each request."""
    results: dict[int, Sampled] = {}
    for pack in packs([request.prompt_ids for request in requests], model):
        width = max(8, _MAX_NEW_NODES // max(requests[index].max_tokens for index in pack))
        for start in range(0, len(pack), width):
            chosen = pack[start : start + width]
            grown = _grow(model, tokenizer, [requests[index] for index in chosen], end_tokens)
            results |= zip(chosen, grown, strict=True)
    return [results[index] for index in range(len(requests))]


def _grow(
    model: Any, tokenizer: Any, requests: Sequence[Request], end_tokens: Collection[int]
) -> list[Sampled]:
    tree, cache, computed = PrefixTree(), DynamicCache(config=model.config), 0
    results = [Sampled() for _ in requests]
    rngs = [Random(request.seed) for request in requests]
    tips = {index: tree.add(request.prompt_ids)[-1] for index, request in enumerate(requests)}
    while tips:
        wanted = sorted(set(tips.values()))
        output = model(
            **tree.inputs(computed),
            past_key_values=cache,
            use_cache=True,
            logits_to_keep=torch.tensor(wanted) - computed,
        )
        logits, computed = dict(zip(wanted, output.logits[0].float(), strict=True)), len(tree)
        tree.seal()
        for index, tip in list(tips.items()):
            request, result = requests[index], results[index]
            token, log_prob = _draw(logits[tip], request, rngs[index])
            result.token_ids.append(token)
            result.log_probs.append(log_prob)
            if token in end_tokens or _is_complete(result.token_ids, request, tokenizer):
                del tips[index]
            else:
                tips[index] = tree.add([token], tip)[0]
    return results


def _draw(logits: torch.Tensor, request: Request, rng: Random) -> tuple[int, float]:
    log_probs = torch.log_softmax(logits / (request.temperature or 1), dim=-1)
    if not request.temperature:
        token = int(log_probs.argmax())
        return token, float(log_probs[token])
    weights = log_probs.exp()
    if request.top_k > 0 or request.top_p < 1:
        ranked = weights.sort(descending=True).values
        kept = int(((ranked.cumsum(0) - ranked) < request.top_p).sum())
        weights[weights < ranked[min(kept, request.top_k if request.top_k > 0 else kept) - 1]] = 0
    totals = weights.cumsum(0, dtype=torch.float64)
    token = int(torch.searchsorted(totals, totals[-1] * rng.random(), right=True))
    return token, float(log_probs[token])


def _is_complete(tokens: list[int], request: Request, tokenizer: Any) -> bool:
    if len(tokens) >= request.max_tokens or tokens[-1] in request.stop_tokens:
        return True
    if not request.stops:
        return False
    # A token holds a byte at least, so a stop string cannot reach further back than this.
    reach = max(len(stop.encode()) for stop in request.stops) + 1
    tail = tokenizer.decode(tokens[-reach:], skip_special_tokens=True)
    return any(stop in tail for stop in request.stops)
