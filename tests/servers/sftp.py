"""An SFTP server on loopback, confined to a folder, which misbehaves when the test says so."""

import asyncio
import inspect

import asyncssh

PASSWORD = "sesame-4711-open"


class SftpServer:
    """`faults` maps an operation, such as "write", to a list of what its next calls do: "drop" the connection first,
    "drop-after" doing it, "hang", or raise an error."""

    def __init__(self, root):
        self.root, self.faults, self.password = root, {}, PASSWORD
        self.connections, self.sign_ins = [], 0
        self.host_key, self.user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
        self.public_key = self.host_key.export_public_key().decode().strip()

    async def __aenter__(self):
        self.root.mkdir()
        self._listener = await asyncssh.listen(
            "127.0.0.1",
            0,
            server_host_keys=[self.host_key],
            server_factory=lambda: _Door(self),
            sftp_factory=lambda channel: _Files(channel, self),
            config=None,
            gss_host=None,
        )
        self.port = self._listener.get_port()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def stop(self):
        self._listener.close()
        await self.drop()

    async def drop(self):
        for connection in self.connections:
            connection.abort()
            await connection.wait_closed()


class _Door(asyncssh.SSHServer):
    def __init__(self, server):
        self._server = server

    def connection_made(self, connection):
        self._server.connections.append(connection)

    def password_auth_supported(self):
        return True

    public_key_auth_supported = password_auth_supported

    def validate_password(self, username, password):
        self._server.sign_ins += 1
        return password == self._server.password

    def validate_public_key(self, username, key):
        return key.public_data == self._server.user_key.public_data


def _faulty(operation):
    async def call(self, *args):
        faults = self._server.faults.get(operation)
        fault = faults.pop(0) if faults else None
        if isinstance(fault, Exception):
            raise fault
        if fault == "hang":
            await asyncio.Event().wait()
        result = None if fault == "drop" else getattr(asyncssh.SFTPServer, operation)(self, *args)
        if fault:
            self.connection.abort()
        return await result if inspect.isawaitable(result) else result

    return call


class _Files(asyncssh.SFTPServer):
    def __init__(self, channel, server):
        super().__init__(channel, chroot=bytes(server.root))
        self._server = server

    open, read, write, rename, posix_rename = map(_faulty, ("open", "read", "write", "rename", "posix_rename"))
