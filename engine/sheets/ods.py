"""The details of an ODS file: hidden rows, merged cells, leading zeros, and the real extent of each sheet."""

import re
import zipfile

from engine.sheets.details import Details, refuse_strays, scan
from engine.sheets.grid import MOST_COLUMNS, MOST_ROWS, too_many_columns, too_many_rows

_PADDED = re.compile(r"0[0-9 -]*[0-9]")


def read_ods_details(archive: zipfile.ZipFile) -> dict[str, Details]:
    """Of every sheet, by name: calamine loads them all on opening the file, so a stray cell in any is too costly."""
    sheets = _Sheets()
    with archive.open("content.xml") as stream:
        scan(stream, sheets.start, sheets.text)
    sheets.end_sheet()
    return sheets.found


class _Sheets:
    """One element can stand for many equal rows or cells, so the position is a range of each."""

    _rows: range
    _indexes: range

    def __init__(self) -> None:
        self.found: dict[str, Details] = {}
        self._start_sheet("")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("table:table-cell", "table:covered-table-cell"):
            first = self._indexes.stop
            self._indexes = range(first, first + int(attributes.get("table:number-columns-repeated", 1)))
            self._is_number = attributes.get("office:value-type") == "float"
            if "office:value-type" in attributes:
                self._note_value()
            if (height := int(attributes.get("table:number-rows-spanned", 1))) > 1:
                self._details.merges.append((self._rows.start, first, self._rows.start + height - 1))
        elif tag == "table:table-row":
            self._rows = range(self._rows.stop, self._rows.stop + int(attributes.get("table:number-rows-repeated", 1)))
            self._indexes = range(0)
            self._is_hidden = attributes.get("table:visibility") in ("collapse", "filter")
        elif tag == "table:table":
            self.end_sheet()
            self._start_sheet(attributes.get("table:name", ""))
            self.found[self._name] = self._details

    def text(self, shown: str) -> None:
        """A number's text is how the sheet shows it, which gives away a format such as 00000."""
        if self._is_number and _PADDED.fullmatch(shown):
            formats = self._details.formats.get(self._rows.start, {})
            formats |= dict.fromkeys(self._indexes, re.sub("[0-9]", "0", shown))
            self._details.formats |= dict.fromkeys(self._rows, formats)

    def end_sheet(self) -> None:
        refuse_strays(self._name, self._lowest, self._widest, self._filled)

    def _start_sheet(self, name: str) -> None:
        self._name, self._details = name, Details()
        self._rows, self._indexes = range(1), range(0)
        self._is_hidden = self._is_number = False
        self._lowest, self._widest, self._filled = (0, 0), (0, 0), 0

    def _note_value(self) -> None:
        row, index = self._rows.stop - 1, self._indexes.stop - 1
        if row > MOST_ROWS + 1:
            raise too_many_rows()
        if index >= MOST_COLUMNS:
            raise too_many_columns(row, index)
        self._filled += 1
        if index > self._widest[1]:
            self._widest = row, index
        if row > self._lowest[0]:
            self._lowest = row, index
            if self._is_hidden:
                self._details.hidden.update(self._rows)
