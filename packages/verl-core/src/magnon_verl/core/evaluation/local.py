"""A transformers model in this process. Turns that are wanted at the same time form a batch."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from random import Random
from typing import Any

from magnon_verl.core.episodes.tokens import Sampled, Template, TokenChat
from magnon_verl.core.evaluation.policy import Sampling
from magnon_verl.core.machinery.extras import require_extra
from magnon_verl.core.protocol.errors import InfrastructureError, InputError
from magnon_verl.core.protocol.rows import Message

_GATHER_S = 0.02
_UNKNOWN_CONTEXT = 32768


@dataclass(frozen=True)
class _Request:
    prompt: list[int]
    max_tokens: int
    stops: tuple[str, ...]
    seed: int
    result: asyncio.Future[Sampled]


class LocalPolicy:
    """Samples from a folder or a hub model, on a GPU if there is one, with training's tokens."""

    def __init__(self, model: str, sampling: Sampling) -> None:
        require_extra("train", "Evaluating a local model")
        self._name, self._sampling = model, sampling
        self._thread = ThreadPoolExecutor(1)
        self._queue: asyncio.Queue[_Request] = asyncio.Queue()
        self._serving: asyncio.Task[None] | None = None
        self._closed = False

    async def identify(self) -> str:
        self._load()
        self._serving = asyncio.create_task(self._serve())
        if not (folder := Path(self._name)).is_dir():
            return self._name
        files = sorted((f.name, f.stat().st_mtime_ns) for f in folder.iterdir() if f.is_file())
        return f"{folder.resolve()} ({sha256(repr(files).encode()).hexdigest()[:8]})"

    def open(self, messages: Sequence[Message], seed: int) -> TokenChat:
        sampler = partial(self._sample, Random(seed))
        chat = TokenChat.open(self._template, sampler, messages, self._context)
        return replace(chat, max_tokens=self._context - len(self._template.encode(chat.pending)))

    async def close(self) -> None:
        self._closed = True
        if self._serving:
            self._serving.cancel()
        self._thread.shutdown()

    def _load(self) -> None:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        gpu = torch.cuda.is_available()
        try:
            tokenizer = AutoTokenizer.from_pretrained(self._name)
            # Streams are decoded in the model's thread, and a tokenizer serves one at a time.
            self._decoder = Template(AutoTokenizer.from_pretrained(self._name))
            model = AutoModelForCausalLM.from_pretrained(
                self._name, dtype="auto" if gpu else torch.float32
            )
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load the model {self._name}: {error}") from None
        self._model = model.to("cuda" if gpu else "cpu").eval()
        self._template = Template(tokenizer)
        self._context: int = getattr(model.config, "max_position_embeddings", _UNKNOWN_CONTEXT)
        ends = model.generation_config.eos_token_id
        ends = ends if isinstance(ends, list) else [ends]
        self._ends = {*ends, tokenizer.eos_token_id, *self._template.closing()[-1:]}

    async def _sample(
        self, seeds: Random, prompt: list[int], max_tokens: int, stops: tuple[str, ...]
    ) -> Sampled:
        result = asyncio.get_running_loop().create_future()
        limit = min(max_tokens, self._sampling.max_tokens)
        self._queue.put_nowait(_Request(prompt, limit, stops, seeds.getrandbits(63), result))
        sampled: Sampled = await result
        return sampled

    async def _serve(self) -> None:
        while True:
            batch = [await self._queue.get()]
            await asyncio.sleep(_GATHER_S)
            batch += [self._queue.get_nowait() for _ in range(self._queue.qsize())]
            answers: Sequence[list[int] | Exception]
            try:
                answers = await asyncio.wrap_future(self._thread.submit(self._generate, batch))
            except Exception as error:
                message = f"Generation failed: {error}. If memory ran out, lower --concurrency."
                answers = [InfrastructureError(message, "model_failed")] * len(batch)
            for request, answer in zip(batch, answers, strict=True):
                if request.result.cancelled():
                    continue
                if isinstance(answer, Exception):
                    request.result.set_exception(answer)
                else:
                    request.result.set_result(Sampled(answer))

    def _generate(self, batch: Sequence[_Request]) -> list[list[int]]:
        """Unlike `generate`, this drops finished rows and gives each row a seed of its own."""
        import torch

        device, width = self._model.device, max(len(request.prompt) for request in batch)
        padded = [[-1] * (width - len(request.prompt)) + request.prompt for request in batch]
        ids = torch.tensor(padded, device=device)
        ids, mask = ids.clamp(min=0), (ids >= 0).long()
        draws = [Random(request.seed) for request in batch]
        written: list[list[int]] = [[] for _ in batch]
        rows, cache = list(range(len(batch))), None
        with torch.inference_mode():
            while rows and not self._closed:
                output = self._model(
                    input_ids=ids,
                    attention_mask=mask,
                    position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
                    past_key_values=cache,
                    use_cache=True,
                    logits_to_keep=1,
                )
                chances = torch.tensor([draws[row].random() for row in rows], device=device)
                chosen = self._choose(output.logits[:, -1].float(), chances)
                for row, token in zip(rows, chosen.tolist(), strict=True):
                    written[row].append(token)
                going = [
                    at for at, row in enumerate(rows) if self._goes_on(batch[row], written[row])
                ]
                cache, kept = output.past_key_values, torch.tensor(going, device=device).long()
                if 0 < len(going) < len(rows):
                    cache.reorder_cache(kept)
                rows, ids = [rows[at] for at in going], chosen[kept, None]
                mask = torch.cat([mask[kept], torch.ones_like(ids)], dim=1)
        return written

    def _choose(self, logits: Any, chances: Any) -> Any:
        if self._sampling.temperature == 0:
            return logits.argmax(-1)
        weights, order = (logits / self._sampling.temperature).softmax(-1), None
        if self._sampling.top_p < 1:
            weights, order = weights.sort(-1, descending=True)
            weights = weights * (weights.cumsum(-1) - weights < self._sampling.top_p)
        running = weights.double().cumsum(-1)
        picks = (running < chances[:, None] * running[:, -1:]).sum(-1, keepdim=True)
        return (picks if order is None else order.gather(-1, picks))[:, 0]

    def _goes_on(self, request: _Request, written: list[int]) -> bool:
        if written[-1] in self._ends or len(written) >= request.max_tokens:
            return False
        if not request.stops:
            return True
        tail = self._decoder.decode(written[-max(len(s.encode()) for s in request.stops) - 1 :])
        return not any(stop in tail for stop in request.stops)
