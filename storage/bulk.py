"""Statements that take many rows at once.

`executemany` gives up and retakes the interpreter lock for every row, which beside a busy event loop costs more
than the row. One statement with many VALUES does so once.
"""

import functools
import itertools
import sqlite3
from collections.abc import Sequence
from typing import Any

Row = Sequence[Any]
_MOST_ROWS = 512
_MOST_ROWS_COUNTED_EXACTLY = 32

# With no adapter, sqlite3 searches for one at every blob and NULL, which costs more than storing the value does.
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(type(None), lambda _: None)


class Bulk:
    """`sql` has `{values}` where the rows go. In one commit, statements run in the order that they were defined in."""

    _defined = itertools.count()

    def __init__(self, sql: str) -> None:
        self.sql = sql
        self.order = next(self._defined)

    def run(self, db: sqlite3.Connection, rows: Sequence[Row]) -> None:
        done = 0
        while done < len(rows):
            if (count := len(rows) - done) > _MOST_ROWS_COUNTED_EXACTLY:
                count = min(_MOST_ROWS, 1 << count.bit_length() - 1)  # which keeps prepared statements few
            values = list(itertools.chain.from_iterable(rows[done : done + count]))
            statement = _spelled_out(self.sql, count, len(rows[0]))
            try:
                db.execute(statement, values)
            except UnicodeEncodeError:  # half a character in one row's error would fail every commit from now on
                db.execute(
                    statement, [v.encode(errors="replace").decode() if isinstance(v, str) else v for v in values]
                )
            done += count


@functools.cache
def _spelled_out(sql: str, count: int, width: int) -> str:
    row = f"({','.join('?' * width)})"
    return sql.format(values="VALUES " + ",".join([row] * count))
