"""The importer `lightcone-scenario`: a user's own drills as task rows."""

from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import ValidationError

from magnon_verl.core import Importer, InputError, Settings, TaskRow, explain
from magnon_verl.core.files import DocumentError, load_document, read_text
from magnon_verl.lightcone import rendering
from magnon_verl.lightcone.scenario import DrillTask, Scenario

_SUFFIXES = (".yaml", ".yml", ".json")


class ScenarioOptions(Settings):
    """`multi_turn` makes rows for the environment."""

    multi_turn: bool = False
    """Makes rows for the environment, in which the model must open the documents."""


class ScenarioImporter(Importer[ScenarioOptions]):
    """A drill scenario in YAML or JSON, or a folder of them."""

    options_type = ScenarioOptions

    def rows(
        self, path: Path, options: ScenarioOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        paths = [path]
        if path.is_dir():
            found = (
                p for p in path.rglob("[!.]*") if p.suffix.lower() in _SUFFIXES and p.is_file()
            )
            paths = sorted(found)
        for file in paths:
            scenario = read_scenario(file)
            task = DrillTask(scenario=scenario).model_dump(mode="json", exclude_defaults=True)
            yield TaskRow.model_validate(
                {
                    "id": scenario.id or file.stem,
                    "env" if options.multi_turn else "reward": "lightcone.drill",
                    "prompt": rendering.prompt(scenario, multi_turn=options.multi_turn),
                    "task": task,
                    "solution": rendering.solution(scenario, multi_turn=options.multi_turn),
                }
            )


def read_scenario(path: Path) -> Scenario:
    """Raises `InputError`, naming the file and the line or field."""
    try:
        document = load_document(read_text(path), max_chars=2**22, decimals_as_text=True)
        if not isinstance(document, dict):
            found = "is empty" if document is None else "is not a mapping of keys"
            raise DocumentError(f"it {found}; `magnon-verl lightcone example` prints a scenario.")
        return Scenario.model_validate(document)
    except DocumentError as error:
        raise InputError(f"{path}: {error}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
