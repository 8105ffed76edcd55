"""Finds a recipe by name or path, and applies overrides to it."""

import difflib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import BaseModel, JsonValue, ValidationError

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.readers import read_text
from magnon_verl.core.machinery.readers.documents import DocumentError, load_document
from magnon_verl.core.protocol.errors import InputError, PluginError, explain
from magnon_verl.core.recipes.schema import RECIPE_FORMAT, Recipe

# Their keys hold dots, so they are kept flat.
_FLAT = ("reward_aliases", "reward_config", "verl")
_ORIGINS = ("generator", "path", "mix")
_MAX_EXTENDS = 8


def recipe_file(recipe: str | Path) -> Path:
    """The file of a registered recipe, or the path itself."""
    name = str(recipe)
    if isinstance(recipe, Path) or "/" in name or name.endswith((".yaml", ".yml")):
        return Path(recipe).expanduser()
    path = Path(str(resources.files(registry.load("recipes", name)))) / f"{name}.yaml"
    if not path.is_file():
        package = registry.package_of(registry.entry_point("recipes", name))
        raise PluginError(f"The package {package} registers the recipe {name!r} but lacks {path}.")
    return path


def load_recipe(recipe: str | Path, overrides: Mapping[str, JsonValue] | None = None) -> Recipe:
    """A checked recipe. Overrides have dotted keys; a mapping sets only the keys that it holds."""
    path = recipe_file(recipe)
    fields = _fields(path, depth=0)
    for key, value in (overrides or {}).items():
        # Hydra's mark for a new key means something only on VeRL's settings.
        dotted = key.replace("+verl.", "verl.+", 1).lstrip("+")
        _override(fields, dotted.split("."), value)
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"Recipe {recipe}: {explain(error)}.{_hint(error)}") from None


def _fields(path: Path, depth: int) -> dict[str, Any]:
    try:
        given = load_document(read_text(path))
    except DocumentError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(given, dict):
        raise InputError(f"{path}: a recipe is a YAML mapping, with `base_model` and `dataset`.")
    version = given.get("format_version", RECIPE_FORMAT)
    if isinstance(version, int) and version > RECIPE_FORMAT:
        raise InputError(f"{path} is in recipe format {version}. Upgrade magnon-verl-core.")
    fields: dict[str, Any] = {}
    if parent := given.pop("extends", None):
        if depth == _MAX_EXTENDS:
            raise InputError(f"{path}: `extends` goes round in a circle.")
        fields = _fields(path.parent / recipe_file(str(parent)), depth + 1)
    fields["name"] = path.stem
    for key, value in given.items():
        _override(fields, key.split("."), value)
    return fields


def _override(fields: dict[str, Any], keys: list[str], value: Any) -> None:
    if keys == ["dataset"] and isinstance(value, str):
        keys = ["dataset", "path"]
    elif keys == ["dataset"] and isinstance(value, list):
        keys = ["dataset", "mix"]
    if isinstance(value, dict) and (value or len(keys) == 1) and not _is_one_value(keys):
        # An origin clears the options of the one before it, so it goes first.
        for key in sorted(value, key=lambda key: (key not in _ORIGINS, key != "importer")):
            _override(fields, [*keys, *key.split(".")], value[key])
        return
    if keys[0] in _FLAT and len(keys) > 1:
        keys = [keys[0], ".".join(keys[1:])]
    elif keys[0] == "dataset" and len(keys) == 2 and keys[1] in _ORIGINS and value:
        _forget_other_origin(fields.get("dataset"), keys[1], value)
    elif keys == ["dataset", "importer"]:
        _forget_other_importer(fields.get("dataset"), value)
    for key in keys[:-1]:
        if not isinstance(fields.get(key), dict):
            fields[key] = {}
        fields = fields[key]
    # An alias and the setting that it stands for may both be given: the later one wins.
    fields.pop(keys[-1], None)
    fields[keys[-1]] = value


def _is_one_value(keys: list[str]) -> bool:
    """Whether a mapping here is a plugin's own setting, whose keys may hold dots."""
    if keys[0] == "reward_config":
        return len(keys) > 1 and ".".join(keys[1:]) not in registry.names("rewards")
    return len(keys) > 2 and keys[:2] in (["env", "settings"], ["dataset", "options"])


def _forget_other_origin(dataset: object, origin: str, value: object) -> None:
    if not isinstance(dataset, dict) or dataset.get(origin) == value:
        return
    if origin == "path" and dataset.get("importer"):
        # The same importer reads the new path.
        dataset.pop("generator", None)
        dataset.pop("mix", None)
    elif any(dataset.get(key) for key in _ORIGINS):
        for key in (*_ORIGINS, "importer", "options", "test_path"):
            dataset.pop(key, None)


def _forget_other_importer(dataset: object, importer: object) -> None:
    if isinstance(dataset, dict) and dataset.get("importer") != importer and dataset.get("path"):
        dataset.pop("options", None)


def _hint(error: ValidationError) -> str:
    known = _keys(Recipe, "")
    for finding in error.errors():
        if finding["type"] == "extra_forbidden":
            key = ".".join(map(str, finding["loc"]))
            close = [other for other in known if other.endswith(f".{finding['loc'][-1]}")]
            if close := close or difflib.get_close_matches(key, known, n=1, cutoff=0.7):
                return f" Did you mean {close[0]}?"
            return " VeRL's own settings start with `verl.`."
    return ""


def _keys(model: type[BaseModel], prefix: str) -> list[str]:
    keys = []
    for name, field in model.model_fields.items():
        keys.append(prefix + name)
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            keys += _keys(field.annotation, f"{prefix}{name}.")
    return keys
