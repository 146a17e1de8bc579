"""Finds rows that an earlier version of the workflow ran.

A row's digest is made of the columns that the workflow uses, in their types. Editing the workflow can change those,
and then no digest would match, and the same file would run all over again. So such batches are compared by their cells.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from engine.names import name_of, unhyphenated
from engine.packing import unpack
from engine.runs.forecast import unpack_report
from engine.sheets.contract import CheckedRow, Report
from engine.sheets.repeats import digests
from storage import memory
from storage.database import Connection


class FormerReadings:
    def __init__(self, db: Connection, workflow: str, remembered_for: float, ours: Report) -> None:
        self._rows: dict[tuple[int, ...], defaultdict[bytes, list[int]]] = {}  # by our columns that are compared
        since = time.time() - remembered_for
        for batch_id, packed in memory.batches_since(db, workflow, since):
            theirs = unpack_report(packed)[0]
            is_same_work = theirs.identity == ours.identity or theirs.is_keyed or ours.is_keyed
            if is_same_work and _basis(theirs) != _basis(ours) and (places := _shared_places(ours, theirs)):
                found = self._rows.setdefault(tuple(places), defaultdict(list))
                for helper_id, cells in memory.remembered_cells(db, batch_id, since):
                    found[_digest(cells, list(places.values()))].append(helper_id)

    def links(self, rows: Sequence[CheckedRow]) -> Iterator[tuple[int, int]]:
        """Each row's number, with the earlier helper that had the same cells. Each of those stands for one row."""
        for row in rows if self._rows else ():
            matches = (found.get(_digest(row.cells, places)) for places, found in self._rows.items())
            if earlier := next(filter(None, matches), None):
                yield row.number, earlier.pop()


def _basis(report: Report) -> object:
    return report.identity, sorted(report.names), {name: kind for name, (_, kind) in report.identifying.items()}


def _shared_places(ours: Report, theirs: Report) -> dict[int, int]:
    """Each of our columns that tells rows apart, with the same column of theirs."""
    their_headers = {_plain(header): place for place, header in enumerate(theirs.columns)}
    their_places = their_headers | {_plain(name): place for name, (place, _) in theirs.identifying.items()}
    wanted = {place: _plain(name) for name, (place, _) in ours.identifying.items()}
    if not wanted or any(name not in their_places for name in wanted.values()):
        # What is left of them might be too little to tell rows apart, so every column in common must agree.
        wanted = {place: _plain(header) for place, header in enumerate(ours.columns)} | wanted
    return {place: their_places[name] for place, name in sorted(wanted.items()) if name in their_places}


def _plain(header: str) -> str:
    return unhyphenated(name_of(header))


def _digest(packed_cells: bytes, places: Sequence[int]) -> bytes:
    cells = unpack(packed_cells)[0]
    return digests(b"", [[cells[place]] for place in places], 1)[0]
