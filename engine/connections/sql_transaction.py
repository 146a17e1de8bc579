"""One step's work in a database, and how far it got, which decides whether a failure leaves doubt."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import CursorResult, inspect
from sqlalchemy.ext.asyncio import AsyncConnection

from engine.connections.sql_dialects import Dialect, Sqlite
from engine.connections.sql_results import PAGE_ROWS, Pages, Result, Save, distinct, saved
from engine.connections.sql_text import Statement
from engine.secrets import Secrets
from engine.values import Value

Bound = tuple[Statement, tuple[str, ...], list[Value]]
"""A statement with the names and the values for its marks."""
_STAGE = "rowcall_stage"


class Transaction:
    def __init__(self, dialect: Dialect, connection: AsyncConnection, secrets: Secrets) -> None:
        self._dialect, self._connection, self._secrets = dialect, connection, secrets
        self._has_work = False
        self.committing = False
        """What is on its way commits, so a lost reply leaves doubt."""
        self.partly_committed = False
        """Something may have committed, so any failure leaves doubt."""

    async def execute(self, bound: Bound) -> None:
        await self._send(bound)

    async def result_of(self, bound: Bound, save: Save) -> Result:
        cursor = await self._send(bound, stream=bound[0].is_query)
        if not cursor.returns_rows:
            if cursor.rowcount < 0 and bound[0].verb == "with":  # sqlite3 counts only what starts with its verb
                return Result((await self._sql("select changes()")).scalar_one())
            return Result(max(cursor.rowcount, 0))

        async def fetch() -> Sequence[Any]:
            return await self._connection.run_sync(lambda _: cursor.fetchmany(PAGE_ROWS))

        result = None
        try:
            return (result := await saved(cursor.keys(), fetch, save, self._secrets))
        finally:
            # A half-read cursor keeps SQLite's file locked, but closing a server's can mean reading all the rest.
            if result or (isinstance(self._dialect, Sqlite) and not self._connection.invalidated):
                await self._connection.run_sync(lambda _: cursor.close())

    async def fill(self, name: str, query: Bound, *, replace: bool) -> Result:
        """Puts the query's rows into a table, matching columns by name. A table that exists keeps its definition."""
        dialect, had_work = self._dialect, self._has_work
        table = dialect.table(name)
        await dialect.lock_table_name(self._connection, name)
        # Staged first, since the query may read the very table that it replaces.
        await self._send(query, before=f"create temporary table {_STAGE} as ")
        no_rows = f"select * from {_STAGE} where 1 = 0"
        columns = ", ".join(map(dialect.quoted, (await self._sql(no_rows)).keys()))
        if not await self.has_table(name):
            self.partly_committed |= had_work and dialect.commits_by_itself(Statement("create table", "create table"))
            await self._sql(f"create table if not exists {table} as {no_rows}")
        if replace:
            await self._sql(f"delete from {table}")
        count = (await self._sql(f"insert into {table} ({columns}) select * from {_STAGE}")).rowcount
        await self._sql(f"{dialect.drop_temporary} {_STAGE}")
        return Result(count)

    async def load(self, name: str, headers: list[str], pages: Pages) -> None:
        """Makes a table in the scratch database."""
        dialect = self._dialect
        assert isinstance(dialect, Sqlite)
        columns = [dialect.quoted(header) for header in distinct(headers or ["value"])]
        await self._sql(f"create table {dialect.quoted(name)} ({', '.join(columns)})")
        insert = f"insert into {dialect.quoted(name)} values ({', '.join('?' * len(columns))})"
        async for page in pages:
            if page:
                await self._sql(insert, [tuple(map(dialect.loaded, row)) for _, row in page])

    async def has_table(self, name: str) -> bool:
        schema, _, table = name.rpartition(".")
        return await self._connection.run_sync(lambda sync: inspect(sync).has_table(table, schema or None))

    async def commit(self) -> None:
        self.committing = True
        await self._connection.commit()

    async def _send(self, bound: Bound, *, before: str = "", stream: bool = False) -> CursorResult[Any]:
        statement, names, values = bound
        dialect = self._dialect
        if dialect.commits_by_itself(statement):
            await self._sql("select 1")  # finds a dead connection while that still leaves no doubt
            self.committing = True
        # Even when refused, such a statement has committed those before it; and a procedure may commit as it goes.
        self.partly_committed |= self.committing and (self._has_work or statement.verb == "call")
        self._has_work |= not statement.is_query
        sql, parameters = before + dialect.native(statement, names), tuple(map(dialect.bound, values))
        # Only the synchronous face streams SQL that is sent as written; text() would read `:x` in a string as a name.
        options = {"stream_results": True} if stream else None
        cursor = await self._connection.run_sync(lambda sync: sync.exec_driver_sql(sql, parameters, options))
        self.partly_committed |= self.committing
        self.committing = False
        return cursor

    async def _sql(self, sql: str, rows: Any = ()) -> CursorResult[Any]:
        return await self._connection.exec_driver_sql(sql, rows)
