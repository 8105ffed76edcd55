"""Rule decks: layers, a routing stack and rules, kept as TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from magnon_verl.core import InputError, Settings, explain
from magnon_verl.core.files import read_text

_SHIPPED = Path(__file__).with_name("decks")

_WORDING = {
    "width": "{layers} must be at least {nm} nm wide",
    "space": "{layers} shapes must be at least {nm} nm apart",
    "square": "{layers} must be a square of exactly {nm} nm",
    "area": "each {layers} shape must have an area of at least {nm2} nm^2",
    "hole_area": "each hole in {layers} must have an area of at least {nm2} nm^2",
    "enclosure": "{by} must cover {layers} and extend {nm} nm beyond it on all sides",
    "enclosure_if_on": "{layers} that lies on {by} must be {nm} nm inside it on all sides",
    "end_enclosure": "{by} must extend {nm} nm beyond {layers} on two opposite sides",
}

_GdsNumber = Annotated[int, Field(ge=0, lt=2**16)]


class Layer(Settings):
    """A drawn layer: its GDS layer and datatype, and its colour in pictures."""

    gds: tuple[_GdsNumber, _GdsNumber]
    colour: str = Field(default="#888888", pattern=r"^#[0-9a-fA-F]{6}$")


class Rule(Settings):
    """One check on the union of `layers`. `value` is in micrometres, squared for an area."""

    check: Literal[
        "width",
        "space",
        "square",
        "area",
        "hole_area",
        "enclosure",
        "enclosure_if_on",
        "end_enclosure",
    ]
    layers: tuple[str, ...] = Field(min_length=1)
    by: str | None = None
    value: float = Field(ge=0, le=10_000)

    @model_validator(mode="after")
    def _enclosures_name_the_outer_layer(self) -> Self:
        if ("enclosure" in self.check) != (self.by is not None):
            raise ValueError("`by` names the outer layer of an enclosure, and of nothing else")
        return self

    @property
    def demand(self) -> str:
        """What the rule asks for, in words."""
        return _WORDING[self.check].format(
            layers=" or ".join(self.layers),
            by=self.by,
            nm=f"{self.value * 1e3:g}",
            nm2=round(self.value * 1e6),
        )


class Deck(Settings):
    """The rules of one process."""

    format_version: Literal[1] = 1
    """The version of the deck's format."""
    grid: float = Field(default=0.001, gt=0, le=1000)
    """The manufacturing grid, in micrometres."""
    stack: tuple[str, ...] = ()
    """Conductors and the cuts between them, alternating. Each connects to its neighbours."""
    layers: dict[str, Layer] = Field(min_length=1)
    rules: dict[str, Rule] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_known_layers(self) -> Self:
        users = {"stack": self.stack} | {
            f"rule {name}": (*rule.layers, *filter(None, [rule.by]))
            for name, rule in self.rules.items()
        }
        for user, names in users.items():
            if unknown := [name for name in names if name not in self.layers]:
                raise ValueError(f"{user} names the layer {unknown[0]!r}, which is not in `layers`")
        return self


def shipped_decks() -> list[str]:
    """The names of the decks that come with the package."""
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load_deck(name: str) -> Deck:
    """A shipped deck by its name, or a deck file by its path."""
    path = _SHIPPED / f"{name}.toml" if name in shipped_decks() else Path(name)
    if not path.is_file():
        known = ", ".join(shipped_decks())
        raise InputError(f"Unknown deck {name!r}: give one of {known}, or a deck's TOML file.")
    try:
        return Deck.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}.") from None
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}.") from None
