"""What differs between databases: how to connect, bind and begin, and what each error code means."""

import asyncio
import datetime as dt
import functools
import re
import sqlite3
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar, Literal
from urllib.parse import quote

from sqlalchemy import URL, make_url
from sqlalchemy.ext.asyncio import AsyncConnection

from engine.connections.exact_json import encode_json, json_in
from engine.connections.sql_text import MARK, NAME, NOTHING, NUMBER, Statement
from engine.values import Value, as_text

Trouble = Literal["refused", "credentials", "busy", "locked", "lost"]
"""All but `lost` are the database's own answer, and so are certain. `locked` is worth waiting out."""


class Dialect:
    name: ClassVar[str]
    engine_options: ClassVar[dict[str, Any]] = {}
    quote_mark: ClassVar[str] = "`"
    drop_temporary: ClassVar[str] = "drop table"

    def __init__(self) -> None:
        self.native = functools.lru_cache(maxsize=512)(self._native)

    def url(self, read_only: bool) -> URL:
        raise NotImplementedError

    async def set_up(self, driver: Any, read_only: bool) -> None:
        """Once for each connection, given the driver's own object."""

    async def begin(self, driver: Any, writing: bool) -> None:
        """For a driver that does not begin the right transaction by itself."""

    async def lock_table_name(self, connection: AsyncConnection, table: str) -> None:
        """Keeps two transactions from making or replacing one destination table at once."""

    def commits_by_itself(self, statement: Statement) -> bool:
        return False

    def trouble(self, error: Any) -> tuple[Trouble, str]:
        """Sorts the driver's own error, and gives its words."""
        raise NotImplementedError

    def bound(self, value: Value) -> Any:
        return encode_json(value).decode() if isinstance(value, list | dict) else value

    def quoted(self, name: str) -> str:
        mark = self.quote_mark
        return self._literal(mark + name.replace(mark, mark * 2) + mark)

    def table(self, name: str) -> str:
        """Quotes a name that may start with its schema."""
        parts = name.split(".")
        return ".".join(map(self.quoted, parts if all(parts) else [name]))

    def _native(self, statement: Statement, names: tuple[str, ...]) -> str:
        """The statement as the driver takes it."""
        pieces, left = MARK.split(self._literal(self._without_empty_lists(statement.text))), iter(names)
        pieces[1::2] = [
            self.table(next(left)) if mark == NAME else self._parameter(mark, stored)
            for mark, stored in zip(statement.marks, statement.stored_marks(), strict=True)
        ]
        return "".join(pieces)

    def _literal(self, text: str) -> str:
        return text.replace("%", "%%")

    def _parameter(self, mark: str, stored: bool) -> str:
        return "%s"

    def _without_empty_lists(self, text: str) -> str:
        return text.replace(NOTHING, "select null from (select 1) as nothing_ where 1 = 0")


class Sqlite(Dialect):
    name = "sqlite"

    def __init__(self, file: Path | None) -> None:
        """With no file, a scratch database that vanishes with its connection."""
        super().__init__()
        self._file = file
        self._users: dict[int, asyncio.Task[Any] | None] = {}

    def url(self, read_only: bool) -> URL:
        # Neither mode makes a missing file. The wait for a lock cannot be interrupted, so it is short, and repeated.
        options = {"uri": "true", "mode": "ro" if read_only else "rw", "timeout": "0.25"}
        return URL.create("sqlite+aiosqlite", database=f"file:{quote(str(self._file or ''))}", query=options)

    async def set_up(self, driver: Any, read_only: bool) -> None:
        key = id(driver)
        # Cancelling a task does not stop the thread that runs its query.
        await driver.set_progress_handler(lambda: bool((user := self._users.get(key)) and user.cancelling()), 100_000)
        await driver.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK
        )
        await driver.execute_fetchall("pragma foreign_keys = on")

    async def begin(self, driver: Any, writing: bool) -> None:
        self._users[id(driver)] = asyncio.current_task()
        await driver.execute_fetchall("begin immediate" if writing else "begin")

    def trouble(self, error: Any) -> tuple[Trouble, str]:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return "locked", str(error)
        return "lost" if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_INTERRUPT) else "refused", str(error)

    def bound(self, value: Value) -> Any:
        if value is None or type(value) is str or (isinstance(value, int) and -(2**63) <= value < 2**63):
            return value
        return value.isoformat(" ") if isinstance(value, dt.datetime) else as_text(super().bound(value))

    def loaded(self, value: Value) -> Any:
        """A cell for a scratch table, whose columns have no type: a decimal must sort and compare as a number."""
        if isinstance(value, Decimal) and Decimal(repr(number := float(value))) == value:
            return number
        return self.bound(value)

    def _literal(self, text: str) -> str:
        return text

    def _parameter(self, mark: str, stored: bool) -> str:
        # A decimal is bound as its exact text, and a column stores that as its type says. Anywhere else it must be
        # a number, since SQLite holds any text to be greater than every number.
        return "cast(? as numeric)" if mark == NUMBER and not stored else "?"


class _Server(Dialect):
    scheme: ClassVar[str]
    options: ClassVar[dict[str, str]]

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = make_url(url)

    def url(self, read_only: bool) -> URL:
        return self._url.set(drivername=self.scheme, query={**self.options, **self._url.query})


class Postgres(_Server):
    name = "postgresql"
    scheme = "postgresql+psycopg"
    options = {"application_name": "rowcall", "client_encoding": "utf8"}
    engine_options = {"json_deserializer": json_in}  # which keeps decimals exact
    quote_mark = '"'

    async def set_up(self, driver: Any, read_only: bool) -> None:
        if read_only:
            await driver.set_read_only(True)

    async def lock_table_name(self, connection: AsyncConnection, table: str) -> None:
        await connection.exec_driver_sql("select pg_advisory_xact_lock(hashtext(%s))", (table,))

    def trouble(self, error: Any) -> tuple[Trouble, str]:
        state, said = getattr(error, "sqlstate", None), str(error)
        if state is None:  # the driver's own error, which is also how a refused sign-in arrives
            if re.search(r"authentication failed|no password supplied|pg_hba\.conf|role \".*\" does not exist", said):
                return "credentials", said
            return "lost" if type(error).__name__ in ("OperationalError", "InterfaceError") else "refused", said
        said = ". ".join(filter(None, (error.diag.message_primary, error.diag.message_detail))) or said
        if state.startswith(("08", "57", "58", "XX")) or state in ("40003", "25P03"):
            return "lost", said
        return "busy" if state.startswith(("40", "53")) or state == "55P03" else "refused", said

    def _without_empty_lists(self, text: str) -> str:
        # An empty subquery would need the column's type; an empty array takes it by itself.
        empty = re.compile(rf"\b(not\s+)?in\s*\(\s*{NOTHING}\s*\)", re.IGNORECASE)
        return empty.sub(lambda match: "<> all('{}')" if match[1] else "= any('{}')", text)


class MySql(_Server):
    name = "mysql"
    scheme = "mysql+aiomysql"
    options = {"charset": "utf8mb4"}
    drop_temporary = "drop temporary table"
    _TRANSACTIONAL = frozenset(
        {"select", "insert", "update", "delete", "replace", "with", "values", "table", "set", "do", "show"}
        | {"explain", "describe", "desc", "savepoint", "release", "rollback"}
    )

    async def set_up(self, driver: Any, read_only: bool) -> None:
        if read_only:
            await driver.query("set session transaction read only")

    def commits_by_itself(self, statement: Statement) -> bool:
        return statement.verb not in self._TRANSACTIONAL and statement.tokens[1:2] != ["temporary"]

    def trouble(self, error: Any) -> tuple[Trouble, str]:
        code, said = error.args if len(error.args) == 2 and isinstance(error.args[0], int) else (0, str(error))
        if isinstance(error, OSError):
            return "lost", said
        if code == 0 and type(error).__name__ not in ("InterfaceError", "InternalError", "OperationalError"):
            return "refused", said  # a value that the driver could not send
        if code in (1044, 1045, 1698, 1862, 3118):
            return "credentials", said
        if code in (1040, 1203, 1205, 1213, 1226, 1412, 1684):
            return "busy", said
        return "lost" if code in (0, 1053, 1180, 1317, 1927, 4031) or 2000 <= code < 3000 else "refused", said
