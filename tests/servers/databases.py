"""Real databases. Each server starts once in a test process, and each test gets an empty database of its own."""

import contextlib
import functools
import signal
import sqlite3
import uuid
from pathlib import Path

import pytest

from tests.servers.programs import Workplace, free_port, program

PASSWORD = "db-pass-77"


class Database:
    def __init__(self, name="", port=0):
        self.name, self.port = name, port

    def url(self, port=None, password=PASSWORD):
        return f"{self.kind}://app:{password}@127.0.0.1:{port or self.port}/{self.name}"

    def query(self, *statements):
        """Commits each statement, and gives the last one's rows."""
        with contextlib.closing(self.connect()) as db:
            cursor = db.cursor()
            for statement in statements:
                cursor.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else None

    def another(self):
        self.query(f"create database {(name := f'test_{uuid.uuid4().hex}')}")
        return type(self)(name, self.port)


class Sqlite(Database):
    kind = "sqlite"

    def url(self):
        return f"sqlite:///{self.name}"

    def connect(self):
        return sqlite3.connect(self.name, isolation_level=None)


class Postgres(Database):
    kind = "postgresql"

    def connect(self):
        import psycopg

        return psycopg.connect(self.url(), autocommit=True)


class MySql(Database):
    kind = "mysql"

    def connect(self):
        import pymysql

        address = {"host": "127.0.0.1", "port": self.port, "database": self.name or None}
        return pymysql.connect(**address, user="app", password=PASSWORD, autocommit=True)


def database(kind, folder):
    if kind == "sqlite":
        (file := folder / "test.db").touch()
        return Sqlite(file)
    return {"postgresql": _postgres, "mysql": _mysql}[kind]().another()


@functools.cache
def _postgres():
    pytest.importorskip("psycopg", reason="needs the extra `postgres`")
    initdb = program("initdb", also_in=Path("/usr/lib/postgresql").glob("*/bin"), package="PostgreSQL").resolve()
    place, server = Workplace(), Postgres("postgres", free_port())
    (place.path / "password").write_text(PASSWORD)
    (place.path / "password").chmod(0o644)
    place.run(initdb, "-N", "-D", "data", "-U", "app", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8")
    place.serve(
        *(initdb.with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(server.port), "-k", ""),
        answers=lambda: server.query("select 1"),
        stop=signal.SIGQUIT,
    )
    return server


@functools.cache
def _mysql():
    """MySQL or MariaDB, whichever comes first on the PATH."""
    pytest.importorskip("aiomysql", reason="needs the extra `mysql`")
    daemon = program("mariadbd", "mysqld", also_in=["/usr/sbin"], package="MariaDB or MySQL").resolve()
    place, server = Workplace(), MySql(port=free_port())
    data, first = place.path / "data", place.path / "first.sql"
    options = ["--no-defaults", f"--datadir={data}", "--character-set-server=utf8mb4", "--skip-log-bin"]
    if daemon.name == "mariadbd":
        place.run(program("mariadb-install-db", package="MariaDB"), *options, "--skip-test-db")
    else:
        place.run(daemon, *options, "--initialize-insecure")
        options.append("--mysqlx=OFF")
    first.write_text(f"create user app identified by '{PASSWORD}';\ngrant all on *.* to app;\n")
    first.chmod(0o644)
    place.serve(
        *(daemon, *options, "--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={place.path}/socket"),
        f"--init-file={first}",
        answers=lambda: server.query("select 1"),
        stop=signal.SIGKILL,
    )
    return server
