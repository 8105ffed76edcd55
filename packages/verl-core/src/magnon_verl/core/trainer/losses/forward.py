"""Runs a causal language model over examples."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from magnon_verl.core.trainer.losses.batch import check_example
from magnon_verl.core.trainer.losses.formulas import precise
from magnon_verl.core.trainer.rollout.prompts import Example

Forward = Callable[[Sequence[Example]], tuple[Tensor, list[Tensor]]]
"""Gives a table of logits, and for each example the rows that predict its response tokens."""


def padded_forward(
    model: Any, examples: Sequence[Example], device: Any = None
) -> tuple[Tensor, list[Tensor]]:
    """A `Forward` for a transformers model, in one pass that is padded on the right."""
    device = next(model.parameters()).device if device is None else device
    inputs = [torch.tensor([*e.prompt_ids, *e.response_ids[:-1]]) for e in examples]
    tokens = pad_sequence(inputs, batch_first=True).to(device)
    mask = pad_sequence([torch.ones_like(row) for row in inputs], batch_first=True).to(device)
    shortest = min(len(example.prompt_ids) for example in examples)
    logits = model(
        input_ids=tokens,
        attention_mask=mask,
        logits_to_keep=tokens.shape[1] - shortest + 1,
        use_cache=False,
    ).logits
    # Counted from the end, because a model is free to ignore `logits_to_keep`.
    starts = [len(e.prompt_ids) - 1 - tokens.shape[1] + logits.shape[1] for e in examples]
    parts = [
        row[start : start + len(example.response_ids)]
        for row, start, example in zip(logits.unbind(), starts, examples, strict=True)
    ]
    table = torch.cat(parts)
    return table, list(torch.arange(len(table)).split([len(part) for part in parts]))


def token_log_probs(forward: Forward, examples: Sequence[Example]) -> list[Tensor]:
    """For each example, the log-probs of the response tokens that its mask keeps."""
    table, rows = forward(examples)
    table = precise(table)
    kept = [counted(places, example) for places, example in zip(rows, examples, strict=True)]
    places = torch.cat(kept)
    tokens = torch.cat([counted(torch.tensor(e.response_ids), e) for e in examples])
    log_probs = table[places, tokens] - table.logsumexp(-1)[places]
    return list(log_probs.split([len(part) for part in kept]))


def token_logits(forward: Forward, examples: Sequence[Example]) -> Tensor:
    """The logits that predict the response tokens that the masks keep, one row for each."""
    table, rows = forward(examples)
    return table[torch.cat([counted(part, e) for part, e in zip(rows, examples, strict=True)])]


def counted(values: Tensor, example: Example) -> Tensor:
    """Of a value for each response token, those that the mask keeps."""
    return values[torch.tensor(example.response_mask, dtype=torch.bool)]


@torch.no_grad()
def sequence_log_probs(model: Any, examples: Sequence[Example]) -> tuple[float, ...]:
    """Each response's summed log-prob under a model, such as DPO's reference."""
    for index, example in enumerate(examples):
        check_example(example, f"examples[{index}]")
    parts = token_log_probs(lambda chosen: padded_forward(model, chosen), examples)
    return tuple(part.sum().item() for part in parts)
