"""Writes formats/N.sql, a used database in today's format: `python -m tests.storage.make_dump`.

Run it when a release adds a migration. The dump of a format that has been released is never made again.
"""

import asyncio
import contextlib
import sqlite3
import tempfile
from pathlib import Path

from engine.records import database_path
from tests.engine.desk import Desk, numbered
from tests.servers.api import Api

FORMATS = Path(__file__).parent / "formats"
WORKFLOWS = {
    "send": """
        batch: {remember: 36500d}
        steps:
          - http: {connection: api, method: POST, path: "/first/{{id}}"}
          - http: {connection: api, method: POST, path: "/second/{{id}}"}
    """,
    "sleep": """
        steps:
          - {id: seen, table: {create: [Name], name: contacts}}
          - table: {to: "{{seen--table}}", add: {Name: Ana}}
          - {id: nap, wait: {for: 36500d}}
    """,
}


async def use(desk):
    for name, text in WORKFLOWS.items():
        desk.workflow(name, text)
    desk.api.answer = lambda request: 400 if request.path == "/second/4" else 200
    await desk.run("send", numbered(2))
    await desk.run("send", [["id"], [3], [4]])
    sleeper, engine = await desk.start("sleep"), await desk.engine()
    while not (await engine.records.run(sleeper.id)).steps[-1].until:
        await engine.db.writer.durable()


async def use_and_close(desk):
    try:
        await use(desk)
    finally:
        await desk.close()


def main():
    with tempfile.TemporaryDirectory() as home, Api() as api:
        asyncio.run(use_and_close(Desk(Path(home), api)))
        with contextlib.closing(sqlite3.connect(database_path(Path(home)))) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            lines = ["PRAGMA auto_vacuum = INCREMENTAL;", *db.iterdump(), f"PRAGMA user_version = {version};\n"]
    (FORMATS / f"{version}.sql").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
