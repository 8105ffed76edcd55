"""Which charts the report has, and the metrics behind each."""

import math
from collections import Counter, defaultdict

from magnon_verl.core.report.charts import Chart, Curve, bar_chart, line_chart
from magnon_verl.core.report.digest import Digest, Tally

_PASSED = "pass"

_COMPONENT = "reward/component/"
_MOST_SERIES = 8

_CURVES = {
    "Answer length, in tokens": {"mean": "response_length/mean", "longest": "response_length/max"},
    "KL": {
        "from the reference": "actor/kl_loss",
        "in the reward": "actor/reward_kl_penalty",
        "from the sampling policy": "actor/ppo_kl",
    },
    "Policy loss": {"policy": "actor/pg_loss"},
    "Value loss": {"critic": "critic/vf_loss"},
    "Likelihood loss": {"lm_ce": "actor/lm_ce"},
    "Distillation loss": {"sdpo_jsd": "actor/sdpo_jsd"},
    "Preference loss": {"trace_replay_dpo": "actor/trace_replay_dpo"},
    "Preference margin": {"margin": "actor/dpo_margin", "pairs ranked right": "actor/dpo_accuracy"},
    "Gradient norm": {"policy": "actor/grad_norm", "critic": "critic/grad_norm"},
    "Entropy": {"of the sampled tokens": "policy/entropy", "policy": "actor/entropy"},
    "Sampler's mismatch with the trainer": {"KL": "policy/sampler_kl"},
    "Share of tokens clipped": {"clipped": "policy/clipped_share"},
}
# The parts of VeRL's `timing_s/step`.
_PHASES = {
    "gen": "generate and score",
    "old_log_prob": "log-probs",
    "ref": "reference model",
    "values": "critic",
    "update_critic": "critic",
    "update_actor": "update",
    "update_weights": "send weights",
    "save_checkpoint": "checkpoint",
}


def panels(digest: Digest) -> list[Chart]:
    """The charts for which the run has data."""
    pass_rates: dict[str, Curve] = {
        "held out": [(entry.step, entry.pass_rate) for entry in digest.summary.validation],
        **{
            f"set {name}": [(entry.step, entry.pass_rate) for entry in history]
            for name, history in digest.summary.sets.items()
        },
        "training": [(step, t.pass_rate) for step, t in sorted(digest.steps.items()) if t.judged],
    }
    groups = {
        step: {"varied": t.groups["varied"], "all pass": t.groups["all_pass"]}
        | {"all fail": t.groups["all_fail"]}
        for step, t in digest.steps.items()
    }
    charts = [
        line_chart("Pass rate", pass_rates, shares=True),
        line_chart("Validation pass@k", _pass_at_k(digest), shares=True),
        line_chart("Passes overturned by a stricter judge", _overturned(digest), shares=True),
        _pools(digest),
        line_chart("Reward components", _components(digest)),
        _reasons(digest),
        bar_chart(
            "Groups, by their rewards", groups, ["all pass", "varied", "all fail"], shares=True
        ),
        _time(digest),
        *(
            line_chart(title, {name: digest.curve(metric) for name, metric in metrics.items()})
            for title, metrics in _CURVES.items()
        ),
    ]
    return [chart for chart in charts if chart]


def _pass_at_k(digest: Digest) -> dict[str, Curve]:
    """For the largest k. The pass rate is pass@1."""
    curves: dict[str, list[tuple[int, float]]] = defaultdict(list)
    for name, history in {"held out": digest.summary.validation, **digest.summary.sets}.items():
        for entry in history:
            if k := max(entry.pass_at_k, default=0):
                curves[f"{name}, pass@{k}"].append((entry.step, entry.pass_at_k[k]))
    return dict(curves)


def _overturned(digest: Digest) -> dict[str, Curve]:
    """A step has few findings, so neighbouring steps are pooled into some twenty points."""
    curves: dict[str, Curve] = {}
    for judge in digest.rechecks:
        steps = sorted(step for step, tally in judge.steps.items() if tally.decided)
        size = max(math.ceil(len(steps) / 20), 1)
        runs = [steps[start : start + size] for start in range(0, len(steps), size)]
        curves[judge.name] = [
            (
                run[-1],
                sum(judge.steps[step].overturned for step in run)
                / sum(judge.steps[step].decided for step in run),
            )
            for run in runs
        ]
    return curves


def _pools(digest: Digest) -> Chart | None:
    names = ["active", "too easy", "too hard", "untried"]
    steps = {
        line.step: {n: line.metrics.get(f"curriculum/{n.replace(' ', '_')}", 0) for n in names}
        for line in digest.metrics
        if "curriculum/active" in line.metrics
    }
    return bar_chart("Tasks, by their place in the curriculum", steps, names, shares=True)


def _components(digest: Digest) -> dict[str, Curve]:
    names = {
        name for line in digest.metrics for name in line.metrics if name.startswith(_COMPONENT)
    }
    rewards_first = sorted(names, key=lambda name: (name.count("/"), name))[: _MOST_SERIES - 1]
    parts = {name.removeprefix(_COMPONENT): digest.curve(name) for name in rewards_first}
    return {"reward": digest.curve("reward/mean"), **parts}


def _reasons(digest: Digest) -> Chart | None:
    def label(status: str, reason: str) -> str:
        return (
            _PASSED if status == "pass" else reason if status == "fail" else f"{status}: {reason}"
        )

    outcomes = Tally.of(digest.steps.values()).outcomes.most_common()
    names = list(dict.fromkeys([_PASSED, *(label(*outcome) for outcome, _ in outcomes)]))
    names = [*names[: _MOST_SERIES - 1], "others"] if len(names) > _MOST_SERIES else names
    steps: dict[int, Counter[str]] = {step: Counter() for step in digest.steps}
    for step, tally in digest.steps.items():
        for outcome, count in tally.outcomes.items():
            steps[step][label(*outcome) if label(*outcome) in names else "others"] += count
    return bar_chart("Verdict reasons", steps, names, shares=True)


def _time(digest: Digest) -> Chart | None:
    names = [*dict.fromkeys(_PHASES.values()), "validation", "other"]
    steps = {}
    for line in digest.metrics:
        parts = steps[line.step] = dict.fromkeys(names, 0.0)
        for timer, name in _PHASES.items():
            parts[name] += line.metrics.get(f"timing_s/{timer}", 0)
        parts["other"] = max(line.metrics.get("timing_s/step", 0) - sum(parts.values()), 0)
        parts["validation"] = line.metrics.get("timing_s/testing", 0)
    return bar_chart("Time of each step, in seconds", steps, names, shares=False)
