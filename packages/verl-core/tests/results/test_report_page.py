"""`magnon-verl report`, with its page opened in a real browser."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core.report import charts, render_report

MARKUP = (
    "\n</pre></details><script>document.title='ran'</script><img src=x.png onerror=alert(1)>"
    "<style>body{display:none}</style>{{ 7*7 }} &lt; `code` \"'<!--"
)
METRICS = {
    "reward/mean": 0.5,
    "reward/component/sim": 0.25,
    "reward/component/format": 1,
    "response_length/mean": 12,
    "actor/kl_loss": 0.02,
    "actor/pg_loss": -0.1,
    "critic/vf_loss": 0.3,
    "actor/lm_ce": 2,
    "actor/sdpo_jsd": 0.04,
    "actor/trace_replay_dpo": 0.6,
    "timing_s/step": 8,
    "timing_s/gen": 5,
    "timing_s/update_actor": 2,
    "timing_s/testing": 2,
}


@pytest.fixture
def show(cli, browser):
    def open_report(run, **options):
        result = cli("report", run.path)
        assert (result.returncode, result.stdout) == (0, f"{run.path / 'report.html'}\n"), result
        browser.open(run.path / "report.html", **options)
        return browser

    return open_report


def test_the_page_draws_every_curve_and_needs_nothing_else(make_run, show):
    page = show(make_run(["PFTT FFFF"] * 3 + ["PPPT PPFF"] * 3, metrics=METRICS))
    legends = dict(
        page.each("figure", "[e.firstElementChild.innerText, e.lastElementChild.innerText]")
    )
    assert {title: " ".join(legend.split()) for title, legend in legends.items()} == {
        "Pass rate": "held out 75% training 62%",
        "Reward components": "reward 0.5 format 1 sim 0.25",
        "Verdict reasons": "pass 38% mismatch 44% truncated 19%",
        "Groups, by their rewards": "varied 75% all fail 25%",
        "Time of each step, in seconds": (
            "generate and score 50% update 20% validation 20% other 10%"
        ),
        "Answer length, in tokens": "mean 12",
        "KL": "from the reference 0.02",
        "Policy loss": "policy -0.1",
        "Value loss": "critic 0.3",
        "Likelihood loss": "lm_ce 2",
        "Distillation loss": "sdpo_jsd 0.04",
        "Preference loss": "trace_replay_dpo 0.6",
    }
    assert min(page.each("svg g", "e.getBoundingClientRect().width")) > 100
    first, last = page.each(
        "figure:first-child g:first-of-type circle", "e.getBoundingClientRect().y"
    )
    assert last < first - 50
    assert page.each("dd")[:3] == ["25% → 75%", "6 of 6", "48"]
    assert page.each("#truncated code")[0] == "training.max_response_tokens"
    assert page.each("[src], [href]", "e.src || e.href") == ["data:,"]
    assert page.value("performance.getEntriesByType('resource').length") == 0
    assert page.each(".grid", "getComputedStyle(e).display") == ["grid"]


def test_an_answer_opens_to_its_prompt_and_feedback_and_can_be_filtered(make_run, show):
    page = show(make_run(["FFFP"]))
    assert not any(page.each("pre", "e.checkVisibility()"))
    page.click("summary")
    assert page.each("details[open] pre") == ["Design it.0", "answer F0", "y was 0."]
    for button, classes in {
        "passed": {"pass"},
        "others": {"fail"},
        "all": {"pass", "fail"},
    }.items():
        page.click(f"#show-{button}")
        assert set(page.each("details", "e.checkVisibility() && e.className")) - {False} == classes


def test_model_text_stays_text(make_run, show):
    fields = {"response": (MARKUP, "\x00\u202e"), "feedback": MARKUP, "reason": MARKUP}
    metrics = {f"reward/component/{MARKUP}": 1}
    run = make_run(["FFFF"] * 2, sample=fields, prompt=MARKUP, metrics=metrics, finish=False)
    run.finish("failed", MARKUP)
    page = show(run)
    assert page.each("details pre")[:4] == [MARKUP + "0", MARKUP, r"\x00\u202e", MARKUP]
    assert page.each("script, img, body style", "e.tagName") == ["SCRIPT"]  # the page's own
    assert page.value("document.title") == f"demo: {run.path.name}"
    assert page.each(".alert") == [MARKUP]


def test_a_huge_answer_is_shortened_and_fits_a_narrow_window(make_run, show):
    page = show(make_run(["F"], sample={"response": "start" + "x" * 10**6 + "end"}), width=500)
    page.click("summary")
    answer = page.each("details[open] pre")[1]
    assert (answer[:5], answer[-3:], len(answer) < 7000) == ("start", "end", True)
    assert page.value("document.documentElement.scrollWidth") <= 500


def test_a_live_run_is_reported_up_to_its_last_whole_line(make_run, show):
    run = make_run(["PF"] * 2, metrics=METRICS, finish=False)
    for file in (run.rewards_file, run.metrics_file):
        file.write_bytes(file.read_bytes() + b'{"step": 3, "sta')
    with run.locked():
        page = show(run)
    assert page.each("h1 .status") == ["running"]
    assert page.each("dd")[2] == "4"
    assert page.each(".alert") == []


def test_a_run_killed_before_its_first_step_says_so(make_run, show):
    page = show(make_run([], finish=False))
    assert page.each("h1 .status") == ["failed"]
    assert "was killed" in page.each(".alert")[0]


def test_a_damaged_file_is_read_as_far_as_it_goes(make_run):
    run = make_run(["PF"] * 2)
    run.rewards_file.write_bytes(run.rewards_file.read_bytes() + b"\0\0\0\n")
    page = render_report(run)
    assert "only up to here: rewards.jsonl:5" in page
    assert "answer F1" in page


def test_a_long_run_gives_a_small_page(make_run):
    run = make_run(["PF"], metrics=METRICS)
    for file in (run.rewards_file, run.metrics_file):
        text = file.read_text()
        file.write_text("".join(text.replace('"step":1,', f'"step":{n},') for n in range(1, 5001)))
    assert len(render_report(run)) < 800_000


def test_a_folder_that_is_no_run_is_bad_input(cli, tmp_path):
    result = cli("report", tmp_path)
    assert (result.returncode, "is not a run directory" in result.stderr) == (2, True)


def test_a_report_needs_no_torch(make_run):
    check = (
        "import sys; from magnon_verl.core.cli.report import *;"
        "render_report(RunDirectory(sys.argv[1])); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check, make_run(["PF"]).path], check=True)


@given(st.dictionaries(st.integers(0, 10**6), st.floats(-1e30, 1e30), min_size=1))
def test_any_curve_stays_inside_its_chart(values):
    chart = charts.line_chart("any", {"curve": sorted(values.items())})
    assert 2 <= len(chart.y_ticks) <= 9
    for mark in chart.series[0].marks:
        assert charts.LEFT <= mark.x <= charts.RIGHT
        assert charts.TOP <= mark.y <= charts.BOTTOM


def test_a_lost_summary_and_absurd_metrics_still_give_a_page(make_run):
    run = make_run(["PF"] * 2, metrics={"reward/mean": 0.5, "timing_s/gen": 7.25})
    lines = run.metrics_file.read_text()
    run.metrics_file.write_text(lines.replace(":0.5,", ":1.7e308,").replace(":7.25}", ":NaN}"))
    run.summary_file.write_text("")
    page = render_report(run)
    assert "summary.json is missing or cannot be read" in page
    assert "2 of 100" in page
