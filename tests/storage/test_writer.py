import asyncio
import sqlite3

import pytest

from storage import audit
from storage.bulk import Bulk
from storage.database import Database

NOTE = Bulk("INSERT INTO audit (at, person, action, workflow, detail) {values}")


@pytest.fixture
async def db(tmp_path):
    db = await Database.own(tmp_path / "rowcall.db", (troubles := asyncio.Queue()).put_nowait)
    db.troubles = troubles
    yield db
    await db.close()


def count(db):
    return db.execute("SELECT count(*) FROM audit").fetchone()[0]


async def test_commits_are_synced_to_a_write_ahead_log(db):
    pragmas = await db.write(
        lambda c: [c.execute(f"PRAGMA {p}").fetchone()[0] for p in ("journal_mode", "synchronous")]
    )
    assert pragmas == ["wal", 2]


async def test_whatever_is_waiting_shares_one_commit(db):
    statements = []
    await db.write(lambda connection: connection.set_trace_callback(statements.append))
    statements.clear()
    for n in range(1337):
        db.writer.append(NOTE, (n, "p", "a", "w", ""))
    assert await asyncio.gather(db.write(count), *(db.writer.durable() for _ in range(3))) == [1337, None, None, None]
    assert statements.count("COMMIT") == 1
    assert [event.at for event in await db.read(audit.latest, 2000)] == list(range(1336, -1, -1))


async def test_a_job_that_raises_is_undone_alone(db):
    def broken(connection):
        audit.record(connection, "p", "lost", "w")
        raise ValueError

    results = await asyncio.gather(db.write(broken), db.write(audit.record, "p", "kept", "w"), return_exceptions=True)
    assert isinstance(results[0], ValueError)
    assert [event.action for event in await db.read(audit.latest, 9)] == ["kept"]


async def test_a_commit_that_fails_is_named_and_tried_until_it_works(db):
    pages = await db.write(lambda connection: connection.execute("PRAGMA max_page_count = 1").fetchone()[0])
    db.writer.append(NOTE, (0, "p", "a", "w", "x" * 100_000))
    durable = db.writer.durable()
    assert "full" in await db.troubles.get() and not durable.done()
    await db.writer._thread.execute(f"PRAGMA max_page_count = {pages * 100}")
    await durable
    assert await db.troubles.get() is None and await db.read(count) == 1


async def test_readers_cannot_write(db):
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        await db.read(audit.record, "p", "a", "w")
