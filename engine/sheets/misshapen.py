"""Rows whose cells may each be fine, but which are not rows of the table."""

from engine.sheets.cells import address, text_of
from engine.sheets.contract import Problem
from engine.sheets.grid import Page

_OVERLONG = "the row has more cells than the header"
_REPEATED = "the row repeats the header"


def fail_overlong_rows(page: Page, beyond: range, error_column: int | None = None) -> None:
    """In a CSV an unquoted separator moves every later cell along, so none of the row can be trusted.

    A results workbook has a column for the surplus. There only the rows that failed for this cause are held to it.
    """
    for index in beyond:
        for at, cell in enumerate(page.columns[index]):
            if cell is None or at in page.problems:
                continue
            if error_column is None or _OVERLONG in text_of(page.columns[error_column][at]):
                mend = "Put quotes around a cell that holds the separator, or give this column a header"
                page.fail(at, address(page.numbers[at], index), f"{_OVERLONG}. {mend}", _OVERLONG)


def fail_repeated_headers(page: Page, header: dict[int, str]) -> None:
    """Exports that were pasted together bring their headers with them."""
    if len(header) > 1 and header[last := max(header)] in page.columns[last]:
        for at, number in enumerate(page.numbers):
            if all(text_of(page.columns[index][at]).lstrip("\ufeff") == cell for index, cell in header.items()):
                page.problems[at] = [Problem(f"row {number}", _REPEATED, _REPEATED)]
