"""DBOS on SQLite in WAL mode: a parent workflow starts a durable child for each row, and counts them."""

import asyncio
import contextlib
import sqlite3
import time
from collections import deque

import aiohttp
import job
from dbos import DBOS

session = None


@DBOS.step()
async def post(row):
    async with session.post(job.options.url, json=row, raise_for_status=True) as reply:
        return await reply.json()


@DBOS.step()
async def fill(text, row):
    return text.format_map(row)


@DBOS.workflow()
async def child(row):
    return await post(row) if job.options.url else [await fill(text, row) for text in job.TEXTS]


@DBOS.workflow()
async def parent(rows):
    under_way, succeeded = deque(), 0
    for row in rows:
        if len(under_way) == job.CONCURRENCY:
            succeeded += bool(await under_way.popleft().get_result())
        under_way.append(await DBOS.start_workflow_async(child, row))
    return succeeded + sum([bool(await handle.get_result()) for handle in under_way])


async def main():
    global session
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=job.CONCURRENCY)) as session:
        began = time.perf_counter()
        job.report(await parent(job.rows), began)


with contextlib.closing(sqlite3.connect("dbos.db")) as db:
    db.execute("PRAGMA journal_mode = WAL")
DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.db", "log_level": "ERROR"})
DBOS.launch()
asyncio.run(main())
DBOS.destroy()
