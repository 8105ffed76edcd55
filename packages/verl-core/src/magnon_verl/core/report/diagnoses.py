"""Says in words whether a run is learning, what holds it back, and which setting to change."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from magnon_verl.core.report.digest import FORMAT, Digest, Tally

_FEWEST_STEPS = 6
_FEWEST_ATTEMPTS = 4
_CHANNELS = {
    "lm_ce": "No answer passed, or no task has a solution: see `sft.source`.",
    "sdpo_jsd": "No answer failed: use harder tasks, or set `composer.alpha_sdpo=0`.",
    "trace_replay_dpo": "No group had both a pass and a fail: give `dpo.pairs`, or add "
    "`warm_start.steps`.",
}


@dataclass(frozen=True)
class Trend:
    """The training pass rate in the last third of the steps, against the first third."""

    kind: Literal["rising", "flat", "falling", "unknown"]
    text: str


@dataclass(frozen=True)
class Diagnosis:
    """In `advice`, settings and commands stand between backticks."""

    name: str
    title: str
    evidence: str
    advice: str


def trend(digest: Digest) -> Trend:
    """A change counts if it is two standard errors, where a group is one observation."""
    steps = [digest.steps[step] for step in sorted(digest.steps)]
    if not steps and digest.metrics:
        return Trend("unknown", "This run samples no answers: see the losses and held-out tasks.")
    if digest.setting("curriculum.enabled"):
        text = "The curriculum changes the training tasks as it goes: see the held-out pass rate."
        return Trend("unknown", text)
    if len(steps) < _FEWEST_STEPS:
        return Trend("unknown", f"A trend needs {_FEWEST_STEPS} steps, and there are {len(steps)}.")
    third = len(steps) // 3
    early, late = Tally.of(steps[:third]), Tally.of(steps[-third:])
    rate, change = Tally.of([early, late]).pass_rate, late.pass_rate - early.pass_rate
    sizes = [max(part.groups.total() or part.judged, 1) for part in (early, late)]
    noise = math.sqrt(rate * (1 - rate) * sum(1 / size for size in sizes))
    before, after = f"{early.pass_rate:.0%}", f"{late.pass_rate:.0%}"
    figures = f"{before} in the first {third} steps, {after} in the last {third}"
    if abs(change) <= max(2 * noise, 0.02):
        return Trend("flat", f"The training pass rate is flat, within noise: {figures}.")
    kind: Literal["rising", "falling"] = "rising" if change > 0 else "falling"
    return Trend(kind, f"The training pass rate is {kind}: {figures}.")


def diagnose(digest: Digest) -> list[Diagnosis]:
    """What is wrong, with causes before their effects."""
    recent = Tally.of(digest.recent.values())
    found = [diagnosis for check in _CHECKS if (diagnosis := check(digest, recent))]
    kind = trend(digest).kind
    if kind == "falling":
        advice = "Lower `training.learning_rate`, or raise `training.kl_coeff`."
        evidence = "Updates are making the answers worse."
        found.append(Diagnosis("falling", "The pass rate is falling", evidence, advice))
    elif kind == "flat" and not found:
        evidence = (
            "The rewards tell answers apart, but the policy has not moved far enough to show it. "
            f"The learning rate is {digest.setting('training.learning_rate')}."
        )
        advice = "Raise `training.learning_rate` or `training.max_steps`."
        if digest.setting("training.kl_coeff"):
            advice += " A lower `training.kl_coeff` lets it move further."
        found.append(Diagnosis("slow", "There is a signal, but no progress", evidence, advice))
    return found


def _overturned(digest: Digest, _: Tally) -> Diagnosis | None:
    """A policy finds a weak test late, so the later half of the steps counts by itself too."""
    for judge in digest.rechecks:
        steps = sorted(judge.steps)
        late = [judge.steps[step] for step in steps[len(steps) // 2 :]]
        overturned, decided = sum(t.overturned for t in late), sum(t.decided for t in late)
        if max(judge.whole.share or 0, overturned / max(decided, 1)) < 0.01:
            continue
        tasks = ", ".join(task for task, _ in judge.whole.tasks.most_common(3))
        return Diagnosis(
            "overturned",
            "A stricter judge fails answers that were paid",
            f"{judge.whole.in_words} In the later half of the steps it was {overturned} of "
            f"{decided}. The commonest tasks are {tasks}.",
            "Read those answers below. If they are wrong, the policy is being taught to be wrong: "
            "find weak tests with `magnon-verl audit TASKS`, and train with the stricter judge.",
        )
    return None


def _entropy_collapse(digest: Digest, recent: Tally) -> Diagnosis | None:
    values = [value for _, value in digest.curve("policy/entropy") or digest.curve("actor/entropy")]
    # A policy that solves its tasks has reason to be sure.
    if len(values) < _FEWEST_STEPS or recent.pass_rate >= 0.9:
        return None
    part = max(len(values) // 10, 2)
    early, late = fmean(values[:part]), fmean(values[-part:])
    if late >= 0.2 * early:
        return None
    return Diagnosis(
        "entropy_collapse",
        "Entropy has collapsed",
        f"It fell from {early:.3g} to {late:.3g} nats a token while the pass rate is "
        f"{recent.pass_rate:.0%}, so the policy has stopped trying other answers.",
        "Lower `training.learning_rate`, raise `training.temperature` or `training.kl_coeff`, or "
        "set `verl.actor_rollout_ref.actor.clip_ratio_high=0.28`.",
    )


def _sampler_drift(digest: Digest, _: Tally) -> Diagnosis | None:
    if (mismatch := _lately(digest, "policy/sampler_kl")) < 0.01:
        return None
    advice = (
        "Check with `magnon-verl doctor --train` that new weights reach the sampler. "
        "`verl.algorithm.rollout_correction.rollout_is=token` corrects for a mismatch."
    )
    if digest.setting("cluster.rollout_gpus_per_node"):
        advice += " A rollout pool samples with older weights: lower `training.learning_rate`."
    return Diagnosis(
        "sampler_drift",
        "The sampler has drifted from the trainer",
        f"Lately their KL is {mismatch:.3g} nats a token, so the answers come from another policy "
        "than the one that is updated.",
        advice,
    )


def _clipped(digest: Digest, _: Tally) -> Diagnosis | None:
    if (share := _lately(digest, "policy/clipped_share")) < 0.1:
        return None
    return Diagnosis(
        "clipped",
        "The policy drifts far within a step",
        f"Lately {share:.0%} of the tokens were clipped, and so gave no gradient.",
        "Lower `training.learning_rate`, or make fewer updates from each step's answers.",
    )


def _verifier_errors(digest: Digest, _: Tally) -> Diagnosis | None:
    whole = Tally.of(digest.steps.values())
    errors = whole.reasons("error")
    if not errors or errors.total() < 0.01 * whole.samples:
        return None
    advice = "Run `magnon-verl doctor`. Check `reward_router`, or lower `cluster.reward_workers`."
    if _commonest(errors) == "broken_task":
        advice = (
            "Remove them with `magnon-verl audit TASKS -o CLEAN`, and set `dataset.path=CLEAN`."
        )
    evidence = (
        f"{errors.total()} of {whole.samples} answers could not be judged, mostly because of "
        f"{_commonest(errors)}. They were left out of their groups."
    )
    return Diagnosis("verifier_errors", "The verifier returns errors", evidence, advice)


def _skipped_updates(digest: Digest, _: Tally) -> Diagnosis | None:
    skipped = [value for _, value in digest.curve("training/update_skipped")]
    if sum(skipped) < max(0.05 * len(skipped), 1):
        return None
    return Diagnosis(
        "skipped_updates",
        "Updates are being skipped",
        f"In {sum(skipped):.0f} of {len(skipped)} steps the gradient was not finite.",
        "Lower `training.learning_rate`, and check any `verl.` settings of precision.",
    )


def _timeouts(digest: Digest, recent: Tally) -> Diagnosis | None:
    timeouts = recent.reasons("timeout")
    if not timeouts or timeouts.total() < 0.1 * recent.samples:
        return None
    budget = "memory_mb" if _commonest(timeouts) == "memory_limit" else "timeout_s"
    keys = [
        _reward_key(digest, f"{name}.{budget}") for name in digest.info.rewards if name != FORMAT
    ]
    return Diagnosis(
        "timeouts",
        "Answers use up the verifier's budget",
        f"{_span(digest)}, {timeouts.total() / recent.samples:.0%} of answers scored 0 with "
        f"{_commonest(timeouts)} or the like.",
        f"If the answers are sound, raise {' or '.join(keys) or _reward_key(digest, budget)}.",
    )


def _truncated(digest: Digest, recent: Tally) -> Diagnosis | None:
    if not recent.truncated or recent.truncated < 0.1 * recent.samples:
        return None
    return Diagnosis(
        "truncated",
        "Answers are cut off",
        f"{_span(digest)}, {recent.truncated / recent.samples:.0%} of answers ran into the limit "
        f"of {digest.setting('training.max_response_tokens')} tokens.",
        "Raise `training.max_response_tokens`. `training.truncated` says how they count meanwhile.",
    )


def _format_only(digest: Digest, recent: Tally) -> Diagnosis | None:
    if not recent.paid or recent.paid_for_format < 0.9 * recent.paid:
        return None
    return Diagnosis(
        "format_only",
        "Only the format is being rewarded",
        f"{_span(digest)}, {recent.paid_for_format / recent.paid:.0%} of the answers that earned "
        f"anything earned it for their format alone, and {recent.pass_rate:.1%} passed.",
        f"Lower {_reward_key(digest, f'{FORMAT}.weight')}, and get first passes with "
        "`warm_start.steps` or easier tasks.",
    )


def _no_variance(digest: Digest, recent: Tally) -> Diagnosis | None:
    groups = recent.groups
    flat = groups["all_pass"] + groups["all_fail"]
    # PPO's critic is a baseline that needs no group.
    if not flat or flat < 0.6 * groups.total() or digest.setting("algorithm") == "ppo":
        return None
    if groups["all_pass"] > groups["all_fail"]:
        advice = "Most of them pass: choose harder tasks under `dataset`."
    elif recent.identical_groups > flat / 2:
        advice = "Most of them repeat one answer: raise `training.temperature`."
    else:
        advice = "Most of them fail: raise `training.rollout_n`, or add `warm_start.steps`."
    if digest.setting("algorithm") == "grpo" and groups["all_fail"] > groups["all_pass"]:
        advice += " `algorithm=composer` learns from the feedback on such groups."
    unfiltered = not digest.setting("grpo.filter_groups")
    if groups["varied"] and unfiltered and digest.setting("algorithm") != "dpo":
        advice += " `grpo.filter_groups=true` replaces them by groups that differ."
    evidence = (
        f"{_span(digest)}, {flat} of {groups.total()} groups gave all their answers the same "
        f"reward, and so no advantage: {groups['all_fail']} failed and {groups['all_pass']} passed."
    )
    return Diagnosis("no_variance", "Most groups have no variance", evidence, advice)


def _never_solved(digest: Digest, _: Tally) -> Diagnosis | None:
    if not (evidence := _tasks_with(digest, 0, "never passed")):
        return None
    advice = (
        "Add `warm_start.steps` or `sft.weight` to teach their solutions, or keep the tasks within "
        "reach with `magnon-verl eval` and `magnon-verl data filter`, and set `dataset.path`. "
        "`curriculum.enabled=true` sets them aside until they are."
    )
    return Diagnosis("never_solved", "Many tasks are never solved", evidence, advice)


def _always_solved(digest: Digest, _: Tally) -> Diagnosis | None:
    if not (evidence := _tasks_with(digest, 1, "passed every time")):
        return None
    advice = (
        "Choose harder ones with `dataset.options`, or drop them with `magnon-verl eval` and "
        "`magnon-verl data filter`, and set `dataset.path`. `curriculum.enabled=true` sets them "
        "aside as they are learned."
    )
    return Diagnosis("always_solved", "Many tasks are always solved", evidence, advice)


def _idle_channels(digest: Digest, _: Tally) -> Diagnosis | None:
    idle = {}
    for name in _CHANNELS:
        counts = [count for _, count in digest.curve(f"inputs/{name}")]
        if counts.count(0) > len(counts) / 2:
            idle[name] = f"{name} had no inputs in {counts.count(0)} of {len(counts)} steps."
    if not idle:
        return None
    evidence, advice = " ".join(idle.values()), " ".join(_CHANNELS[name] for name in idle)
    return Diagnosis("idle_channel", "A loss has nothing to learn from", evidence, advice)


_CHECKS: list[Callable[[Digest, Tally], Diagnosis | None]] = [
    _overturned,
    _verifier_errors,
    _skipped_updates,
    _sampler_drift,
    _clipped,
    _entropy_collapse,
    _timeouts,
    _truncated,
    _format_only,
    _never_solved,
    _always_solved,
    _no_variance,
    _idle_channels,
]


def _tasks_with(digest: Digest, pass_rate: int, what: str) -> str | None:
    if digest.setting("curriculum.enabled"):
        return None  # it sets them aside
    tried = {task: n for task, n in digest.attempts.most_common() if n >= _FEWEST_ATTEMPTS}
    such = [task for task, n in tried.items() if digest.passes[task] == pass_rate * n]
    if not such or len(such) < 0.4 * len(tried):
        return None
    return (
        f"Of the {len(tried)} tasks with {_FEWEST_ATTEMPTS} answers or more, {len(such)} {what}, "
        f"such as {', '.join(such[:3])}."
    )


def _reward_key(digest: Digest, key: str) -> str:
    """The recipe's own name for a reward's setting."""
    aliases = digest.setting("reward_aliases") or {}
    name = next((alias for alias, meaning in aliases.items() if meaning == key), key)
    return f"`reward_config.{name}`"


def _lately(digest: Digest, metric: str) -> float:
    """The mean over the later half of the steps, or 0 if the run does not have the metric."""
    values = [value for _, value in digest.curve(metric)]
    return fmean(values[len(values) // 2 :] or [0])


def _span(digest: Digest) -> str:
    first, last = min(digest.recent), max(digest.recent)
    return f"In step {last}" if first == last else f"In steps {first} to {last}"


def _commonest(reasons: Counter[str]) -> str:
    return reasons.most_common(1)[0][0]
