"""What the losses take: token ids without padding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from magnon_verl.core.trainer.rollout.prompts import Example


@dataclass(frozen=True)
class Hinted:
    """An answer, and its prompt again with a hint in it. Both are followed by the same tokens."""

    answer: Example
    hinted_prompt_ids: list[int]

    @property
    def for_teacher(self) -> Example:
        """The answer after the hinted prompt."""
        return replace(self.answer, prompt_ids=self.hinted_prompt_ids)


@dataclass(frozen=True)
class Pair:
    """Two answers to one prompt."""

    chosen: Example
    rejected: Example
    reference: tuple[float, float] | None = None
    """The reference model's log-probs of the two, as `sequence_log_probs` gives them."""


@dataclass(frozen=True)
class Rollout:
    """A sampled answer. `old_log_probs` may be left out if the policy has not changed since."""

    answer: Example
    old_log_probs: Sequence[float] | None = None


@dataclass(frozen=True)
class Batch:
    """The inputs of each channel."""

    examples: Sequence[Example] = ()
    """For `lm_ce`."""
    hinted: Sequence[Hinted] = ()
    """For `sdpo_jsd`."""
    pairs: Sequence[Pair] = ()
    """For `trace_replay_dpo`."""

    def check(self, sft_weight: float, alpha_sdpo: float, beta_replay: float) -> None:
        """Raise `ValueError` unless every channel that has a weight has inputs that fit it."""
        if _is_needed("lm_ce", sft_weight, self.examples, "examples"):
            for index, example in enumerate(self.examples):
                check_example(example, f"examples[{index}]")
        if _is_needed("sdpo_jsd", alpha_sdpo, self.hinted, "hinted"):
            for index, hinted in enumerate(self.hinted):
                _check_hinted(hinted, f"hinted[{index}]")
        if _is_needed("trace_replay_dpo", beta_replay, self.pairs, "pairs"):
            for index, pair in enumerate(self.pairs):
                _check_pair(pair, f"pairs[{index}]")


def check_example(example: Example, where: str) -> None:
    """Raise `ValueError` if there is nothing to learn from it, or its mask does not fit."""
    if not all(isinstance(part, Sequence) for part in vars(example).values()):
        raise ValueError(f"{where} must hold lists. Call .tolist() on a tensor.")
    if min([*example.prompt_ids, *example.response_ids], default=0) < 0:
        raise ValueError(f"{where} has a negative token id. Leave a token out with the mask.")
    if not example.prompt_ids:
        raise ValueError(f"{where} has no prompt, so nothing predicts its first token.")
    if len(example.response_mask) != len(example.response_ids):
        raise ValueError(
            f"{where} has {len(example.response_ids)} response tokens, but a mask for "
            f"{len(example.response_mask)}."
        )
    if not set(example.response_mask) <= {0, 1} or not any(example.response_mask):
        raise ValueError(f"{where}: the mask must be of 0 and 1, with a 1 in it.")


def length(example: Example) -> int:
    """The tokens of the prompt and the response."""
    return len(example.prompt_ids) + len(example.response_ids)


def _is_needed(channel: str, weight: float, inputs: Sequence[object], field: str) -> bool:
    if not 0 <= weight < math.inf:
        raise ValueError(f"The weight of {channel} must be 0 or more, not {weight}.")
    if weight and not inputs:
        raise ValueError(f"{channel} has the weight {weight}, but the batch has no `{field}`.")
    return weight > 0


def _check_hinted(hinted: Hinted, where: str) -> None:
    check_example(hinted.answer, where)
    if list(hinted.hinted_prompt_ids) in ([], list(hinted.answer.prompt_ids)):
        raise ValueError(f"{where} has no hint: the teacher needs a prompt of its own.")


def _check_pair(pair: Pair, where: str) -> None:
    check_example(pair.chosen, f"{where}.chosen")
    check_example(pair.rejected, f"{where}.rejected")
    if list(pair.chosen.prompt_ids) != list(pair.rejected.prompt_ids):
        raise ValueError(f"{where}: the two answers have different prompts.")
    if pair.chosen == pair.rejected:
        raise ValueError(f"{where}: the two answers are the same.")
    if len(pair.reference or ()) != 2 or not all(map(math.isfinite, pair.reference or ())):
        raise ValueError(f"{where} lacks the reference model's two log-probs.")
