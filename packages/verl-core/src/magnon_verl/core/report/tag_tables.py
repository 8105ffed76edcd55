"""A run's pass rates by tag: early and late in training, and in its first and last validation."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from magnon_verl.core.evaluation.tags import group_by_tag, tags_to_list
from magnon_verl.core.report.charts import Chart, line_chart
from magnon_verl.core.report.digest import Digest, TaskCounts
from magnon_verl.core.runs.records import HELD_OUT, TRAIN

_MOST_CHARTS, _MOST_CURVES = 4, 8


@dataclass(frozen=True)
class TagTable:
    """For each value of a tag, a cell for each column: the passes and the samples."""

    tag: str
    columns: list[str]
    rows: dict[str, list[tuple[int, int]]]


def tag_tables(digest: Digest, asked: list[str] | None) -> list[TagTable]:
    """A table for each tag that `--by` names or, without it, that has a few values."""
    columns = list(_columns(digest))
    groups = {split: group_by_tag(tags) for split, tags in digest.tags.items()}
    everywhere = group_by_tag(
        {f"{split}/{id}": tags for split in digest.tags for id, tags in digest.tags[split].items()}
    )
    tables = []
    for tag in tags_to_list(everywhere, asked):
        having = [column for column in columns if tag in groups[column[1]]]
        rows = {
            value: [_cell(counts, groups[split][tag].get(value, ())) for _, split, counts in having]
            for value in everywhere[tag]
        }
        answered = {value: cells for value, cells in rows.items() if any(n for _, n in cells)}
        if answered:
            tables.append(TagTable(tag, [title for title, _, _ in having], answered))
    return tables


def tag_charts(digest: Digest, tables: Iterable[TagTable]) -> list[Chart]:
    """The training pass rate by step, for the first tables that have few enough rows."""
    groups, charts = group_by_tag(digest.tags.get(TRAIN, {})), []
    for tag in [t.tag for t in tables if 1 < len(groups.get(t.tag, ())) <= _MOST_CURVES]:
        value_of = {id: value for value, ids in groups[tag].items() for id in ids}
        curves: dict[str, list[tuple[int, float]]] = {value: [] for value in groups[tag]}
        for step, counts in sorted(digest.by_task[TRAIN].items()):
            passes, samples = (_regrouped(c, value_of) for c in (counts.passes, counts.samples))
            for value in samples:
                curves[value].append((step, passes[value] / samples[value]))
        charts.append(line_chart(f"Training pass rate by {tag}", curves, shares=True))
    return [chart for chart in charts if chart][:_MOST_CHARTS]


def _columns(digest: Digest) -> Iterable[tuple[str, str, TaskCounts]]:
    for split, by_step in digest.by_task.items():
        steps = sorted(by_step)
        size = max(len(steps) // 3, 1) if split == TRAIN else 1
        name = {TRAIN: "training", HELD_OUT: "held out"}.get(split, split)
        for part in dict.fromkeys([tuple(steps[:size]), tuple(steps[-size:])] if steps else []):
            span = f"step {part[0]}" if size == 1 else f"steps {part[0]} to {part[-1]}"
            yield f"{name}, {span}", split, TaskCounts.of(by_step[step] for step in part)


def _cell(counts: TaskCounts, ids: Iterable[str]) -> tuple[int, int]:
    cells = [(counts.passes[id], counts.samples[id]) for id in ids]
    return sum(passes for passes, _ in cells), sum(samples for _, samples in cells)


def _regrouped(by_task: Counter[str], value_of: Mapping[str, str]) -> Counter[str]:
    by_value: Counter[str] = Counter()
    for id in by_task.keys() & value_of.keys():
        by_value[value_of[id]] += by_task[id]
    return by_value
