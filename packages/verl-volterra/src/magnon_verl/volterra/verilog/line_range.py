"""The type of a task's `hole`."""

from typing import Annotated

from pydantic import AfterValidator, ValidationInfo


def _lies_in_the_reference(lines: tuple[int, int], info: ValidationInfo) -> tuple[int, int]:
    if not (reference := info.data.get("reference")):
        raise ValueError("needs a `reference`")
    count = reference.count("\n") + 1
    if not 1 <= lines[0] <= lines[1] <= count:
        raise ValueError(f"must be [first, last], within the reference's {count} lines")
    return lines


LineRange = Annotated[tuple[int, int], AfterValidator(_lies_in_the_reference)]
