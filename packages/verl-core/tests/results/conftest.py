"""Run directories made with the trainer's own writer, and a headless Firefox to show pages."""

import json
import os
import subprocess
from contextlib import closing
from datetime import UTC, datetime
from itertools import count

import httpx
import pytest
from downloads import BROWSER

from magnon_verl.core import TaskRow
from magnon_verl.core.cli.main import main
from magnon_verl.core.evaluation.results import Result, ResultFolder, digest
from magnon_verl.core.protocol.run_hook import BaseModelInfo, RunInfo
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.runs import RunWriter, SampleRecord

OUTCOMES = {
    "P": {"status": "pass", "reason": "ok", "score": 1, "components": {"sim": 1, "format": 1}},
    "F": {"status": "fail", "reason": "mismatch", "score": 0, "feedback": "y was 0."},
    "f": {"status": "fail", "reason": "mismatch", "score": 0.3, "components": {"format": 1}},
    "T": {"status": "fail", "reason": "truncated", "score": 0, "finish_reason": "length"},
    "S": {"status": "timeout", "reason": "cpu_limit", "score": 0},
    "E": {"status": "error", "reason": "router_down", "score": None},
    "B": {"status": "error", "reason": "broken_task", "score": None},
}


def records(step, groups, fields):
    return [
        SampleRecord(
            **{"finish_reason": "stop", "response": f"answer {letter}{member}", "tokens": 5}
            | {"step": step, "group": f"{step}-{task}", "task_id": f"task{task}"}
            | {"reward": OUTCOMES[letter]["score"]}
            | OUTCOMES[letter]
            | fields
        )
        for task, group in enumerate(groups.split())
        for member, letter in enumerate(group)
    ]


def task_rows(count, prompt, tags):
    """`tags` gives a task's tags from its number."""
    return [
        TaskRow(id=f"task{n}", reward="sim", prompt=f"{prompt}{n}", tags=tags(n) if tags else {})
        for n in range(count)
    ]


@pytest.fixture
def make_run(tmp_path):
    """A step is a string, with a word for each task and a letter of OUTCOMES for each answer."""
    numbers = count()

    def make(
        steps,
        *,
        recipe=None,
        sample=None,
        metrics=None,
        prompt="Design it.",
        tags=None,
        finish=True,
    ):
        run = RunWriter(tmp_path / f"run{next(numbers)}")
        fields = {"name": "demo", "base_model": "owner/base", "dataset": {"path": "/secret/tasks"}}
        info = RunInfo(
            run_id="r",
            attempt=1,
            started=datetime.now(UTC),
            directory=run.path,
            recipe_name="demo",
            recipe=Recipe.model_validate(fields | (recipe or {})).model_dump(mode="json"),
            device="cpu",
            base_model=BaseModelInfo(name="owner/base", path="/secret/base", revision="abc"),
            data=(),
            packages={"verl": "0.9.1"},
            rewards={"sim": {"icarus": "12"}, "format": {}},
        )
        run.data_folder.mkdir(parents=True)
        for split in ("train", "test"):
            rows = task_rows(50, prompt, tags)
            (run.data_folder / f"{split}.jsonl").write_text("\n".join(r.to_json() for r in rows))
        run.start(info, max(len(steps), 1))
        for step, groups in enumerate(steps, 1):
            if step == 1:
                run.add_validation(0, records(0, "P F F F", sample or {}))
            figures = metrics(step) if callable(metrics) else metrics or {}
            run.add_step(step, figures, records(step, groups, sample or {}))
        if finish:
            run.add_validation(len(steps), records(len(steps), "P P P F", sample or {}))
            run.finish("succeeded")
        return run

    return make


@pytest.fixture
def make_evaluation(tmp_path):
    """`groups` is as one step of `make_run`."""
    numbers = count()

    def make(groups, *, setup=None, versions=None, sample=None, prompt="Design it.", tags=None):
        rows = {row.id: row for row in task_rows(len(groups.split()), prompt, tags)}
        options = {"model": "m", "temperature": 1.0, "seed": 0} | (setup or {})
        with ResultFolder(tmp_path / f"eval{next(numbers)}", options, versions) as folder:
            folder.resume(list(rows.values()))
            for number, record in enumerate(records(0, groups, {})):
                row, fields = rows[record.task_id], dict(record) | (sample or {})
                answer = {"role": "assistant", "content": fields["response"]}
                fields |= {"messages": [*row.messages, answer], "tags": row.tags}
                folder.add(Result(**fields, sample=number, task_digest=digest(row)))
        return folder.path

    return make


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `magnon-verl` in this process, and gives its status, output and error output."""
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


class Browser:
    """The few WebDriver commands that the tests need."""

    def __init__(self, client, program):
        self._client, self._session = client, "/session"
        options = {"moz:firefoxOptions": {"binary": str(program), "args": ["-headless"]}}
        self._session += "/" + self.call("", capabilities={"alwaysMatch": options})["sessionId"]

    def call(self, command, **fields):
        answer = self._client.post(self._session + command, json=fields)
        assert answer.is_success, answer.text
        return answer.json()["value"]

    def open(self, file, width=1300):
        self.call("/window/rect", width=width, height=900)
        self.call("/url", url=file.as_uri())

    def value(self, expression):
        return self.call("/execute/sync", script=f"return {expression}", args=[])

    def each(self, selector, expression="e.textContent"):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.map(e => {expression})")

    def click(self, selector):
        self.call(f"/element/{self._element(selector)}/click")

    def type(self, selector, text):
        self.call(f"/element/{self._element(selector)}/clear")
        self.call(f"/element/{self._element(selector)}/value", text=text)

    def _element(self, selector):
        (element,) = self.call("/element", using="css selector", value=selector).values()
        return element

    def close(self):
        self._client.delete(self._session)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    prefix, home = BROWSER.prefix(), tmp_path_factory.mktemp("firefox")
    variables = {
        "HOME": str(home),
        "LD_LIBRARY_PATH": str(prefix / "lib"),
        "FONTCONFIG_PATH": str(prefix / "etc" / "fonts"),
        "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1",
    }
    command = [BROWSER.path("geckodriver"), "--port=0", "--websocket-port=0"]
    with subprocess.Popen(
        command, env=os.environ | variables, stdout=subprocess.PIPE, text=True
    ) as driver:
        try:
            address = driver.stdout.readline().split()[-1]  # "Listening on HOST:PORT"
            with (
                httpx.Client(base_url=f"http://{address}", timeout=300, trust_env=False) as client,
                closing(Browser(client, prefix / "bin" / "FirefoxApp" / "firefox")) as opened,
            ):
                yield opened
        finally:
            driver.terminate()
