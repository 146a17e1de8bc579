"""Stores a batch's rows, checked, before any of them runs."""

from __future__ import annotations

import asyncio
import contextlib
from typing import TYPE_CHECKING, cast

from engine.runs.forecast import pack_report
from engine.runs.helpers import Helpers, reading_in
from engine.runs.tables import ListedRows, source_of
from engine.sheets.contract import Report
from engine.sheets.isolation import isolated
from storage import batches, memory
from storage.database import Connection, Database

if TYPE_CHECKING:
    from engine.runs.examination import StoredPage
    from engine.runs.live import LiveRun

_ROWS_DELETED_AT_ONCE = 10_000
_ROWS_REMEMBERED_AT_ONCE = 130_000


async def take_in(live: LiveRun, parent_id: int, key: str, label: str, helpers: Helpers) -> batches.Batch:
    """Raises Refused or BadValue, and then nothing is left of the batch."""
    from engine.runs.examination import Examination  # it brings the readers of files with it

    runtime, db = live.runtime, live.runtime.db
    helpers.reading = reading_in(runtime.settings, helpers.reading)
    library = await live.closure(helpers.program)
    source = await source_of(helpers.rows, live, helpers.callers[-1].name if helpers.callers else "")
    new = batches.NewBatch(
        live.id,
        parent_id,
        label,
        helpers.program.identity,
        helpers.shape(library),
        live.record.dry_run,
        helpers.remembered_for,
    )
    batch_id = await db.write(batches.add, new)
    examination = Examination(source, helpers.without_callers(), library, db.path, runtime.settings.timezone, batch_id)

    is_small = isinstance(source, ListedRows) and source.is_small and helpers.remembered_for is None
    storing: asyncio.Future[None] | None = None
    try:
        if is_small:
            live.check()
            return await db.write(_store_whole, batch_id, key, list(examination.pages()))
        async with contextlib.aclosing(isolated(Examination.pages, examination)) as pages:
            async for page in pages:
                if storing:
                    await storing
                if isinstance(page, Report):
                    if new.remembered_for is not None and not new.dry_run:
                        parts = page.total // _ROWS_REMEMBERED_AT_ONCE + 1
                        for part in range(parts):
                            await db.write(memory.remember, batch_id, part, parts)
                    return await db.write(batches.complete, batch_id, key, pack_report(page))
                live.check()
                storing = db.write(batches.add_rows, batch_id, *page)
    except Exception:
        await delete_batch(db, batch_id)
        raise
    raise AssertionError("an examination ends with its report")


def _store_whole(db: Connection, batch_id: int, key: str, pages: list[StoredPage | Report]) -> batches.Batch:
    """In one commit, since every row of a large batch may start a small one."""
    *rows, report = pages
    for page in rows:
        batches.add_rows(db, batch_id, *cast("StoredPage", page))
    return batches.complete(db, batch_id, key, pack_report(cast(Report, report)))


async def delete_batch(db: Database, batch_id: int) -> None:
    while not await db.write(batches.delete_some_rows, batch_id, _ROWS_DELETED_AT_ONCE):
        pass
