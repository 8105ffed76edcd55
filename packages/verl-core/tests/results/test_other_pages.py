"""The pages of evaluations and comparisons, and the search in every page, in a real browser."""

import json

import pytest

from magnon_verl.core.runs import RunWriter, Validation
from magnon_verl.core.runs.records import Recheck

ATTACK = (
    "\"'></pre></details></title></svg></script></style><script>document.title='ran'</script>"
    "<img src=x onerror=\"document.title='ran'\"><style>body{display:none}</style>{{ 7*7 }}<!--"
)


def hostile(field):
    return f"[{field}]{ATTACK}"


SAMPLE = {name: hostile(name) for name in ("response", "feedback", "reason")}
SAMPLE["components"] = {hostile("component"): 1}
TASKS = {
    "prompt": hostile("prompt"),
    "tags": lambda n: {hostile("tag"): f"{hostile('value')}{n % 2}"},
}
SHARED_FIELDS = ["response", "feedback", "reason", "prompt", "tag", "value", "id"]


def rename_tasks(folder):
    for file in folder.rglob("*.jsonl"):
        file.write_text(file.read_text().replace('"task0"', json.dumps(hostile("id"))))


def add_finding(folder):
    fields = {"status": "fail", "score": 0, "reason": hostile("finding"), "feedback": ATTACK}
    finding = Recheck(step=1, task_id=hostile("id"), response=ATTACK, **fields)
    RunWriter(folder).add_rechecks("<img src=x onerror=alert(1)>", [finding])


@pytest.fixture
def show(command, browser, tmp_path):
    def open_page(*arguments, width=1300):
        status, _, err = command(*arguments, "-o", tmp_path / "page.html")
        assert status == 0, err
        browser.open(tmp_path / "page.html", width)
        return browser

    return open_page


def assert_only_text(page, fields, scripts):
    text = page.value("document.body.textContent")
    assert [field for field in fields if hostile(field) not in text] == []
    assert page.value("document.title") != "ran"
    assert page.each("script, img, body style, [onerror]", "e.tagName") == ["SCRIPT"] * scripts
    assert page.value("document.querySelector('main').checkVisibility()")
    assert page.value("performance.getEntriesByType('resource').length") == 0


def test_every_field_of_a_run_stays_text(make_run, show):
    run = make_run(["PF FP"] * 2, sample=SAMPLE, **TASKS)
    run.add_validation(2, [], "set", Validation(step=2, pass_rate=0, tasks=1))
    run.stop_early(hostile("stop"))
    info = json.loads(run.run_file.read_text())
    info["base_model"]["name"], info["recipe_name"] = hostile("model"), hostile("recipe")
    run.run_file.write_text(json.dumps(info | {"packages": {hostile("package"): ATTACK}}))
    run.summary_file.write_text(
        run.summary_file.read_text().replace('"set"', json.dumps(hostile("set")))
    )
    rename_tasks(run.path)
    add_finding(run.path)
    page = show("report", run.path)
    more = ["stop", "model", "recipe", "package", "set", "finding"]
    assert_only_text(page, SHARED_FIELDS + more, scripts=1)
    page.click("select[name=tag] option:last-child")
    assert set(visible(page, "task")) == {"task1", "task3"}


def test_every_field_of_an_evaluation_stays_text(make_evaluation, show):
    setup = {"model": hostile("model"), hostile("option"): hostile("setting")}
    folder = make_evaluation("PF FP", sample=SAMPLE, setup=setup, **TASKS)
    rename_tasks(folder)
    add_finding(folder)
    more = ["model", "option", "setting", "component", "finding"]
    assert_only_text(show("report", folder), SHARED_FIELDS + more, scripts=1)


def test_every_field_of_a_comparison_stays_text(make_evaluation, show):
    sides = [
        make_evaluation(
            groups,
            sample=SAMPLE,
            setup={"model": hostile("model"), hostile("option"): groups},
            versions={hostile("reward"): {hostile("tool"): groups}},
            **TASKS,
        )
        for groups in ("P F", "F P")
    ]
    for side in sides:
        rename_tasks(side)
    page = show("compare", sides[0].rename(sides[0].with_name("<img src=x>")), sides[1])
    assert_only_text(page, [*SHARED_FIELDS, "model", "option", "reward", "tool"], scripts=0)
    assert "<img src=x>" in page.value("document.title")


def test_a_comparison_shows_both_answers_side_by_side(make_evaluation, show):
    page = show("compare", make_evaluation("F P P"), make_evaluation("P P F"))
    assert page.each("#gained summary b, #lost summary b") == ["task0", "task2"]
    page.click("#gained summary")
    assert page.each("#gained pre") == ["Design it.0", "answer F0", "y was 0.", "answer P0"]
    left, right = page.each("#gained .sides > div", "e.getBoundingClientRect().toJSON()")
    assert (left["top"], left["right"] < right["left"]) == (right["top"], True)


def test_both_reports_give_pass_rates_by_tag(make_run, make_evaluation, show):
    def cells(folder):
        page = show("report", folder, width=500)
        assert page.value("document.documentElement.scrollWidth") <= 500
        return page.each("#tags table:first-child tr", "[...e.cells].map(c => c.textContent)")

    by_parity = {"tags": lambda n: {"level": n % 2}}
    rows = cells(make_evaluation("PP PF PF FF", **by_parity))
    assert [row[:3] for row in rows[1:]] == [["0", "2", "75.0%"], ["1", "2", "25.0%"]]
    head, _, odd = cells(make_run(["PF FF", "PP PF"], **by_parity).path)
    assert dict(zip(head, odd, strict=True)) == {
        "level": "1",
        "training, step 1": "0.0% of 2",
        "training, step 2": "50.0% of 2",
        "held out, step 0": "0.0% of 2",
        "held out, step 2": "50.0% of 2",
    }


def visible(page, key):
    return page.each("#answers details:not([hidden])", f"e.dataset.{key}")


def test_the_search_box_narrows_the_answers(make_run, show):
    run = make_run(["PF FT", "PP PF S", "FF"])
    page = show("report", run.path)
    assert len(visible(page, "task")) == 11 + 8
    page.click("select[name=split] option[value=train]")
    page.type("input[name=step]", "2-3")
    assert sorted(visible(page, "step")) == ["2"] * 5 + ["3"] * 2
    page.type("input[name=text]", "Y WAS")
    assert sorted(visible(page, "task")) == ["task0", "task0", "task1"]
    page.type("input[name=task]", "task1")
    assert page.each("output") == ["1 of the 19 here fit."]
    page.click("select[name=reason] option[value=ok]")
    assert visible(page, "task") == []
    assert visible(show("report", run.path, "--reason", "cpu_limit"), "task") == ["task2"]


def test_a_page_of_many_samples_still_holds_the_rare_ones(make_run, show):
    page = show("report", make_run(["PPPPFFFF " * 50] * 3 + ["S"] + ["PPPPFFFF " * 50] * 3).path)
    assert len(visible(page, "task")) == 100
    page.click("#more")
    assert len(visible(page, "task")) == 200
    page.click("select[name=reason] option[value=cpu_limit]")
    assert visible(page, "step") == ["4"]
