"""Trains `grpo_rtl_small` on the open RTL libraries with two seeds. Takes half an hour for each.

A seed whose run is in `--runs` already is not trained again.
"""

import argparse
import re
import tempfile
from pathlib import Path

from _measure import cost_cells, measured_run
from _public_rtl import LIBRARIES, with_empty_cache
from _tables import publish

from magnon_verl.core.api import connect
from magnon_verl.core.files import read_tasks

KINDS = ("fill", "repair")
SWAPS = [("&", "|"), ("|", "&"), ("+", "-"), ("-", "+"), ("==", "!="), ("!=", "=="), ("|", "^")]
SWAPS += [("0", "1"), ("1", "0"), ("_q", "_d"), ("_d", "_q"), ("_o", "_i"), ("_next", "_reg")]


def swap(old, new):
    """Its first occurrence. `&&` becomes `||`, as `&` becomes `|`."""
    return lambda text: re.sub(
        f"({re.escape(old)})+", lambda m: m[0].replace(old, new), text, count=1
    )


EDITS = {
    "drop the first inversion": lambda text: re.sub(r"~|!(?!=)", "", text, count=1),
    "drop every inversion": lambda text: re.sub(r"~|!(?!=)", "", text),
    "invert it all": lambda text: f"~({text})",
    "invert the first name": lambda text: re.sub(r"\b[A-Za-z_]", r"~\g<0>", text, count=1),
    **{f"`{old}` to `{new}`".replace("|", "\\|"): swap(old, new) for old, new in SWAPS},
}


def faulty_value(row):
    return re.search(r"=(.*); // FAULTY", row.prompt[-1].content[_lead_end(row) - 1 :])[1]


def _lead_end(row):
    """Where the marked line's left side ends in the prompt."""
    lead = row.prefill.removeprefix("```verilog\n")
    marked = re.search(rf"{re.escape(lead)}(?=.*(// FAULTY|/\* MISSING))", row.prompt[-1].content)
    return marked.end()


def blind_policies(kind):
    """Rules that edit or copy text, and know nothing of what the design does."""
    if kind == "repair":
        return {
            name: lambda row, edit=edit: edit(faulty_value(row)) for name, edit in EDITS.items()
        }

    def last(pattern):
        return lambda row: ["0", *re.findall(pattern, row.prompt[-1].content[: _lead_end(row)])][-1]

    def renamed(old, new):
        return lambda row: re.sub(f"{old}$", new, row.prefill.rstrip("<= ").split()[-1])

    return {
        "copy the value above": last(r"= (.*);"),
        "the last input": last(r"input\b[^/\n]*?(\w+) *[,;]"),
        "the last declared signal": last(r"\b(?:reg|wire|logic)\b[^=/\n]*?(\w+) *[;=]"),
        **{
            f"the target, with `{new}` for `{old}`" if old else f"the target and `{new}`": renamed(
                old, new
            )
            for old, new in [
                ("", "_reg"),
                ("_reg", "_next"),
                ("_o", "_i"),
                ("_o", "_q"),
                ("_d", "_q"),
            ]
        },
    }


def best_blind(rows, kind, scorer):
    """The rule that passes most of these tasks, chosen with hindsight, and how many it passes."""

    def passes(policy):
        samples = (row.answered(f"{row.prefill} {policy(row)};{row.suffix}") for row in rows)
        return sum(verdict.status == "pass" for verdict in scorer.score_all(samples))

    counts = {name: passes(policy) for name, policy in blind_policies(kind).items()}
    return max(counts.items(), key=lambda pair: pair[1])


def show(runs):
    first = next(iter(runs.values()))
    tasks = [row for _, row in read_tasks(first.data_folder / "test.jsonl")]
    groups = {kind: [row for row in tasks if row.tags["kind"] == kind] for kind in KINDS}
    with connect() as scorer:
        blind = {kind: best_blind(rows, kind, scorer) for kind, rows in groups.items()}
    blind["all"] = ("the best for each kind", sum(count for _, count in blind.values()))
    passed = {}
    for seed, run in runs.items():
        if [row for _, row in read_tasks(run.data_folder / "test.jsonl")] != tasks:
            raise SystemExit(f"{run.path} has other held-out tasks than {first.path}.")
        for name, step in (("before", 0), ("after", run.summary().steps)):
            found = (s for s in run.validation_samples() if s.step == step and s.status == "pass")
            passed[f"seed {seed} {name}"] = {sample.task_id for sample in found}
    rows = []
    for kind, members in (groups | {"all": tasks}).items():
        ids = {row.id for row in members}
        rates = [f"{len(ids & each) / len(ids):.1%}" for each in passed.values()]
        rule, count = blind[kind]
        modules = len({row.tags["module"] for row in members})
        rows.append([kind, len(ids), modules, *rates, f"{count / len(ids):.1%} ({rule})"])
    publish("rtl-training", ["kind", "tasks", "modules", *passed, "ignoring the design"], rows)
    rows = [[seed, run.summary().steps, *cost_cells(run)] for seed, run in runs.items()]
    publish("rtl-training-cost", ["seed", "steps", "wall time", "CPU time", "peak memory"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--runs", type=Path, help="keep the runs in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.runs or Path(scratch)
        # The first seed mines the libraries, and the others find them in the cache.
        env = with_empty_cache(folder / "cache")
        overrides = {
            seed: [f"dataset.path={LIBRARIES}", f"training.seed={seed}"] for seed in options.seeds
        }
        show(
            {
                seed: measured_run("grpo_rtl_small", given, folder / f"rtl-{seed}", env=env)
                for seed, given in overrides.items()
            }
        )


if __name__ == "__main__":
    main()
