"""The outside systems that the admin set up. Workflows name them, and never hold a host or a secret."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from engine.connections.files import FilesConnection
from engine.connections.http import HttpConnection
from engine.connections.kind import Client, Connection
from engine.connections.smtp import SmtpConnection
from engine.connections.sql import SqlConnection
from engine.errors import CredentialsRefused

if TYPE_CHECKING:
    from engine.settings import Settings

KINDS: dict[str, type[Connection]] = {
    "http": HttpConnection,
    "sql": SqlConnection,
    "smtp": SmtpConnection,
    "files": FilesConnection,
}


class Connections:
    """Each connection's client, opened when it is first used."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clients: dict[str, Client] = {}

    def client(self, name: str, kind: str | None = None) -> Any:
        """The client, of its kind's own class.

        A run can outlive the settings that it was checked against. Then CredentialsRefused pauses it for an admin.
        """
        client = self._clients.get(name)
        if client is None or kind not in (None, self._settings.connections[name].kind):
            if problem := self._settings.connection_problem(name, kind):
                raise CredentialsRefused(problem)
            if self._settings.connections[name].workers_only:
                raise CredentialsRefused(f"The connection '{name}' is only for workers. Add `runs-on: temporal`")
            client = self._clients[name] = self._settings.connections[name].open(name, self._settings)
        return client

    async def probe(self, name: str) -> str:
        """Tries the connection without changing anything, and says what answered. Raises a RowcallError."""
        client: Client = self.client(name)
        return await client.probe()

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()
