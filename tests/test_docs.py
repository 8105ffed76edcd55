"""Runs the manual. A page's `sh` and `python` blocks run in order, in a folder of their own.

A block that begins with `# file: NAME` is saved instead. Commands in `console` blocks need a GPU,
a user's files or minutes of training; of those, only the subcommand and its options are checked.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from magnon_verl.core.cli.main import application

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("packages/*/README.md")]
BLOCK = re.compile(r"^(`{3,})(\w*)\n(.*?)^\1$", re.MULTILINE | re.DOTALL)
RUNNERS = {"sh": ["bash", "-euo", "pipefail"], "python": [sys.executable]}

pages = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))


@pages
def test_the_examples_run(page, tmp_path):
    folder, script = tmp_path / "work", tmp_path / "example"
    folder.mkdir()
    (folder / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {
        "PATH": path,
        "XDG_STATE_HOME": str(tmp_path),
        "XDG_DATA_HOME": str(tmp_path),
    }
    for _, language, text in BLOCK.findall(page.read_text()):
        if named := re.match(r"# file: (\S+)\n", text):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(text[named.end() :])
        elif language in RUNNERS:
            script.write_text(text)
            with (tmp_path / "output").open("w+") as output:
                command = [*RUNNERS[language], script]
                done = subprocess.run(command, cwd=folder, env=env, stdout=output, stderr=output)
            assert done.returncode == 0, f"{text}\n{(tmp_path / 'output').read_text()[-3000:]}"


@pages
def test_commands_that_cannot_run_here_use_options_that_exist(page):
    blocks = [
        text for _, language, text in BLOCK.findall(page.read_text()) if language == "console"
    ]
    lines = re.sub(r" #.*", "", "\n".join(blocks)).replace("\\\n", " ")
    for line in re.findall(r"(?<![\w/-])magnon-verl ([a-z][^\n|#&;>]*)", lines):
        name, *words = shlex.split(line)
        command = get_command(application(name))
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {option for p in command.params for option in (*p.opts, *p.secondary_opts)}
        used = {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}
        assert used <= known | {"--help"}, line


def test_the_reference_is_what_the_code_says():
    folder = ROOT / "docs" / "reference"
    for name, text in runpy.run_path(str(folder / "generate.py"))["pages"]().items():
        assert (folder / name).read_text() == text, "Run `python docs/reference/generate.py`."


def test_the_readme_and_the_guides_stay_short():
    pages = [ROOT / "README.md", *ROOT.glob("docs/guides/*.md")]
    assert sum(len(page.read_text().split()) for page in pages) < 8000


def test_the_architecture_page_names_each_of_cores_folders():
    core = ROOT / "packages/verl-core/src/magnon_verl/core"
    folders = {path.parent.name for path in core.glob("[a-z]*/__init__.py")}
    page = (ROOT / "docs" / "architecture.md").read_text()
    assert set(re.findall(r"^\| `(\w+)/` \|", page, re.MULTILINE)) == folders


@pages
def test_links_lead_to_files(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text())):
        assert (page.parent / target).exists(), target


@pages
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", BLOCK.sub("", page.read_text()))
    for file, anchor in links:
        text = (page.parent / file if file else page).read_text()
        headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text).lower(), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
        assert anchor in anchors, f"{file}#{anchor}"
