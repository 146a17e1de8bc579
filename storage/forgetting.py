"""What becomes of the rows of an expired run. Each goes, or is cut down to what the memory of rows needs of it.

A row that another names in `same_as` stays for as long as that one does, so no chain ever loses a link.
"""

from sqlite3 import Connection
from typing import NamedTuple

from storage import batches, memory

_ROWS_AT_ONCE = 500
_ROWS_A_BATCH_COUNTS_FOR = 10
_AMONG = "IN (SELECT value FROM json_each(?))"


class _Row(NamedTuple):
    id: int
    state: str
    claimed: bool
    same_as: int | None
    ended: float | None
    is_named: bool

    @property
    def may_go_on(self) -> bool:
        return bool(self.claimed) and self.same_as is None and self.state not in ("succeeded", "skipped")


def _rows(db: Connection, first: int, last: int, most: int = 1) -> list[_Row]:
    query = """SELECT id, state, claimed, same_as, ended, EXISTS (SELECT 1 FROM helpers o WHERE o.same_as = h.id)
               FROM helpers h WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?"""
    return list(map(_Row._make, db.execute(query, (first, last, most))))


def clear_some_rows(db: Connection, run_id: int, after: int, now: float) -> int | None:
    """The id that it has reached, or None if there was nothing beyond `after`."""
    reached, room = after, _ROWS_AT_ONCE
    query = "SELECT min(id) FROM batches WHERE run_id = ? AND id >= ?"
    while room > 0 and (batch_id := db.execute(query, (run_id, (reached + 1) >> 32)).fetchone()[0]):
        batch, (first, last) = batches.get(db, batch_id), batches.span(batch_id)
        rows = [] if _stays_whole(db, batch, now) else _rows(db, max(first, reached + 1), last, room)
        _clear(db, batch, rows, now)
        reached = rows[-1].id if len(rows) == room else last
        room -= len(rows) + _ROWS_A_BATCH_COUNTS_FOR
        if not _rows(db, first, last):
            batches.delete_some_rows(db, batch_id, 1)
    return reached if reached != after else None


def _stays_whole(db: Connection, batch: batches.Batch, now: float) -> bool:
    """A row that goes on takes its own batches with it, and may read the log of one that its run began earlier."""
    if batch.parent_id == batch.run_id:
        query = """SELECT 1 FROM batches b WHERE run_id = ?1 AND id > ?2 AND remembered_for IS NOT NULL
                   AND EXISTS (SELECT 1 FROM tallies WHERE batch_id = b.id AND failed - bad + unknown + cancelled)
                   AND parent_id = ?1 AND ?3 < remembered_for + (SELECT ended FROM runs WHERE id = ?1)"""
        return bool(db.execute(query, (batch.run_id, batch.id, now)).fetchone())
    while parent := next(iter(_rows(db, batch.parent_id, batch.parent_id)), None):
        batch = batches.get(db, parent.id >> 32)
        if parent.may_go_on and _is_remembered(db, batch, parent, now):
            return True
    return False


def _is_remembered(db: Connection, batch: batches.Batch, row: _Row, now: float) -> bool:
    if row.is_named:
        return True
    if batch.remembered_for is None or batch.dry_run:
        return False
    if row.same_as is not None:  # its cells may differ from its holder's, and then only this row leads there
        holder_id = memory.holder_of(db, row.id)
        row = next(iter(_rows(db, holder_id, holder_id)), row)
    return bool(row.claimed) and (row.ended or now) + batch.remembered_for > now


def _clear(db: Connection, batch: batches.Batch, rows: list[_Row], now: float) -> None:
    kept = {row for row in rows if _is_remembered(db, batch, row, now)}
    gone = [row.id for row in rows if row not in kept]
    finished = [row.id for row in kept if not row.may_go_on]
    for statement, ids in (
        ("DELETE FROM journal WHERE run_id {}", gone + finished),
        ("UPDATE helpers SET outputs = NULL, details = NULL, error = NULL WHERE id {}", finished),
        ("UPDATE sheet_rows SET cells = x'', fields = x'' WHERE id {} AND length(cells)", finished),
        (
            "DELETE FROM memory WHERE (digest, nth, helper_id) IN (SELECT digest, nth, id FROM sheet_rows WHERE id {})",
            gone,
        ),
        ("DELETE FROM helpers WHERE id {}", gone),
        ("DELETE FROM sheet_rows WHERE id {}", gone),
    ):
        if ids:
            db.execute(statement.format(_AMONG), (str(ids),))
