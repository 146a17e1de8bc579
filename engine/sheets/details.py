"""What calamine does not tell about a sheet, and what a pass over the sheet's XML therefore has to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat

from engine.errors import Refused
from engine.sheets.cells import Formats, address
from engine.values import Value

Merge = tuple[int, int, int]  # first row, column index, last row

# Calamine holds every cell of the rectangle around the values, filled or not.
_HARMLESS_AREA, _SPARSEST = 4_000_000, 50


@dataclass
class Details:
    """Rows go by the sheet's own numbers."""

    hidden: set[int] = field(default_factory=set)
    formats: dict[int, Formats] = field(default_factory=dict)
    formulas: dict[int, list[int]] = field(default_factory=dict)
    corrections: dict[int, dict[int, Value]] = field(default_factory=dict)  # cells that calamine would misread
    merges: list[Merge] = field(default_factory=list)
    never_calculated: bool = False  # the program that wrote the file left its formulas to whoever opens it


def scan(stream: IO[bytes], start: Callable[[str, dict[str, str]], None], text: Callable[[str], None]) -> None:
    """Calls `start` for each element and `text` for each piece of text."""
    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.CharacterDataHandler = start, text
    parser.StartDoctypeDeclHandler = _refuse_doctype
    rest = stream.read(64).lstrip()
    while block := stream.read(2**18):
        # Each piece ends with a tag, so that no number arrives in two halves.
        piece, bracket, tail = block.rpartition(b">")
        parser.Parse(rest + piece + bracket)
        rest = tail
    parser.Parse(rest, True)


def refuse_strays(sheet: str, lowest: tuple[int, int], widest: tuple[int, int], filled: int) -> None:
    """`lowest` and `widest` are the row and the column index of the farthest cells that hold a value."""
    if lowest[0] * (widest[1] + 1) > max(_HARMLESS_AREA, _SPARSEST * filled):
        strays = " and ".join(dict.fromkeys([address(*lowest), address(*widest)]))
        raise Refused(
            f"Sheet '{sheet}' is nearly empty, yet reaches as far as {strays}. "
            "Delete the stray cells outside the table, or save the table as CSV."
        )


def _refuse_doctype(*_: object) -> None:
    raise ValueError("a sheet declares XML entities")
