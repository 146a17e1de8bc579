"""`sql` and `email` batches beside a bare loop on the same driver: python -m tests.benchmarks.outside [SYSTEM…]

Both sides send one transaction or one mail for each row, at the same concurrency, to a server on this machine with
its default durability and without TLS. The bare loop records nothing.
"""

import argparse
import asyncio
import contextlib
import itertools
import multiprocessing
import sqlite3
import statistics
import tempfile
import time
from email.message import EmailMessage
from pathlib import Path

import aiomysql
import aiosmtplib
import psycopg
import uvloop
from aiosmtpd.handlers import Sink
from aiosmtpd.smtp import SMTP

from tests.benchmarks.feature_cases import Case, upload
from tests.benchmarks.features import bench_for, in_own_process, line, run
from tests.servers.databases import PASSWORD, database
from tests.servers.programs import free_port

SYSTEMS = ("sqlite", "postgresql", "mysql", "email")
ROWS = 30_000
ROUNDS = 7  # a server on the same cores makes single rounds differ by a tenth
CONCURRENCIES = (10, 90)  # a batch's default, and about as many connections as the servers allow
INSERT = "INSERT INTO people VALUES (%s, %s)"
SQL = "steps: [sql: {connection: store, query: '%s'}]" % (INSERT % ("{{id}}", "{{name}}"))
EMAIL = "steps: [email: {connection: store, to: '{{email}}', subject: Hello, text: 'Dear {{name}}'}]"


async def _sqlite(server, rows):
    """One connection and no thread, which is the quickest way to use a file that allows one writer."""
    with contextlib.closing(sqlite3.connect(server.name)) as db:
        for row in rows:
            db.execute(INSERT % ("?", "?"), row)
            db.commit()


async def _postgresql(server, rows):
    async with await psycopg.AsyncConnection.connect(server.url()) as db, db.cursor() as cursor:
        await _insert(db, cursor, rows)


async def _mysql(server, rows):
    address = {"host": "127.0.0.1", "port": server.port, "db": server.name}
    async with aiomysql.connect(**address, user="app", password=PASSWORD) as db, db.cursor() as cursor:
        await _insert(db, cursor, rows)


async def _insert(db, cursor, rows):
    for row in rows:
        await cursor.execute(INSERT, row)
        await db.commit()


async def _email(port, rows):
    async with aiosmtplib.SMTP(hostname="127.0.0.1", port=port, start_tls=False) as smtp:
        for number, name in rows:
            mail = EmailMessage()
            mail["From"], mail["To"], mail["Subject"] = "ops@example.com", f"p{number}@example.com", "Hello"
            mail.set_content(f"Dear {name}")
            await smtp.send_message(mail)


def _take_mail(port, listening):
    loop = uvloop.new_event_loop()
    loop.run_until_complete(loop.create_server(lambda: SMTP(Sink(), hostname="sink", loop=loop), "127.0.0.1", port))
    listening.set()
    loop.run_forever()


@contextlib.contextmanager
def _serving(system, concurrency):
    """The workflow, its connection, and a worker of the bare loop."""
    if system == "email":
        port, listening = free_port(), multiprocessing.Event()
        sink = multiprocessing.Process(target=_take_mail, args=(port, listening), daemon=True)
        sink.start()
        listening.wait(60)
        connection = f'kind = "smtp"\nurl = "smtp://127.0.0.1:{port}"\nfrom = "ops@example.com"\ntls = "none"'
        yield EMAIL, f"{connection}\nconcurrency = {concurrency}", lambda rows: _email(port, rows)
        sink.kill()
        return
    with tempfile.TemporaryDirectory() as folder:
        server = database(system, Path(folder))
        server.query("CREATE TABLE people (id text, name text)")
        worker = {"sqlite": _sqlite, "postgresql": _postgresql, "mysql": _mysql}[system]
        yield (
            SQL,
            f'kind = "sql"\nurl = "{server.url()}{server.without_tls}"\nconcurrency = {concurrency}',
            lambda rows: worker(server, rows),
        )


async def _compare(system, count, concurrency, workflow, connection, worker):
    spans = []

    @contextlib.contextmanager
    def timed():
        began = time.perf_counter(), time.process_time()
        yield
        spans.append((time.perf_counter() - began[0], time.process_time() - began[1]))

    for _ in range(ROUNDS):
        rows = ((str(row), f"Person {row}") for row in range(count))
        with timed():
            await asyncio.gather(*(worker(rows) for _ in range(concurrency)))
        async with bench_for(
            Case(f"batch: {{concurrency: {concurrency}}}\n{workflow}"), count, timed, connection
        ) as bench:
            await upload(bench)
    bare, ours = ([statistics.median(clock) for clock in zip(*spans[side::2], strict=True)] for side in (0, 1))
    rates = (f"{count / seconds:,.0f}" for seconds, _ in (bare, ours))
    line(
        f"{system} × {concurrency}",
        *rates,
        f"{bare[0] / ours[0]:.0%}",
        *(f"{used / count * 1e6:.0f}" for _, used in (bare, ours)),
    )


def beside_bare_loops(sitting):
    """For `make bench`. It prints a table of its own."""
    in_own_process("outside", "--rows", sitting.scaled(ROWS))
    return []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", metavar="SYSTEM", help=f"by default all of: {', '.join(SYSTEMS)}")
    parser.add_argument("--rows", type=int, default=ROWS)
    options = parser.parse_args()
    print(f"Medians of {ROUNDS}. The µs are processor time for a row in the sending process.")
    line("system", "bare rows/s", "rows/s", "of bare", "bare µs", "µs")
    for system, concurrency in itertools.product(options.systems or SYSTEMS, CONCURRENCIES):
        rows = options.rows // (1 if system in ("postgresql", "mysql") else 10)  # the other two are far slower
        with _serving(system, concurrency) as sides:
            run(_compare(system, rows, concurrency, *sides))


if __name__ == "__main__":
    main()
