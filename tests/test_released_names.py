"""Programs written against a release go on importing what they did."""

import ast
import importlib
import re
from pathlib import Path

import pytest

from magnon_verl.core import _moved

ROOT = Path(__file__).parent.parent
LINES = Path(__file__).with_name("released_names.txt").read_text().splitlines()[1:]
RELEASED = {module: names for module, *names in map(str.split, LINES)}
MOVED = Path(_moved.__path__[0])
OLD_PATHS = {
    ".".join(("magnon_verl.core", *file.relative_to(MOVED).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): file
    for file in sorted(MOVED.glob("*/**/*.py"))
}


@pytest.mark.parametrize("module", RELEASED)
def test_a_released_module_has_its_released_names(module):
    exec(f"from {module} import {', '.join(RELEASED[module] or ['__name__'])}", {})


@pytest.mark.parametrize("module", OLD_PATHS)
def test_an_old_path_imports_and_holds_no_logic(module):
    assert Path(importlib.import_module(module).__file__) == OLD_PATHS[module]
    _, *statements = ast.parse(OLD_PATHS[module].read_text()).body
    assert all(isinstance(statement, ast.ImportFrom) for statement in statements)


def test_the_project_itself_uses_no_old_path():
    old = re.compile("(" + "|".join(map(re.escape, OLD_PATHS)) + r")\b")
    files = [
        file
        for folder in ("packages", "docs", "examples", "benchmarks", "tests")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".md", ".toml", ".yaml", ".in")
    ]
    assert len(files) > 100
    exempt = "compatibility.md"
    assert [f for f in files if f.name != exempt and old.search(f.read_text("utf-8"))] == []
