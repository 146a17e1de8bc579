"""An `export` step's rows, which are written exactly or not at all."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from engine.errors import BadValue, shorten
from engine.sheets.contract import Records
from engine.sheets.workbooks.tables import write_table
from engine.sheets.workbooks.zips import Member, write_zip
from engine.values import Value

# A sign alone, as in a phone number or a handle, runs nothing. With a function, a program or a reference, it can.
_FORMULA = re.compile(r"\s*(=|[+\-@].*?([|!=&]|[^\W\d_][\d._]*+\s*+\())", re.DOTALL)


def write_rows(path: Path, source: Records, name: str, formulas: str) -> None:
    """In the format of the path's suffix. sales.xlsx.zip holds sales.xlsx, and sales.zip holds sales.csv."""
    if path.suffix == ".zip":
        inner = PurePosixPath(name).stem
        inner += "" if inner.lower().endswith((".csv", ".xlsx", ".jsonl")) else ".csv"
        unpacked = path.with_suffix(PurePosixPath(inner).suffix.lower())
        try:
            write_rows(unpacked, source, inner, formulas)
            write_zip(path, [Member(inner, unpacked)])
        finally:
            unpacked.unlink(missing_ok=True)
        return
    is_checked = path.suffix == ".csv" and formulas == "refuse"
    rows = _without_formulas(source) if is_checked else (cells for _, cells in source)
    write_table(path, source.headers, rows, guard=formulas == "guard")


def _without_formulas(source: Records) -> Iterator[list[Value]]:
    for header in filter(_FORMULA.match, source.headers):
        raise _formula("The header", header)
    for number, cells in source:
        for header, cell in zip(source.headers, cells, strict=True):
            if isinstance(cell, str) and _FORMULA.match(cell):
                raise _formula(f"Row {number}, {header}:", cell)
        yield cells


def _formula(place: str, text: str) -> BadValue:
    fault = (
        "would run as a formula if the CSV were opened in a spreadsheet. Export as .xlsx, or add `formulas: keep` "
        "if a program reads the file, or `formulas: guard` to put an apostrophe before it"
    )
    return BadValue(f"{place} '{shorten(text)}' {fault}", f"A cell {fault}")
