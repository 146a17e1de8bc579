"""Which helpers, in different batches, stand for the same row of data.

A row is tied to earlier ones by its digest, and by `same_as` when it came from a results workbook. Following
`same_as` to its end leads to the holder: the one helper whose state and journal say what has been done.
"""

import itertools
from collections.abc import Iterator, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from storage import batches


class Asker(NamedTuple):
    """A row that is about to run."""

    id: int
    claimed: bool
    same_as: int | None
    digest: bytes | None
    nth: int


class Holder(NamedTuple):
    asker_id: int
    named: bool  # reached through the asker's own `same_as`, and not by its digest
    id: int
    state: str
    claimed: bool
    ended: float | None
    digest: bytes | None
    shape: bytes
    run_id: int
    run_code: str


class Named(NamedTuple):
    """The row that a `Rowcall Run` cell names."""

    workflow: str
    run_code: str
    digest: bytes | None
    nth: int


def remember(db: Connection, batch_id: int, part: int, parts: int) -> None:
    """Sorted, and parted by digest, so that the index is written once from end to end and not at random."""
    low, high = (bytes([256 * edge // parts]) if edge < parts else b"\xff" * 256 for edge in (part, part + 1))
    db.execute(
        """INSERT INTO memory SELECT digest, nth, id FROM sheet_rows
           WHERE id BETWEEN ? AND ? AND digest >= ? AND digest < ? AND fields IS NOT NULL ORDER BY 1, 2""",
        (*batches.span(batch_id), low, high),
    )


def has_rivals(db: Connection, workflow: str, batch_id: int) -> bool:
    """Whether any other batch could hold one of this batch's rows."""
    query = "SELECT 1 FROM batches WHERE workflow = ? AND remembered_for IS NOT NULL AND id != ?"
    return bool(db.execute(query, (workflow, batch_id)).fetchone())


def batches_since(db: Connection, workflow: str, since: float) -> list[tuple[int, bytes]]:
    """The ids and reports of those that were started for real and may still be remembered, oldest first."""
    return db.execute(
        """SELECT b.id, report FROM batches b CROSS JOIN runs r ON r.id = b.run_id
           WHERE b.workflow = ?1 AND remembered_for IS NOT NULL AND report IS NOT NULL AND NOT b.dry_run
           AND r.started IS NOT NULL AND coalesce(r.ended, ?2) >= ?2 ORDER BY b.id""",
        (workflow, since),
    ).fetchall()


def remembered_cells(db: Connection, batch_id: int, since: float) -> Iterator[tuple[int, bytes]]:
    """Of the rows that ran or still may; those that succeeded come last."""
    return db.execute(
        """SELECT id, cells FROM helpers JOIN sheet_rows USING (id)
           WHERE id BETWEEN ?1 AND ?2 AND length(fields) AND length(cells) AND (claimed OR same_as IS NULL)
           AND coalesce(ended, ?3) >= ?3 ORDER BY state = 'succeeded', id DESC""",
        (*batches.span(batch_id), since),
    )


def named(db: Connection, helper_id: int) -> Named | None:
    row = db.execute(
        """SELECT b.workflow, r.code, digest, nth FROM helpers h JOIN sheet_rows USING (id)
           JOIN batches b ON b.id = h.batch_id JOIN runs r ON r.id = b.run_id WHERE h.id = ?""",
        (helper_id,),
    ).fetchone()
    return Named(*row) if row else None


def askers(db: Connection, ids: tuple[int, int]) -> list[Asker]:
    query = f"""SELECT {", ".join(Asker._fields)} FROM helpers JOIN sheet_rows USING (id)
                WHERE id BETWEEN ? AND ? AND state = 'pending'"""
    return [Asker(*row) for row in db.execute(query, ids)]


def holders(db: Connection, asking: Sequence[Asker]) -> list[Holder]:
    """In the order of the askers, and oldest first for each."""
    if not asking:
        return []
    rows = db.execute(
        f"""WITH RECURSIVE asker ({", ".join(Asker._fields)}) AS (VALUES {",".join(["(?,?,?,?,?)"] * len(asking))}),
            link (asker_id, named, other_id) AS (
                SELECT id, 1, same_as FROM asker WHERE same_as IS NOT NULL
                UNION
                SELECT a.id, 0, m.helper_id FROM asker a CROSS JOIN memory m
                ON m.digest = a.digest AND m.nth = a.nth AND m.helper_id >> 32 != a.id >> 32
                UNION
                SELECT asker_id, named, o.same_as FROM link JOIN helpers o ON o.id = other_id
                WHERE o.same_as IS NOT NULL
                UNION
                -- The row that it was corrected from never ran, but another upload of that row may have.
                SELECT asker_id, 0, m.helper_id FROM link CROSS JOIN helpers o ON o.id = other_id
                CROSS JOIN sheet_rows s ON s.id = o.id CROSS JOIN memory m ON m.digest = s.digest AND m.nth = s.nth
                WHERE named AND NOT o.claimed AND o.same_as IS NULL)
            SELECT asker_id, max(named), o.id, o.state, o.claimed, o.ended, s.digest, b.shape, b.run_id, r.code
            FROM link CROSS JOIN helpers o ON o.id = other_id CROSS JOIN sheet_rows s ON s.id = o.id
            CROSS JOIN batches b ON b.id = o.batch_id CROSS JOIN runs r ON r.id = b.run_id
            WHERE o.same_as IS NULL AND o.id != asker_id AND NOT b.dry_run
            AND (named OR (o.claimed AND o.batch_id != asker_id >> 32))
            GROUP BY asker_id, o.id ORDER BY asker_id, o.id""",
        list(itertools.chain.from_iterable(asking)),
    )
    return [Holder(*row) for row in rows]


def holder_of(db: Connection, helper_id: int) -> int:
    while (row := db.execute("SELECT same_as FROM helpers WHERE id = ?", (helper_id,)).fetchone()) and row[0]:
        helper_id = row[0]
    return helper_id


def link(db: Connection, helper_id: int, same_as: int) -> None:
    db.execute("UPDATE helpers SET same_as = ? WHERE id = ?", (same_as, helper_id))


def become_holder(db: Connection, helper_id: int) -> None:
    db.execute("UPDATE helpers SET same_as = NULL, claimed = 1 WHERE id = ?", (helper_id,))
