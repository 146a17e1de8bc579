"""The limit: aiohttp posts the rows, and nothing is checked or recorded."""

import asyncio
import time

import aiohttp
import job
import uvloop


async def post_some(session, rows):
    succeeded = 0
    for row in rows:
        async with session.post(job.options.url, json=row) as reply:
            await reply.read()
            succeeded += reply.ok
    return succeeded


async def main():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=job.CONCURRENCY)) as session:
        rows, began = iter(job.rows), time.perf_counter()
        job.report(sum(await asyncio.gather(*(post_some(session, rows) for _ in range(job.CONCURRENCY)))), began)


(uvloop.run if job.options.uvloop else asyncio.run)(main())
