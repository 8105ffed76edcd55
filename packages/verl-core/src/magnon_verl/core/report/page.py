"""Fills the pages' templates. Everything that comes from a run or an evaluation is escaped."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from magnon_verl.core.evaluation.comparison import Comparison, change
from magnon_verl.core.evaluation.measurement import Measurement
from magnon_verl.core.evaluation.results import Result, read_manifest, summarise
from magnon_verl.core.evaluation.showing import shortened, spelt_out
from magnon_verl.core.evaluation.tags import tags_to_list
from magnon_verl.core.evaluation.transcripts import EVALUATION, Query, Samples, Stored, Transcript
from magnon_verl.core.report import charts
from magnon_verl.core.report.answers import AnswerPicker
from magnon_verl.core.report.diagnoses import diagnose, trend
from magnon_verl.core.report.digest import Digest, digest_run
from magnon_verl.core.report.panels import panels
from magnon_verl.core.report.rechecks import Findings, read_findings
from magnon_verl.core.report.tag_tables import tag_charts, tag_tables
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.runs.records import HELD_OUT, Recheck

_MOST_CHANGES = 100


def render_report(
    run: RunDirectory, query: Query | None = None, by: list[str] | None = None
) -> str:
    """The page of a live, finished or crashed run. It loads nothing.

    `query` chooses the answers that it holds, and `by` the tags that it gives pass rates for.
    """
    picker = AnswerPicker()
    digest = digest_run(run, None if query else picker.add)
    for split, sample in Samples(run.path).search(query) if query else ():
        picker.add(split, sample)

    def transcript(sample: Stored | Recheck, split: str) -> Transcript:
        return Transcript.of(sample, split, digest.tasks.get(split, {}).get(sample.task_id))

    examples = {
        heading: [Transcript.of(found.sample, found.split, found.task) for found in answers]
        for heading, answers in ({} if query else digest.answers).items()
    }
    rest = "Answers that fit the search" if query else "Other answers"
    answers = _without_repeats(examples | {rest: picker.chosen(transcript)})
    tables = tag_tables(digest, by)
    return _render(
        "page.html",
        run=digest,
        name=run.path.name,
        figures=_figures(digest),
        trend=trend(digest),
        diagnoses=diagnose(digest),
        panels=[*panels(digest), *tag_charts(digest, tables)],
        tables=tables,
        judges=_judges(digest.rechecks, transcript),
        answers=answers,
        samples=picker.seen,
        frame=charts,
    )


def render_evaluation(folder: Path, query: Query | None = None, by: list[str] | None = None) -> str:
    """The page of an evaluation, finished or not. The arguments are those of `render_report`."""
    source, picker = Samples(folder), AnswerPicker()

    def offered() -> Iterator[Result]:
        for result in source.results():
            picker.add(EVALUATION, result)
            yield result

    summary = summarise(source.results() if query else offered())
    for split, sample in source.search(query) if query else ():
        picker.add(split, sample)
    damage: list[str] = []
    judges = read_findings(source.path, damage)
    return _render(
        "evaluation.html",
        name=source.path.name,
        manifest=read_manifest(source.path),
        summary=summary,
        tags=tags_to_list(summary.by_tag, by),
        damage=damage,
        judges=_judges(judges, lambda found, _: source.transcript(found, EVALUATION)),
        answers={"Answers that fit the search" if query else "": picker.chosen(source.transcript)},
        samples=picker.seen,
    )


def render_comparison(
    a: Measurement, b: Measurement, found: Comparison, tags: Sequence[str]
) -> str:
    """The page of a comparison, with a table for each of `tags`."""
    changes = {
        title: (len(ids), [change(a, b, id) for id in ids[:_MOST_CHANGES]])
        for title, ids in (("Gained", found.gained), ("Lost", found.lost))
    }
    return _render("comparison.html", found=found, tags=tags, changes=changes)


def _render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader(str(__package__), "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shortened"] = shortened
    script = (files(str(__package__)) / "search.js").read_text("utf-8")
    # The page's policy lets this one script run, and no other.
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).render(values, script=script, script_hash=script_hash)
    return spelt_out(page)


def _judges(
    judges: Sequence[Findings], transcript: Callable[[Recheck, str], Transcript]
) -> list[tuple[Findings, list[Transcript]]]:
    return [
        (judge, [transcript(found, found.split) for found in reversed(judge.overturned)])
        for judge in judges
    ]


def _without_repeats(parts: dict[str, list[Transcript]]) -> dict[str, list[Transcript]]:
    """Each sample only under its first heading. Two samples that are alike both stay."""
    earlier: Counter[str] = Counter()
    kept: dict[str, list[Transcript]] = {heading: [] for heading in parts}
    for heading, transcripts in parts.items():
        here: Counter[str] = Counter()
        for transcript in transcripts:
            key = transcript.model_dump_json()
            here[key] += 1
            if here[key] > earlier[key]:
                kept[heading].append(transcript)
        earlier |= here
    return kept


def _figures(digest: Digest) -> dict[str, str]:
    summary, figures = digest.summary, {}
    for split in (HELD_OUT, *summary.sets):
        if history := summary.history(split):
            rates = {entry.step: entry.pass_rate for entry in history}
            ends = sorted({min(rates), max(rates)})
            tasks = "held-out tasks" if split == HELD_OUT else f"tasks of {split}"
            name = f"pass rate on {history[-1].tasks} {tasks}"
            figures[name] = " → ".join(f"{rates[step]:.0%}" for step in ends)
    figures["steps"] = f"{summary.steps} of {summary.max_steps}"
    figures["answers sampled"] = f"{sum(tally.samples for tally in digest.steps.values()):,}"
    timers = digest.curve("timing_s/step") + digest.curve("timing_s/testing")
    figures["in steps and validation"] = str(timedelta(seconds=round(sum(s for _, s in timers))))
    return figures
