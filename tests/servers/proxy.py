"""A TCP proxy to a loopback port, which misbehaves on request."""

import asyncio
import contextlib


class Proxy:
    def __init__(self, target):
        self._target, self._fault, self._writers, self._tasks = target, None, [], []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self.refuse()
        await asyncio.gather(*self._tasks)

    def at(self, words, fault):
        """Once, when a client sends these words: `cut` before they arrive, `lose` the reply, or go `silent`."""
        self._fault = words.encode(), fault

    def hang_up(self):
        for writer in self._writers:
            writer.close()

    def refuse(self):
        self._server.close()
        self.hang_up()

    async def _serve(self, from_client, to_client):
        self._tasks.append(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target)
        self._writers += [to_client, to_server]
        fault = None

        async def requests():
            nonlocal fault
            while data := await from_client.read(65536):
                if self._fault and self._fault[0] in data.lower():
                    fault, self._fault = self._fault[1], None
                if fault == "cut":
                    return
                to_server.write(data)

        async def replies():
            while (data := await from_server.read(65536)) and fault != "lose":
                if fault != "silent":
                    to_client.write(data)

        async def until_either_ends(direction):
            with contextlib.suppress(OSError):
                await direction()
            to_client.close()
            to_server.close()

        await asyncio.gather(until_either_ends(requests), until_either_ends(replies))
