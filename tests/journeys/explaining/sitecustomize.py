"""On PYTHONPATH, this makes a process and all its children note how SQLite plans each statement that they run."""

import functools
import json
import os
import sqlite3
from pathlib import Path

_explained = set()


class Explaining(sqlite3.Connection):
    def execute(self, sql, parameters=()):
        if sql not in _explained and sql.split()[0] in ("SELECT", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE"):
            _explained.add(sql)
            plan = [step for *_, step in super().execute(f"EXPLAIN QUERY PLAN {sql}", parameters)]
            with Path(os.environ["PLANS"], f"{os.getpid()}.jsonl").open("a") as file:
                file.write(json.dumps([" ".join(sql.split()), plan]) + "\n")
        return super().execute(sql, parameters)


sqlite3.connect = functools.partial(sqlite3.connect, factory=Explaining)
