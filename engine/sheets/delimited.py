"""CSV and TSV, streamed. The separator is worked out; the quoting never is."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import TextIO

from engine.errors import Refused
from engine.sheets.contract import Reading, SheetFile
from engine.sheets.encodings import choose_encoding, not_text, unsure_encoding
from engine.sheets.grid import (
    HEAD_ROWS,
    MOST_CHARACTERS,
    MOST_COLUMNS,
    MOST_ROWS,
    Grid,
    Row,
    too_many_columns,
    too_many_rows,
)
from engine.sheets.titles import first_after_titles, looks_like_data

_SEPARATORS = "\t;|,"  # on a tie the first wins: a comma is the likeliest to be part of a cell
_DECLARATION = re.compile(r'"?sep=([^\w"\r\n])"?[,;\t]*\r?\n?', re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"-?[\d.]+,\d+")
_MOST_RECORDS = 3 * MOST_ROWS  # blank ones included


def open_delimited(file: SheetFile, reading: Reading) -> Grid:
    csv.field_size_limit(MOST_CHARACTERS)
    encoding, note = choose_encoding(file, reading.encoding)
    with _open(file, encoding, errors="replace") as stream:
        declared = _DECLARATION.fullmatch(stream.readline(100))
    with _open(file, encoding, errors="replace") as stream:
        start = stream.read(2**17)
    if "\0" in start:
        raise not_text(file)
    separator = declared[1] if declared else _separator(start, reading.header_row)

    def rows() -> Iterator[Row]:
        number = 0
        with _open(file, encoding) as stream:
            if declared:
                stream.readline()  # a spreadsheet program neither shows nor counts it
            records = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                for number, record in enumerate(itertools.islice(records, _MOST_RECORDS), 1):
                    if len(record) > MOST_COLUMNS:
                        _trim(number, record)
                    if any(cells := [cell.strip() or None for cell in record]):
                        yield number, cells
            except csv.Error as error:
                raise _malformed(file, number + 1, error) from None
            except UnicodeError:
                raise unsure_encoding(file, f"{file.name} is not all in the encoding {encoding}.") from None
        if number == _MOST_RECORDS:
            raise too_many_rows()

    return Grid(rows, delimited=True, notes=[note] if note else [])


def _open(file: SheetFile, encoding: str, errors: str = "strict") -> TextIO:
    return file.path.open(encoding=encoding, errors=errors, newline="")


def _trim(number: int, record: list[str]) -> None:
    for index in range(MOST_COLUMNS, len(record)):
        if record[index].strip():
            raise too_many_columns(number, index)
    del record[MOST_COLUMNS:]


def _malformed(file: SheetFile, number: int, error: csv.Error) -> Refused:
    if "field limit" in str(error):
        fault = f"has a quote that is never closed, or a cell past the limit of {MOST_CHARACTERS:,} characters"
    elif "end of data" in str(error):
        fault = "has a quote that is never closed, or the file was cut short there"
    else:
        fault = "has a quote that is not closed where its cell ends"
    return Refused(f'Row {number} of {file.name} {fault}. Put quotes around a whole cell, and write "" for one inside.')


def _separator(start: str, header_row: int | None) -> str:
    merits = {separator: _merit(start, separator, header_row) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    if merits[best]:
        return best
    # One column. A spreadsheet that writes decimal commas does not quote them.
    return ";" if all(_COMMA_NUMBER.fullmatch(line) for line in start.splitlines() if "," in line) else ","


def _merit(start: str, separator: str, header_row: int | None) -> tuple[int, ...]:
    """How much the text looks like a table when split this way; empty if it is one column."""
    records = csv.reader(io.StringIO(start, newline=""), delimiter=separator, skipinitialspace=True)
    tidy = enumerate(([cell.strip() or None for cell in record] for record in records), 1)
    rows = list(itertools.islice((row for row in tidy if any(row[1]) and row[0] >= (header_row or 0)), HEAD_ROWS))
    if not rows:
        return ()
    number, header = rows[0] if header_row else first_after_titles(rows)
    if len(header) < 2:  # one column; or a title, if a separator that no number holds splits most rows below it
        return (0,) if separator != "," and sum(len(cells) > 1 for _, cells in rows) * 2 > len(rows) else ()
    alike = [len(cells) == len(header) for below, cells in rows if below > number] or [True]
    is_table = alike[0] and sum(alike) * 2 > len(alike)
    return not any(map(looks_like_data, header)), is_table, -number, len(header), sum(alike)
