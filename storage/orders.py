"""What is left of a retry, or of a word on unknown rows, that takes more than one transaction.

An order is an entry in the run's journal, so it outlives a kill. The run does no step while it has one.
"""

from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from storage import journal

SETTLE, RETRY = ":settle", ":retry"


class Order(NamedTuple):
    given: float
    done: bool = False  # the word on unknown rows


def give(db: Connection, run_id: int, key: str, order: Order) -> None:
    journal.PUT.run(db, [(run_id, key, "ordered", 0, msgspec.msgpack.encode(order))])


def get(db: Connection, run_id: int, key: str) -> Order | None:
    found = journal.at_keys(db, run_id, [key])
    return msgspec.msgpack.decode(found[0].entry, type=Order) if found else None


def drop(db: Connection, run_id: int, *keys: str) -> None:
    for key in keys:
        db.execute("DELETE FROM journal WHERE run_id = ? AND key = ?", (run_id, key))
