"""Chooses what each channel learns from in a step. It knows nothing of Ray or of the engine."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from magnon_verl.core.data.preferences import Preference
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InputError, explain
from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.recipes.algorithms import channel_weights, has_policy_loss
from magnon_verl.core.trainer.losses import Batch, Example, Hinted, Pair
from magnon_verl.core.trainer.losses.auxiliary_batch import AuxiliaryBatch
from magnon_verl.core.trainer.losses.batch import length
from magnon_verl.core.trainer.losses.hints import Hints
from magnon_verl.core.trainer.rollout.prompts import PromptEncoder
from magnon_verl.core.trainer.rollout.solutions import solution_examples

log = logging.getLogger(__name__)

T = TypeVar("T")
Reference = Callable[[Sequence[Example]], Sequence[float]]
"""Each example's summed log-prob under the reference model."""

PATIENCE_STEPS = 20

_REMEDIES = {
    "lm_ce": "no answer has passed. Set sft.source=both with solutions, or sft.weight=0",
    "sdpo_jsd": "no answer has failed. Use harder tasks, or set composer.alpha_sdpo=0",
    "trace_replay_dpo": "no group has had both a pass and a fail. Give dpo.pairs, or add "
    "warm_start.steps; with the composer, composer.beta_replay=0 turns the channel off",
}


@dataclass(frozen=True)
class Judged:
    """One of a step's sampled answers."""

    group: str
    row: TaskRow
    answer: Example
    passed: bool
    reward: float
    feedback: str
    searched: Example | None = None
    """A passing episode that tree search found for the same task."""


class _State(BaseModel):
    format_version: Literal[1] = 1
    buffer: list[Pair] = []
    """The latest pairs of this run's own answers."""
    fed: set[str] = set()
    """The channels that have had inputs."""


class Planner:
    """Choices depend on the seed, the step and the saved state, so a resumed run repeats them."""

    def __init__(
        self,
        recipe: Recipe,
        encoder: PromptEncoder,
        rows: Sequence[TaskRow],
        preferences: Sequence[Preference],
        reference: Reference,
    ) -> None:
        self._recipe, self._encoder, self._reference = recipe, encoder, reference
        self._longest = recipe.training.max_prompt_tokens + recipe.training.max_response_tokens
        self._weights = dict(zip(_REMEDIES, channel_weights(recipe), strict=True))
        self._hints = Hints(encoder, recipe.composer)
        self._state = _State()
        self._solutions: list[Example] = []
        self._supplied: list[Pair] = []
        if recipe.algorithm == "sft":
            self._solutions = self._most_of(self._solved(rows), len(rows), "tasks have a solution")
        if preferences:
            pairs = [pair for pair in map(self._encoded, preferences) if pair]
            self._supplied = self._most_of(pairs, len(preferences), "pairs have two answers")

    def plan(self, step: int, answers: Sequence[Judged]) -> tuple[AuxiliaryBatch, dict[str, float]]:
        """The step's auxiliary batch, and how many inputs each weighted channel has in it."""
        groups: dict[str, list[Judged]] = defaultdict(list)
        # Answers arrive in the order in which they were scored, which differs from run to run.
        for judged in sorted(answers, key=lambda j: (j.row.id, j.answer.response_ids)):
            groups[judged.group].append(judged)
        ordered, weights = list(groups.values()), self._weights
        batch = Batch(
            examples=self._examples(step, ordered) if weights["lm_ce"] else (),
            hinted=self._hinted(ordered) if weights["sdpo_jsd"] else (),
            pairs=self._pairs(step, ordered) if weights["trace_replay_dpo"] else (),
        )
        counts = dict(
            zip(weights, map(len, (batch.examples, batch.hinted, batch.pairs)), strict=True)
        )
        self._refuse_starved_channels(step, counts)
        sft, alpha, beta = (weight if counts[name] else 0.0 for name, weight in weights.items())
        auxiliary = AuxiliaryBatch(
            batch=batch,
            with_policy_loss=has_policy_loss(self._recipe),
            sft_weight=sft,
            alpha_sdpo=alpha,
            beta_replay=beta,
            jsd_beta=self._recipe.composer.jsd_beta,
            top_k=self._recipe.composer.top_k,
            dpo_beta=self._recipe.dpo.beta,
        )
        inputs: dict[str, float] = {f"inputs/{n}": counts[n] for n in weights if weights[n]}
        if self._recipe.env.search_calls:
            inputs["inputs/searched"] = sum(j.searched in batch.examples for j in answers)
        return auxiliary, inputs

    def save(self, file: Path) -> None:
        """Write what a resumed run needs."""
        with replacing(file) as stream:
            stream.write(self._state.model_dump_json())

    def load(self, file: Path) -> None:
        """Take up the state of a checkpoint, if it has one."""
        try:
            self._state = _State.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            return
        except ValidationError as error:
            raise InputError(f"{file}: {explain(error)}") from None

    def _examples(self, step: int, groups: list[list[Judged]]) -> list[Example]:
        if self._solutions:
            places = self._in_turn(
                len(self._solutions), self._recipe.training.prompts_per_step, step
            )
            return [self._solutions[place] for place in places]
        source = self._recipe.sft.source
        verified: list[Example] = []
        unsolved = []
        for group in groups:
            passes = [] if source == "solutions" else [j.answer for j in group if j.passed]
            passes = passes or [j.searched for j in group if j.searched]
            verified += [answer for at, answer in enumerate(passes) if answer not in passes[:at]]
            if not passes and source != "verified":
                unsolved.append(group[0].row)
        return verified + self._solved(unsolved)

    def _hinted(self, groups: list[list[Judged]]) -> list[Hinted]:
        return [
            Hinted(
                j.answer, self._hints.prompt(j.answer.prompt_ids, j.feedback.strip() or "Wrong.")
            )
            for group in groups
            for j in group
            if not j.passed
        ]

    def _pairs(self, step: int, groups: list[list[Judged]]) -> list[Pair]:
        settings = self._recipe.dpo
        count = settings.pairs_per_step or self._recipe.training.prompts_per_step
        if pool := self._supplied:
            places = self._in_turn(len(pool), count, step)
        else:
            rng = Random(f"{self._recipe.training.seed} {step}")
            fresh = [pair for group in groups if (pair := _pair_of(group, rng))]
            pool = self._state.buffer = (self._state.buffer + fresh)[-settings.buffer_size :]
            places = rng.sample(range(len(pool)), min(count, len(pool)))
        if new := sorted({place for place in places if pool[place].reference is None}):
            answers = [answer for at in new for answer in (pool[at].chosen, pool[at].rejected)]
            log_probs = iter(self._reference(answers))
            for place in new:
                pool[place] = replace(pool[place], reference=(next(log_probs), next(log_probs)))
        return [pool[place] for place in places]

    def _in_turn(self, size: int, count: int, step: int) -> list[int]:
        """A step's places in a stream that goes through everything, shuffled anew each time."""
        stream = range((step - 1) * count, step * count)
        orders = {
            epoch: Random(f"{self._recipe.training.seed} {epoch}").sample(range(size), size)
            for epoch in {at // size for at in stream}
        }
        return [orders[at // size][at % size] for at in stream]

    def _solved(self, rows: Sequence[TaskRow]) -> list[Example]:
        examples = solution_examples(rows, self._encoder, self._recipe) if rows else []
        return [example for example in examples if length(example) <= self._longest]

    def _encoded(self, preference: Preference) -> Pair | None:
        texts = (preference.chosen, preference.rejected)
        chosen, rejected = (self._encoder.example(preference.row, str(text)) for text in texts)
        fits = max(length(chosen), length(rejected)) <= self._longest
        return Pair(chosen, rejected) if fits and chosen != rejected else None

    def _most_of(self, usable: list[T], given: int, what: str) -> list[T]:
        message = (
            f"{len(usable)} of {given} {what} within the {self._longest} tokens of "
            "training.max_prompt_tokens and max_response_tokens."
        )
        if not usable:
            raise InputError(message)
        if len(usable) < given:
            log.warning("Only %s The others are left out.", message)
        return usable

    def _refuse_starved_channels(self, step: int, counts: dict[str, int]) -> None:
        self._state.fed |= {name for name, count in counts.items() if count}
        last = PATIENCE_STEPS + self._recipe.critic.warmup_steps
        if not has_policy_loss(self._recipe):
            last = min(last, self._recipe.training.max_steps)  # such a run has trained nothing
        for name, weight in self._weights.items():
            if weight and not counts[name]:
                if name not in self._state.fed and step >= last:
                    raise InputError(
                        f"Training stopped because {name} has had nothing to learn from in {step} "
                        f"steps: {_REMEDIES[name]}."
                    )
                log.warning("Step %d has no inputs for %s.", step, name)


def _pair_of(group: list[Judged], rng: Random) -> Pair | None:
    """The group's best pass, against one of its failures."""
    best = max(group, key=lambda judged: (judged.passed, judged.reward))
    failed = [
        judged.answer
        for judged in group
        if not judged.passed
        and judged.answer != best.answer
        and judged.answer.prompt_ids == best.answer.prompt_ids
    ]
    return Pair(best.answer, rng.choice(failed)) if best.passed and failed else None
