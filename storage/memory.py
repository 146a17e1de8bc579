"""Which helpers, in different batches, stand for the same row of data.

A row is tied to earlier ones by its digest, and by `same_as` when it came from a results workbook. Following
`same_as` to its end leads to the holder: the one helper whose state and journal say what has been done.
"""

from sqlite3 import Connection
from typing import NamedTuple

from storage import batches


class Holder(NamedTuple):
    row_id: int  # the pending row that asks
    row_claimed: bool
    named: bool  # reached through the row's own `same_as`, and not by its digest
    id: int
    state: str
    claimed: bool
    ended: float | None
    digest: bytes | None
    shape: bytes
    run_id: int
    run_code: str


def remember(db: Connection, batch_id: int) -> None:
    # Sorted, the index is written once from end to end and not at random.
    db.execute(
        """INSERT INTO memory SELECT digest, nth, id FROM sheet_rows
           WHERE id BETWEEN ? AND ? AND fields IS NOT NULL ORDER BY 1, 2""",
        batches.span(batch_id),
    )


def keep_places(db: Connection, batch_id: int) -> None:
    """Identical rows are told apart by their order, which sorting a results workbook must not change."""
    db.execute(
        """UPDATE sheet_rows SET nth = earlier.nth FROM helpers JOIN sheet_rows AS earlier ON earlier.id = helpers.same_as
           WHERE helpers.id BETWEEN ? AND ? AND sheet_rows.id = helpers.id
           AND earlier.digest = sheet_rows.digest AND earlier.nth != sheet_rows.nth""",
        batches.span(batch_id),
    )


def holders(db: Connection, ids: tuple[int, int]) -> list[Holder]:
    """For the pending rows between two ids of one batch."""
    rows = db.execute(
        """WITH RECURSIVE link (row_id, row_claimed, named, other_id) AS (
               SELECT id, claimed, 1, same_as FROM helpers
               WHERE id BETWEEN ?1 AND ?2 AND state = 'pending' AND same_as IS NOT NULL
               UNION
               SELECT h.id, h.claimed, 0, m.helper_id
               FROM helpers h CROSS JOIN sheet_rows s ON s.id = h.id
               CROSS JOIN memory m ON m.digest = s.digest AND m.nth = s.nth AND m.helper_id >> 32 != h.id >> 32
               WHERE h.id BETWEEN ?1 AND ?2 AND h.state = 'pending'
               UNION
               SELECT row_id, row_claimed, named, o.same_as FROM link JOIN helpers o ON o.id = other_id
               WHERE o.same_as IS NOT NULL)
           SELECT row_id, row_claimed, named, o.id, o.state, o.claimed, o.ended, s.digest, b.shape, b.run_id, r.code
           FROM link CROSS JOIN helpers o ON o.id = other_id CROSS JOIN sheet_rows s ON s.id = o.id
           CROSS JOIN batches b ON b.id = o.batch_id CROSS JOIN runs r ON r.id = b.run_id
           WHERE o.same_as IS NULL AND o.batch_id != ?1 >> 32 AND NOT b.dry_run AND (named OR o.claimed)
           ORDER BY row_id, o.id""",
        ids,
    )
    return [Holder(*row) for row in rows]


def holder_of(db: Connection, helper_id: int) -> int:
    while (row := db.execute("SELECT same_as FROM helpers WHERE id = ?", (helper_id,)).fetchone()) and row[0]:
        helper_id = row[0]
    return helper_id


def link(db: Connection, helper_id: int, same_as: int | None) -> None:
    db.execute("UPDATE helpers SET same_as = ? WHERE id = ?", (same_as, helper_id))


def mark_claimed(db: Connection, helper_id: int) -> None:
    db.execute("UPDATE helpers SET claimed = 1 WHERE id = ?", (helper_id,))


def count_as_bad(db: Connection, helper_id: int, change: int) -> None:
    db.execute("UPDATE tallies SET bad = bad + ? WHERE batch_id = ? >> 32", (change, helper_id))
