import pytest
from typer.testing import CliRunner

from magnon_verl.core.data.generate import generate
from magnon_verl.lightcone.commands import app
from magnon_verl.lightcone.importers import ScenarioImporter, ScenarioOptions


@pytest.fixture(scope="session")
def tasks():
    def make(count=1, seed=0, **options):
        rows = generate(
            "lightcone.drill", train_size=count, test_size=0, seed=seed, options=options
        )
        return [row for _, row in rows]

    return make


@pytest.fixture
def imported(tmp_path):
    """The example scenario as a row, after one replacement in its text."""

    def make(old="", new="", **options):
        text = CliRunner().invoke(app, ["example"]).stdout
        assert old in text
        (tmp_path / "drill.yaml").write_text(text.replace(old, new, 1))
        (row,) = ScenarioImporter().rows(tmp_path, ScenarioOptions(**options), print)
        return row

    return make
