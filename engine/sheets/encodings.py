"""Which encoding a CSV has. Only Unicode can prove itself; other guesses are shown to the person."""

import codecs
import itertools
import re

from engine.errors import Refused, shorten
from engine.sheets.contract import SheetFile, Unsettled

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_LEGACY = ["cp1252", "cp1250", "cp1251", "cp1254", "cp932", "cp949", "gb18030", "big5"]
_BLOCK = 2**16


def choose_encoding(file: SheetFile, given: str | None) -> tuple[str, str | None]:
    """The encoding, and a note for the card when it is not certain."""
    given = _known(given) if given else None
    sample = _sample(file)
    # A given encoding may be the home's default for old files, so it does not overrule proof.
    if b"\0" not in sample and _decoded(sample, "utf-8") is not None:
        return "utf-8-sig", None

    import chardet

    guess = chardet.detect(sample, include_encodings=_UNICODE + _LEGACY, max_bytes=len(sample))["encoding"]
    guess = codecs.lookup(guess).name if guess else None
    if guess in _UNICODE:
        return guess, None
    if guess and _decoded(sample, guess) == _decoded(sample, "cp1252"):
        guess = "cp1252"  # the two differ in no letter of this file, so there is nothing to ask
    if not (encoding := given or guess):
        raise not_text(file)
    if not given and guess != "cp1252":
        raise unsure_encoding(file, f"{file.name} is not Unicode, and its encoding cannot be told for sure.", guess)
    cell = _sample_cell(sample, encoding)
    return encoding, cell and f"The file is not Unicode and was read as {encoding}. Check that this is right: '{cell}'."


def unsure_encoding(file: SheetFile, cause: str, likeliest: str | None = None) -> Unsettled:
    sample = _sample(file)
    choices: dict[str, str] = {}
    for encoding in filter(None, [likeliest, *_LEGACY]):
        if (cell := _sample_cell(sample, encoding)) and cell not in choices.values():
            choices[encoding] = cell
    readings = "; ".join(f"{encoding} reads '{cell}'" for encoding, cell in list(choices.items())[:4])
    mend = f"Give the encoding ({readings}), or save" if choices else "Save"
    return Unsettled(f"{cause} {mend} the file as CSV UTF-8.", "encoding", choices)


def not_text(file: SheetFile) -> Refused:
    return Refused(f"{file.name} is not a spreadsheet: it holds binary data. Save the table as XLSX or CSV.")


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise Refused(f"'{encoding}' is not an encoding. Give one such as utf-8, cp1252 or shift_jis.") from None
    return codecs.lookup(encoding).name


def _sample(file: SheetFile) -> bytes:
    """The start of the file and the next blocks that are not plain ASCII, however far down they are."""
    with file.path.open("rb") as stream:
        blocks = iter(lambda: stream.read(_BLOCK), b"")
        return next(blocks) + b"".join(itertools.islice((block for block in blocks if not block.isascii()), 3))


def _decoded(sample: bytes, encoding: str) -> str | None:
    try:
        # A sample of whole blocks may end in the middle of a character.
        return codecs.getincrementaldecoder(encoding)().decode(sample, final=len(sample) % _BLOCK > 0)
    except UnicodeError:
        return None


def _sample_cell(sample: bytes, encoding: str) -> str | None:
    """The cell that best shows whether the encoding is right; None if it cannot be."""
    if (text := _decoded(sample, encoding)) is None:
        return None
    cells = itertools.islice(itertools.filterfalse(str.isascii, re.split(r'[,;\t|"\r\n]', text)), 200)
    return shorten(max(cells, key=lambda cell: len({c for c in cell if not c.isascii()}), default="").strip(), 40)
