"""The task of `volterra.layout_drc`, and the text form of a layout."""

import re
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field, RootModel, model_validator

from magnon_verl.core import Task, final_answer
from magnon_verl.volterra.layout.deck import Deck

_LANGUAGES = ("layout", "text", "txt", "plaintext")
MAX_SHAPES = 2000

# A millimetre: areas and distances then stay well inside KLayout's integers.
_REACH = 1_000_000
_LINE = re.compile(r"(?:rect\s+)?(\w+)" + r"[\s,]+([+-]?[0-9]{1,9})(?:\.0+)?" * 4, re.ASCII)
# Looser than a line that can be read, since a revision with a slip in it is still the answer.
_SHAPE = re.compile(r"^[ \t]*+(?:rect )?[A-Za-z]\w*+(?:[ \t,]++[+-]?[0-9][0-9.]*+){3}", re.M)

_Nanometres = Annotated[int, Field(ge=-_REACH, le=_REACH)]
Corners = tuple[_Nanometres, _Nanometres, _Nanometres, _Nanometres]


class Rect(RootModel[tuple[str, _Nanometres, _Nanometres, _Nanometres, _Nanometres]], frozen=True):
    """`[layer, x0, y0, x1, y1]`: two opposite corners, in nanometres."""

    @model_validator(mode="after")
    def _has_area(self) -> Self:
        x0, y0, x1, y1 = self.corners
        if x0 == x1 or y0 == y1:
            raise ValueError("a rectangle needs a width and a height")
        return self

    @property
    def layer(self) -> str:
        """The name of its layer."""
        return self.root[0]

    @property
    def corners(self) -> Corners:
        """Left, bottom, right and top."""
        _, x0, y0, x1, y1 = self.root
        return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)

    def __str__(self) -> str:
        return " ".join(map(str, self.root))


class LayoutTask(Task):
    """Connect each net's pins, with no short and no broken rule."""

    deck: str | Deck
    """The name of a shipped deck, or a whole deck."""
    nets: dict[str, Annotated[tuple[Rect, ...], Field(min_length=1)]] = Field(min_length=1)
    """The pins of each net. They are part of the layout already."""
    obstacles: tuple[Rect, ...] = ()
    """Shapes that are there already, and that no net may touch."""
    layers: tuple[str, ...] | None = None
    """What the answer may draw on; by default, the deck's routing stack."""
    boundary: Corners | None = None
    """The box that the answer must stay inside."""


class LayoutSyntaxError(ValueError):
    """A line of a layout cannot be read."""


def layout_in(response: str) -> str:
    """The text of the layout in a response."""
    return final_answer(response, _LANGUAGES, fits=_SHAPE.search)


def parse_layout(text: str) -> list[Rect]:
    """Read lines of `LAYER x0 y0 x1 y1`. `#` or `//` starts a comment."""
    shapes: list[Rect] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not (bare := line.partition("#")[0].partition("//")[0].strip()):
            continue
        if not (found := _LINE.fullmatch(bare)):
            raise LayoutSyntaxError(
                f"Line {number} ({bare[:60]!r}) is not `LAYER x0 y0 x1 y1` in whole nanometres."
            )
        if len(shapes) == MAX_SHAPES:
            raise LayoutSyntaxError(f"A layout may have at most {MAX_SHAPES} rectangles.")
        try:
            shapes.append(Rect.model_validate(found.groups()))
        except ValueError:
            raise LayoutSyntaxError(
                f"Line {number}: a rectangle needs a width and a height, "
                f"and must lie within {_REACH} nm of the origin."
            ) from None
    return shapes


def layout_response(shapes: Iterable[Rect]) -> str:
    """A response that draws these shapes."""
    return "```layout\n" + "".join(f"{shape}\n" for shape in shapes) + "```"
