"""Keeps the samples of a step until it is recorded, and notices when a run cannot go on."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from magnon_verl.core.protocol.errors import InfrastructureError, InputError, MagnonError
from magnon_verl.core.runs import SampleRecord

_PATIENCE_STEPS = 3
# Enough for a float16 loss scale to settle.
_MOST_SKIPPED_UPDATES = 10


@dataclass
class Delivery:
    """Records on their way from one process's agent loops to the trainer."""

    training: list[tuple[SampleRecord, int]] = field(default_factory=list)
    """Each with its number within its group."""
    validation: list[SampleRecord] = field(default_factory=list)
    fault: MagnonError | None = None
    surprise: float = 0.0
    """The summed negative log-probability of `tokens` tokens that were sampled for training."""
    tokens: int = 0


class Outbox:
    """Where agent loops leave their records. Only their own thread uses it."""

    def __init__(self) -> None:
        self._delivery = Delivery()

    def add(self, record: SampleRecord, member: int, *, validating: bool) -> None:
        """Keep one sample, the `member`th of its group."""
        if validating:
            self._delivery.validation.append(record)
        else:
            self._delivery.training.append((record, member))

    def add_log_probs(self, log_probs: Sequence[float]) -> None:
        """Count tokens that were sampled for training towards the sampler's entropy."""
        self._delivery.surprise -= sum(log_probs)
        self._delivery.tokens += len(log_probs)

    def add_fault(self, fault: BaseException) -> None:
        """Note that sampling itself has failed. Only the first fault is kept."""
        # As one of our errors, because not every exception survives the way to another process.
        self._delivery.fault = self._delivery.fault or training_error(fault)

    def take(self) -> Delivery:
        """All that has been added since the last call."""
        taken, self._delivery = self._delivery, Delivery()
        return taken


def training_error(error: BaseException) -> MagnonError:
    """Any exception as the one-line error that ends a run."""
    cause = getattr(error, "cause", None) or error  # Ray wraps what a worker raised
    if isinstance(cause, MagnonError):
        return (InputError if isinstance(cause, InputError) else MagnonError)(str(cause))
    lines = str(cause).strip().splitlines() or [""]
    return MagnonError(f"Training failed with {type(cause).__name__}: {lines[0]}")


class SampleBuffer:
    """The trainer's store of samples, which every agent loop worker delivers to."""

    def __init__(self, group_size: int, prompts_per_step: int) -> None:
        self._group_size = group_size
        self._window = _PATIENCE_STEPS * group_size * prompts_per_step
        self._recent: deque[SampleRecord] = deque(maxlen=self._window)
        self._groups: dict[str, dict[int, SampleRecord]] = defaultdict(dict)
        self._validation: list[SampleRecord] = []
        self._fault: BaseException | None = None
        self._skipped = 0
        self._surprise, self._tokens = 0.0, 0

    def add(self, record: SampleRecord, member: int, *, validating: bool) -> None:
        """Keep one sample, the `member`th of its group."""
        if validating:
            self._validation.append(record)
        else:
            self._groups[record.group][member] = record
            self._recent.append(record)

    def add_fault(self, fault: BaseException) -> None:
        """Note that sampling itself has failed. `check` raises the first fault."""
        self._fault = self._fault or fault

    def receive(self, delivery: Delivery) -> None:
        """Keep a worker's records. Raises if sampling has failed there."""
        if delivery.fault:
            raise delivery.fault
        self._validation += delivery.validation
        self._surprise += delivery.surprise
        self._tokens += delivery.tokens
        for record, member in delivery.training:
            self.add(record, member, validating=False)

    def add_update(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """VeRL skips an update whose gradient is not finite, and would go on doing so for ever."""
        norms = [metrics.get(f"{model}/grad_norm", 0.0) for model in ("actor", "critic")]
        self._skipped = 0 if all(map(math.isfinite, norms)) else self._skipped + 1
        return {"training/update_skipped": float(self._skipped > 0)}

    def take_entropy(self) -> dict[str, float]:
        """The mean surprise of the tokens since the last call estimates the sampler's entropy."""
        found = {"policy/entropy": self._surprise / self._tokens} if self._tokens else {}
        self._surprise, self._tokens = 0.0, 0
        return found

    def take_validation(self) -> list[SampleRecord]:
        """The answers to held-out tasks since the last call."""
        taken, self._validation = self._validation, []
        return sorted(taken, key=lambda record: record.task_id)

    def take_groups(self) -> list[list[SampleRecord]]:
        """The groups that have become complete since the last call."""
        done = [key for key, group in self._groups.items() if len(group) >= self._group_size]
        groups = [self._groups.pop(key) for key in done]
        ordered = [[group[member] for member in sorted(group)] for group in groups]
        return sorted(ordered, key=lambda group: group[0].task_id)

    def check(self) -> None:
        """Raise if most of the last steps' samples or updates were of no use."""
        if self._fault:
            raise self._fault
        if self._skipped >= _MOST_SKIPPED_UPDATES:
            raise MagnonError(
                f"Training stopped because the gradient was not finite in {self._skipped} steps "
                "in a row, so that none of them learned anything. Lower the learning rate, and "
                "check the model's precision and any verl. settings."
            )
        recent = self._recent
        errors = [record for record in recent if record.status == "error"]
        if len(errors) > self._window / 2:
            reason = Counter(record.reason for record in errors).most_common(1)[0][0]
            example = next(record for record in reversed(errors) if record.reason == reason)
            raise InfrastructureError(
                f"Training stopped because {len(errors)} of the last {len(recent)} verdicts were "
                f"errors, mostly {reason}. On the task {example.task_id}: {example.feedback}",
                reason,
            )
        if sum(record.reward is None for record in recent) > 0.95 * self._window:
            raise InputError(
                "Training stopped because nearly every answer ran out of tokens and was masked. "
                "Raise training.max_response_tokens, or set training.truncated=fail."
            )


def policy_metrics(metrics: Mapping[str, float]) -> dict[str, float]:
    """The sampler's mismatch and the clipped share, under one name however VeRL is set up."""
    found: dict[str, float] = {}
    # Where VeRL takes the sampler's log-probabilities on trust, only the update compares the two.
    mismatch = metrics.get("rollout_corr/k3_kl", metrics.get("actor/ppo_kl"))
    if mismatch is not None:
        found["policy/sampler_kl"] = abs(mismatch)
    if "actor/pg_clipfrac" in metrics:
        found["policy/clipped_share"] = metrics["actor/pg_clipfrac"]
    return found


def reward_metrics(groups: Sequence[Sequence[SampleRecord]]) -> dict[str, float]:
    """What VeRL does not report about a step: statuses, components and useful groups."""
    samples = [sample for group in groups for sample in group]
    if not samples:
        return {}
    judged = [sample for sample in samples if sample.status != "error"]
    parts: dict[str, list[float]] = defaultdict(list)
    for sample in judged:
        for name, score in sample.components.items():
            if score is not None:
                parts[name].append(score)
    rewards = [[s.reward for s in group if s.reward is not None] for group in groups]
    used = [reward for group in rewards for reward in group]
    return {
        "reward/samples": len(samples),
        "reward/errors": len(samples) - len(judged),
        "reward/pass_rate": fmean([s.status == "pass" for s in judged] or [0]),
        "reward/mean": fmean(used or [0]),
        "reward/truncated_rate": fmean(s.finish_reason == "length" for s in samples),
        "reward/varied_groups": fmean(len(set(group)) > 1 for group in rewards),
        **{f"reward/component/{name}": fmean(scores) for name, scores in parts.items()},
    }
