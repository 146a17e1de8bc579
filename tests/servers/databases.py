"""Real databases. Each server starts once in a test process, and each test gets an empty database of its own."""

import contextlib
import functools
import os
import signal
import sqlite3
import uuid
from pathlib import Path

import pytest
import trustme

from tests.servers.programs import Workplace, free_port, program

PASSWORD = "db-pass-77"
AUTHORITY = trustme.CA()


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
    kind, without_tls = "sqlite", ""

    def url(self):
        return f"sqlite:///{self.name}"

    def connect(self):
        return sqlite3.connect(self.name, isolation_level=None)


class Postgres(Database):
    kind, without_tls = "postgresql", "?sslmode=disable"

    def connect(self):
        import psycopg

        return psycopg.connect(self.url(), autocommit=True)


class MySql(Database):
    kind, without_tls = "mysql", "?ssl-mode=DISABLED"

    def connect(self):
        import pymysql

        address = {"host": "127.0.0.1", "port": self.port, "database": self.name or None}
        return pymysql.connect(**address, user="app", password=PASSWORD, autocommit=True)


def database(kind, folder, *, tls=False):
    """With `tls`, on a server that also offers it, as 127.0.0.1 by the word of AUTHORITY."""
    if kind == "sqlite":
        (file := folder / "test.db").touch()
        return Sqlite(file)
    return {"postgresql": _postgres, "mysql": _mysql}[kind](tls).another()


def _certificate(place):
    """Also the server's key, and the authority that it trusts."""
    AUTHORITY.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file := place.path / "server.pem")
    AUTHORITY.cert_pem.write_to_path(file, append=True)
    file.chmod(0o600)
    os.chown(file, place.path.stat().st_uid, -1)
    return file


@functools.cache
def _postgres(tls):
    pytest.importorskip("psycopg", reason="needs the extra `postgres`")
    initdb = program("initdb", also_in=Path("/usr/lib/postgresql").glob("*/bin"), package="PostgreSQL").resolve()
    place, server = Workplace(), Postgres("postgres", free_port())
    (place.path / "password").write_text(PASSWORD)
    (place.path / "password").chmod(0o644)
    place.run(initdb, "-N", "-D", "data", "-U", "app", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8")
    pem = _certificate(place)
    place.serve(
        *(initdb.with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(server.port), "-k", ""),
        *(["--ssl=on", f"--ssl_cert_file={pem}", f"--ssl_key_file={pem}"] if tls else []),
        answers=lambda: server.query("select 1"),
        stop=signal.SIGQUIT,
    )
    return server


@functools.cache
def _mysql(tls):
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
    pem = _certificate(place)
    place.serve(
        *(daemon, *options, "--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={place.path}/socket"),
        f"--init-file={first}",
        *([f"--ssl-{part}={pem}" for part in ("cert", "key", "ca")] if tls else ["--tls-version="]),
        answers=lambda: server.query("select 1"),
        stop=signal.SIGKILL,
    )
    return server
