"""The details of an XLSX sheet: hidden rows, number formats, formulas, long ids, and its real extent."""

import posixpath
import re
import zipfile
from typing import IO
from xml.etree import ElementTree

from engine.sheets.cells import Bad, Formats
from engine.sheets.details import Details, refuse_strays, scan
from engine.sheets.grid import MOST_COLUMNS, MOST_ROWS, too_many_columns, too_many_rows

_TRUE = ("1", "true")
_DRESSING = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General', re.IGNORECASE)


def read_xlsx_details(archive: zipfile.ZipFile, sheet: str) -> Details:
    parts = {name.replace("\\", "/").lstrip("/").lower(): name for name in archive.namelist()}

    def parse(part: str) -> ElementTree.Element:
        return ElementTree.fromstring(archive.read(parts[part]).lstrip())

    book_part = min((part for part in parts if posixpath.basename(part) == "workbook.xml"), key=len)
    folder, book = posixpath.dirname(book_part), parse(book_part)
    links = parse(posixpath.join(folder, "_rels/workbook.xml.rels"))
    entry = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
    link_id = next(value for key, value in entry.items() if key.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id).replace("\\", "/").lower()
    sheet_part = target if target in parts else posixpath.normpath(posixpath.join(folder, target)).lstrip("/")
    styles_part = posixpath.join(folder, "styles.xml")

    with archive.open(parts[sheet_part]) as stream:
        details = _scan_sheet(sheet, stream, _number_formats(parse(styles_part)) if styles_part in parts else {})
    details.never_calculated = any(entry.get("fullCalcOnLoad") in _TRUE for entry in book.iterfind("{*}calcPr"))
    return details


def _number_formats(styles: ElementTree.Element) -> dict[str | None, str]:
    """The format of each cell style that has one, by the style's number as a cell writes it."""
    from openpyxl.styles.numbers import BUILTIN_FORMATS

    codes: dict[str | None, str | None] = {str(number): code for number, code in BUILTIN_FORMATS.items()}
    codes |= {entry.get("numFmtId"): entry.get("formatCode") for entry in styles.iterfind("{*}numFmts/{*}numFmt")}
    used = (codes.get(style.get("numFmtId")) for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(number): code for number, code in enumerate(used) if code and code.lower() != "general"}


def _scan_sheet(sheet: str, stream: IO[bytes], styles: dict[str | None, str]) -> Details:
    """One pass over the sheet's XML. The handlers run for every cell, hence closures and not methods."""
    details = Details()
    calendar = {code for code in styles.values() if _is_calendar(code)}
    indexes: dict[str, int] = {}
    cell: dict[str, str] = {}
    formats: Formats = {}
    earlier_formats: Formats = {}
    row, index, filled, tag = 0, -1, 0, ""
    lowest, widest = (0, 0), (0, 0)

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal cell, index, filled, tag, lowest, widest
        tag = name.partition(":")[2] if ":" in name else name
        if tag == "c":
            cell = attributes
            if letters := cell.get("r", "").rstrip("0123456789"):
                if letters not in indexes:
                    indexes[letters] = _column_index(letters)
                index = indexes[letters]
            else:
                index += 1
        elif tag == "v" or tag == "is" or tag == "f":
            filled += 1
            if tag == "f":
                details.formulas.setdefault(row, []).append(index)
            if code := styles.get(cell.get("s", "0")):
                formats[index] = code
            if row > lowest[0]:
                lowest = row, index
            if index > widest[1]:
                widest = row, index
                if index >= MOST_COLUMNS:
                    raise too_many_columns(row, index)
        elif tag == "row":
            end_row()
            start_row(attributes)

    def start_row(attributes: dict[str, str]) -> None:
        nonlocal row, index
        row, index = int(attributes.get("r", row + 1)), -1
        if row > MOST_ROWS + 1:
            raise too_many_rows()
        if attributes.get("hidden") in _TRUE or attributes.get("ht") in ("0", "0.0"):
            details.hidden.add(row)

    def end_row() -> None:
        nonlocal formats, earlier_formats
        if formats:
            if formats != earlier_formats:  # most rows share one dict
                earlier_formats = formats
            details.formats[row], formats = earlier_formats, {}

    def text(digits: str) -> None:
        if (len(digits) > 15 or digits[0] == "-") and tag == "v" and cell.get("t", "n") == "n":
            if digits[0] == "-" and formats.get(index) in calendar:
                impossible = Bad("#VALUE!", "error", "stands for a negative date or time")
                details.corrections.setdefault(row, {})[index] = impossible
            elif 15 < len(digits) < 100 and digits.removeprefix("-").isdecimal():
                details.corrections.setdefault(row, {})[index] = int(digits)

    scan(stream, start, text)
    end_row()
    refuse_strays(sheet, lowest, widest, filled)
    return details


def _is_calendar(code: str) -> bool:
    """A date or a time of day. A duration, such as `[h]:mm`, may well be negative."""
    return not re.search(r"(?i)\[(h+|m+|s+)\]", code) and bool(re.search(r"(?i)[dmyhs]", _DRESSING.sub("", code)))


def _column_index(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1
