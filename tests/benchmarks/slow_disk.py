"""`rowcall`, with each commit slowed as by a cloud disk. It leaves the number of commits in commits.txt."""

import functools
import sqlite3
import sys
import time
from pathlib import Path

from bot.cli import main

DELAY = 0.005


class SlowConnection(sqlite3.Connection):
    commits = 0

    def execute(self, sql, parameters=()):
        if sql == "COMMIT":
            SlowConnection.commits += 1
            time.sleep(DELAY)
        return super().execute(sql, parameters)


if __name__ == "__main__":
    sqlite3.connect = functools.partial(sqlite3.connect, factory=SlowConnection)
    status = main()
    Path("commits.txt").write_text(str(SlowConnection.commits))
    sys.exit(status)
