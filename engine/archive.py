"""The files that a run or a batch's rows put out, as one ZIP. This runs in a child process."""

import contextlib
import itertools
import time
import unicodedata
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from shutil import copyfileobj

from engine.errors import Refused
from engine.files import FileStore, bare_name
from engine.packing import unpack
from engine.runs.journal import Entry
from engine.values import File, Value
from storage import batches, helpers, journal, runs, schema
from storage.database import Connection

_MAKERS = ("document", "export")
_COMPRESSED = (".pdf", ".docx", ".xlsx", ".zip", ".png", ".jpg", ".jpeg")
Found = Iterator[tuple[File, int | None]]
"""Files, each with the number of its row."""


def write_files(database: Path, run_id: int, batch_id: int | None, path: Path) -> int:
    with contextlib.closing(schema.connect(database, read_only=True)) as db:
        db.execute("BEGIN")
        for found in _named_in_outputs(db, run_id, batch_id), _made_by_steps(db, run_id, batch_id):
            if first := next(found, None):
                return _write(itertools.chain([first], found), FileStore(database.parent), path)
    return 0


def _named_in_outputs(db: Connection, run_id: int, batch_id: int | None) -> Found:
    if batch_id is None:
        outputs = runs.get(db, run_id).outputs
        yield from ((file, None) for file in _files_in(outputs and unpack(outputs)))
        return
    for helper_id, outputs in helpers.outputs_of_batch(db, batch_id):
        yield from ((file, batches.batch_and_number(helper_id)[1]) for file in _files_in(unpack(outputs)))


def _made_by_steps(db: Connection, run_id: int, batch_id: int | None) -> Found:
    first, last = (run_id, run_id) if batch_id is None else batches.span(batch_id)
    for owner, stored in journal.mentioning(db, first, last, _MAKERS):
        entry = Entry.of(stored)
        if entry.kind in _MAKERS and "path" not in (entry.request or {}):  # an export with a path was delivered
            row = None if batch_id is None else batches.batch_and_number(owner)[1]
            yield from ((file, row) for file in _files_in(entry.outputs))


def _files_in(value: Value) -> Iterator[File]:
    if isinstance(value, File):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _files_in(item)


def _write(found: Found, store: FileStore, path: Path) -> int:
    taken: set[str] = set()
    partial = path.with_name(f".{path.name}.part")
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            for row, of_row in itertools.groupby(found, lambda each: each[1]):
                for file in dict.fromkeys(file for file, _ in of_row):
                    member = zipfile.ZipInfo(_distinct(bare_name(file.name), row, taken), time.localtime()[:6])
                    member.file_size, member.external_attr = file.size, 0o644 << 16
                    if not member.filename.lower().endswith(_COMPRESSED):
                        member.compress_type = zipfile.ZIP_DEFLATED
                    with store.path(file).open("rb") as source, archive.open(member, "w") as target:
                        copyfileobj(source, target)
        partial.replace(path)
    except OSError as error:
        raise Refused(f"{path.name} cannot be written: {error.strerror}. Is it open, or the disk full?") from None
    finally:
        partial.unlink(missing_ok=True)
    return len(taken)


def _distinct(name: str, row: int | None, taken: set[str]) -> str:
    """Also where the file system ignores case, so that unpacking overwrites nothing."""
    stem, suffix = PurePosixPath(name).stem, PurePosixPath(name).suffix
    tries = 0
    while (key := unicodedata.normalize("NFC", name).casefold()) in taken:
        tries += 1
        mark = str(len(taken) + tries) if row is None else f"row {row}" if tries == 1 else f"row {row}, {tries}"
        name = f"{stem} ({mark}){suffix}"
    taken.add(key)
    return name
