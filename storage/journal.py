"""What each step of each run did. An intent is an entry in the state `sending`."""

import json
from collections.abc import Iterable, Iterator
from sqlite3 import Connection
from typing import NamedTuple

from storage.bulk import Bulk

AGAIN, AFRESH = 1, 2
IN_DOUBT = "state IN ('sending', 'unknown') AND NOT redo"

PUT = Bulk("INSERT OR REPLACE INTO journal (run_id, key, state, redo, entry) {values}")
VISIT = Bulk("INSERT OR REPLACE INTO latest_visits (run_id, address, key) {values}")
REDO = Bulk("UPDATE journal SET redo = max(redo, 1) FROM ({values}) AS v WHERE run_id = v.column1 AND key = v.column2")
# A step and all that is nested in it: "1", "1[3]/0" and "1.0/2", but neither "10" nor the later visit "1~1".
REWIND = Bulk(
    f"""UPDATE journal SET redo = {AFRESH} FROM ({{values}}) AS v
        WHERE run_id = v.column1 AND key >= v.column2 AND key < v.column2 || char(127)
        AND substr(key, length(v.column2) + 1, 1) NOT GLOB '[0-9~]' AND state NOT IN ('sending', 'unknown')"""
)


class Stored(NamedTuple):
    key: str
    state: str
    redo: int
    entry: bytes


def of_run(db: Connection, run_id: int) -> list[Stored]:
    return [
        Stored(*row) for row in db.execute("SELECT key, state, redo, entry FROM journal WHERE run_id = ?", (run_id,))
    ]


def of_runs(db: Connection, run_ids: Iterable[int]) -> dict[int, list[Stored]]:
    found: dict[int, list[Stored]] = {}
    query = "SELECT run_id, key, state, redo, entry FROM journal WHERE run_id IN (SELECT value FROM json_each(?))"
    for run_id, *stored in db.execute(query, (str(list(run_ids)),)):
        found.setdefault(run_id, []).append(Stored(*stored))
    return found


def mentioning(db: Connection, first: int, last: int, words: tuple[str, ...]) -> Iterator[tuple[int, Stored]]:
    """The finished steps, in a span of runs, whose entry holds one of the words. Of rows, only those that succeeded."""
    query = f"""SELECT run_id, key, state, redo, entry FROM journal
                WHERE run_id BETWEEN ? AND ? AND state = 'succeeded' AND NOT redo
                AND ({" OR ".join(["instr(entry, ?)"] * len(words))})
                AND NOT EXISTS (SELECT 1 FROM helpers WHERE id = run_id AND helpers.state != 'succeeded')
                ORDER BY run_id, key"""
    return ((run_id, Stored(*row)) for run_id, *row in db.execute(query, (first, last, *map(str.encode, words))))


def keys_of(db: Connection, run_id: int) -> list[str]:
    """One row, however long the journal."""
    keys = db.execute("SELECT group_concat(key, ' ') FROM journal WHERE run_id = ?", (run_id,)).fetchone()[0]
    return str(keys or "").split()


def latest_visits(db: Connection, run_id: int) -> dict[str, str]:
    """The key of each step that has been in a loop or visited again, by its address."""
    return dict(db.execute("SELECT address, key FROM latest_visits WHERE run_id = ?", (run_id,)))


def at_keys(db: Connection, run_id: int, keys: list[str]) -> list[Stored]:
    query = "SELECT key, state, redo, entry FROM journal WHERE run_id = ? AND key IN (SELECT value FROM json_each(?))"
    return [Stored(*row) for row in db.execute(query, (run_id, json.dumps(keys)))]


def in_doubt(db: Connection, run_id: int) -> bool:
    return bool(db.execute(f"SELECT 1 FROM journal WHERE run_id = ? AND {IN_DOUBT}", (run_id,)).fetchone())


def has_effects(db: Connection, run_id: int) -> bool:
    """Whether any step may have been done that a retry would not do again."""
    query = "SELECT 1 FROM journal WHERE run_id = ? AND state IN ('succeeded', 'performed') AND NOT redo"
    return bool(db.execute(query, (run_id,)).fetchone())


def goes_back(db: Connection, run_id: int) -> bool:
    """Whether running it again would repeat finished steps, from a checkpoint or from the start."""
    return bool(db.execute(f"SELECT 1 FROM journal WHERE run_id = ? AND redo = {AFRESH}", (run_id,)).fetchone())


def settle(db: Connection, run_id: int, *, done: bool) -> None:
    """A person's word on the steps in doubt: they happened, or they are to run again."""
    change = "state = 'succeeded'" if done else f"redo = {AGAIN}"
    db.execute(f"UPDATE journal SET {change} WHERE run_id = ? AND {IN_DOUBT}", (run_id,))


def hand_over(db: Connection, from_id: int, to_id: int) -> None:
    db.execute("DELETE FROM journal WHERE run_id = ?", (to_id,))
    db.execute("UPDATE journal SET run_id = ? WHERE run_id = ?", (to_id, from_id))
