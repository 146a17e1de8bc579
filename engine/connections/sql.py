"""A database's keys in rowcall.toml."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import field_validator

from engine.connections.kind import Client, Connection

if TYPE_CHECKING:
    from engine.settings import Settings


@dataclass(frozen=True)
class Driver:
    dialect: str
    module: str
    extra: str | None = None


_POSTGRES = Driver("postgresql", "psycopg", "postgres")
_MYSQL = Driver("mysql", "aiomysql", "mysql")
_DRIVERS = {
    "sqlite": Driver("sqlite", "aiosqlite"),
    "postgresql": _POSTGRES,
    "postgres": _POSTGRES,
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
}


class SqlConnection(Connection):
    url: str
    read_only: bool = False
    """The database refuses every change, so the connection's steps are reads."""

    @field_validator("url")
    @classmethod
    def _known_database(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            whole = parts.path.strip("/") and not parts.netloc if parts.scheme == "sqlite" else parts.port != 0
            # A bare @ in a password would pass the rest of it off as the host, and so into error messages.
            if (
                whole
                and parts.netloc.count("@") < 2
                and parts.scheme in _DRIVERS
                and url.startswith(f"{parts.scheme}://")
            ):
                return url
        except ValueError:
            pass
        raise ValueError(
            "it is not a database's address. Write it like sqlite:///shop.db, "
            "postgresql://app:${PASSWORD}@host/sales or mysql://app:${PASSWORD}@host/sales"
        )

    @property
    def driver(self) -> Driver:
        return _DRIVERS[self.url.partition(":")[0]]

    def file(self, home: Path) -> Path:
        """Where a SQLite database is."""
        return (home / self.url.removeprefix("sqlite:///")).resolve()

    def problem(self, settings: Settings) -> str | None:
        if self.driver.extra and not importlib.util.find_spec(self.driver.module):
            return f'needs a driver. In Rowcall\'s clone, run: pip install ".[{self.driver.extra}]"'
        if self.driver.dialect == "sqlite":
            file = self.file(settings.home)
            if file.is_relative_to((settings.home / "data").resolve()):
                return "points into data/, which is Rowcall's own. Keep the database somewhere else"
            if not file.is_file():
                return f"names {file}, which does not exist. Mend its url, or make an empty file there to start afresh"
        return None

    def open(self, name: str, settings: Settings) -> Client:
        from engine.connections.sql_client import SqlClient

        return SqlClient.of(name, self, settings)
