"""What each release stored still opens, migrates and goes on. make_dump.py writes the dumps."""

import contextlib
import sqlite3

import pytest

from engine.records import database_path
from storage import schema, tables
from tests.engine.desk import Desk, counts, numbered
from tests.servers.api import Api
from tests.storage.make_dump import FORMATS, WORKFLOWS


def test_todays_format_has_a_dump():
    assert (FORMATS / f"{len(schema.MIGRATIONS)}.sql").exists(), "Run `python -m tests.storage.make_dump`"


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("*.sql")), ids=lambda dump: dump.name)
async def test_a_stored_home_goes_on(dump, tmp_path):
    database_path(tmp_path).parent.mkdir()
    with contextlib.closing(sqlite3.connect(database_path(tmp_path))) as db:
        db.executescript(dump.read_text())
    with Api() as api:
        async with contextlib.AsyncExitStack() as stack:
            desk = Desk(tmp_path, api)
            stack.push_async_callback(desk.close)
            desk.configure(top='keep = "36500d"')
            desk.workflow("send", WORKFLOWS["send"])
            engine = await desk.engine()
            sleeper, failed, finished = await engine.records.latest()

            assert counts(finished) == {"succeeded": 2}
            assert "name 2" in (await desk.results(finished)).read_text()
            assert (await engine.db.read(tables.named, "sleep", "contacts")).row_count == 1
            assert await engine.recover() == [sleeper.id]
            assert counts(await desk.steer("retry", failed)) == {"succeeded": 2}
            assert counts(await desk.run("send", numbered(4))) == {"skipped": 4}
            assert desk.paths() == ["/second/4"]
            assert (await engine.records.run(sleeper.id)).steps[-1].until
            assert (await desk.steer("cancel", sleeper)).state == "cancelled"
