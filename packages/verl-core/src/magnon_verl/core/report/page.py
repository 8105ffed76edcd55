"""Fills the page's template. Everything that comes from the run is escaped."""

import re
from datetime import timedelta

from jinja2 import Environment, PackageLoader, StrictUndefined

from magnon_verl.core.report import charts
from magnon_verl.core.report.diagnoses import diagnose, trend
from magnon_verl.core.report.digest import Digest, digest_run
from magnon_verl.core.report.panels import panels
from magnon_verl.core.runs import RunDirectory

_MOST_CHARS = 6000
# Control characters, lone surrogates, and the marks that would reorder the text around them.
_INVISIBLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def render_report(run: RunDirectory) -> str:
    """The page, for a live, finished or crashed run. It has no script, and loads nothing."""
    digest = digest_run(run)
    environment = Environment(
        loader=PackageLoader(str(__package__), "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shortened"] = _shortened
    page = environment.get_template("page.html").render(
        run=digest,
        name=run.path.name,
        figures=_figures(digest),
        trend=trend(digest),
        diagnoses=diagnose(digest),
        panels=panels(digest),
        frame=charts,
    )
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], page)


def _figures(digest: Digest) -> dict[str, str]:
    summary, figures = digest.summary, {}
    if summary.validation:
        rates = {entry.step: entry.pass_rate for entry in summary.validation}
        ends = sorted({min(rates), max(rates)})
        name = f"pass rate on {summary.validation[-1].tasks} held-out tasks"
        figures[name] = " → ".join(f"{rates[step]:.0%}" for step in ends)
    figures["steps"] = f"{summary.steps} of {summary.max_steps}"
    figures["answers sampled"] = f"{sum(tally.samples for tally in digest.steps.values()):,}"
    timers = digest.curve("timing_s/step") + digest.curve("timing_s/testing")
    figures["in steps and validation"] = str(timedelta(seconds=round(sum(s for _, s in timers))))
    return figures


def _shortened(text: str) -> str:
    """Both ends: an answer's end shows whether it was cut off."""
    if len(text) <= _MOST_CHARS:
        return text
    half, left_out = _MOST_CHARS // 2, len(text) - _MOST_CHARS
    return f"{text[:half]}\n[{left_out:,} characters left out]\n{text[-half:]}"
