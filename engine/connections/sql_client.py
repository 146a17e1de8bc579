"""Runs transactions on one database, and sorts each failure into refused, not done, or in doubt."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from sqlalchemy import NullPool
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from engine.connections.causes import generalised, start_of
from engine.connections.sql import SqlConnection
from engine.connections.sql_dialects import Dialect, MySql, Postgres, Sqlite, Trouble
from engine.connections.sql_transaction import Transaction
from engine.errors import CredentialsRefused, InDoubt, NotDone, RowcallError, StepFailed
from engine.secrets import Secrets
from engine.settings import Settings

_T = TypeVar("_T")
_COMMIT_SECONDS = 5
"""COMMIT gets at least this long, since giving up on it puts the row in doubt."""
_IDLE_SECONDS = 60
"""Firewalls forget idle connections without telling either end."""


@dataclass(slots=True)
class _Link:
    """An open connection. Keeping these ourselves costs a row far less than a turn through SQLAlchemy's pool."""

    connection: AsyncConnection
    driver: Any
    last_used: float = 0


@dataclass
class _Pool:
    engine: AsyncEngine
    places: asyncio.Semaphore
    idle: list[_Link] = field(default_factory=list)


class SqlClient:
    def __init__(self, name: str, dialect: Dialect, secrets: Secrets, read_only: bool = False, size: int = 1) -> None:
        self._name, self._dialect, self._secrets = name, dialect, secrets
        self._read_only, self._size = read_only, size
        self._pools: dict[bool, _Pool] = {}

    @classmethod
    def of(cls, name: str, connection: SqlConnection, settings: Settings) -> Self:
        dialect: Dialect
        if connection.driver.dialect == "sqlite":
            dialect, size = Sqlite(connection.file(settings.home)), 1  # one writer; a queue is fairer than its locks
        else:
            dialect = {"postgresql": Postgres, "mysql": MySql}[connection.driver.dialect](connection.url)
            size = connection.concurrency or 20  # servers allow about 100 in all
        return cls(name, dialect, settings.secrets, connection.read_only, size)

    @classmethod
    def scratch(cls, secrets: Secrets) -> Self:
        return cls("the scratch database", Sqlite(None), secrets)

    async def transact(
        self, work: Callable[[Transaction], Awaitable[_T]], *, timeout: float, read_only: bool, writing: bool
    ) -> _T:
        """Commits all of the work or none. `work` is called again after a try that surely did nothing."""
        read_only = read_only or self._read_only
        pool = self._pools.get(read_only) or self._new_pool(read_only)
        transaction, delay = None, "was busy with other rows"
        try:
            async with asyncio.timeout(timeout) as limit, pool.places:
                deadline, delay = limit.when(), "did not answer"
                while True:
                    link = await self._link(pool, read_only)
                    transaction = Transaction(self._dialect, link.connection, self._secrets)
                    try:
                        await self._dialect.begin(link.driver, writing and not read_only)
                        outcome = await work(transaction)
                        await (link.connection.rollback() if read_only else _commit(transaction, limit))
                    except BaseException as error:
                        await _drop(link)  # which rolls back, and leaves nothing behind for the next row
                        if not isinstance(error, Exception):
                            raise
                        trouble, failure = self._failure(error, transaction)
                        if trouble == "lost" and link.last_used and isinstance(failure, NotDone):
                            await _drop_idle(pool)  # the server has restarted, or dropped its idle connections
                        elif trouble == "locked" and isinstance(failure, NotDone):
                            transaction, delay = None, "was locked by another program"
                            limit.reschedule(deadline)  # without the grace that COMMIT was given
                            await asyncio.sleep(0.02)
                        else:
                            raise failure from None
                    else:
                        link.last_used = time.monotonic()
                        pool.idle.append(link)
                        return outcome
        except TimeoutError:
            if transaction and (transaction.committing or transaction.partly_committed):
                raise InDoubt(f"{self._name} did not say in time whether it committed") from None
            raise NotDone(
                f"{self._name} {delay} until the time ran out, and nothing was changed. "
                "If it needs longer, raise the step's `timeout`"
            ) from None

    async def probe(self) -> str:
        # Only the catalogue shows that a file is a database at all.
        await self.transact(lambda transaction: transaction.has_table("t"), timeout=10, read_only=True, writing=False)
        version = self._pools[True].engine.dialect.server_version_info or ()
        return f"{self._dialect.name} {'.'.join(map(str, version))} answered"

    async def close(self) -> None:
        for pool in self._pools.values():
            await _drop_idle(pool)

    def _new_pool(self, read_only: bool) -> _Pool:
        engine = create_async_engine(self._dialect.url(read_only), poolclass=NullPool, **self._dialect.engine_options)
        pool = self._pools[read_only] = _Pool(engine, asyncio.Semaphore(self._size))
        return pool

    async def _link(self, pool: _Pool, read_only: bool) -> _Link:
        while pool.idle:
            if time.monotonic() - (link := pool.idle.pop()).last_used < _IDLE_SECONDS:
                return link
            await _drop(link)
        try:
            connection = await pool.engine.connect()
            link = _Link(connection, (await connection.get_raw_connection()).driver_connection)
            try:
                await self._dialect.set_up(link.driver, read_only)
            except BaseException:
                await _drop(link)
                raise
        except Exception as error:
            trouble, said = self._trouble(error)
            if trouble == "credentials":
                mend = "An admin must mend its url in rowcall.toml, or its password in .env"
                raise CredentialsRefused(f"{self._name} refused to sign in: {said}. {mend}") from None
            raise NotDone(f"Cannot reach {self._name}: {said}") from None
        return link

    def _trouble(self, error: Exception) -> tuple[Trouble, str]:
        # SQLAlchemy's wrapper would quote the statement and its values.
        trouble, said = self._dialect.trouble(getattr(error, "orig", None) or error)
        return trouble, start_of(self._secrets.mask(said))

    def _failure(self, error: Exception, transaction: Transaction) -> tuple[Trouble, RowcallError]:
        trouble, said = self._trouble(error)
        kind: type[RowcallError]
        if transaction.partly_committed:
            kind, heading = InDoubt, f"{self._name} failed after part of the step may have committed"
        elif isinstance(error, RowcallError):
            return "refused", error
        elif trouble == "lost" and transaction.committing:
            kind, heading = InDoubt, f"{self._name} was lost while it was committing"
        elif trouble in ("lost", "busy", "locked"):
            kind, heading = NotDone, f"{self._name} could not do it now"
        else:
            kind, heading = StepFailed, f"SQL error from {self._name}"
        return trouble, kind(f"{heading}: {said}", f"{heading}: {generalised(said)}")


async def _commit(transaction: Transaction, limit: asyncio.Timeout) -> None:
    if (least := asyncio.get_running_loop().time() + _COMMIT_SECONDS) > (limit.when() or least):
        limit.reschedule(least)
    await transaction.commit()


async def _drop(link: _Link) -> None:
    with contextlib.suppress(Exception):  # it may be dead already
        await link.connection.invalidate()
        await link.connection.close()


async def _drop_idle(pool: _Pool) -> None:
    while pool.idle:
        await _drop(pool.idle.pop())
