"""A web server that costs as little as it can, in a process of its own. It counts the rows that reach it by id."""

import asyncio
import contextlib
import re
import subprocess
import sys
from collections import Counter

import uvloop

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_ID = re.compile(rb'"id": *(\d+)')
_REPLY = b'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 11\r\n\r\n{"ok":true}'


@contextlib.contextmanager
def expecting(rows, delay=0.0):
    """Gives the sink's address, and afterwards requires that each row came exactly once."""
    command = [sys.executable, "-P", __file__, str(delay)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sink:
        try:
            yield sink.stdout.readline().strip()
        finally:
            counted, _ = sink.communicate()
    distinct, requests = map(int, counted.split())
    assert distinct == requests == rows, f"{rows} rows were to come once each; {distinct} came, in {requests} requests"


class _Connection(asyncio.Protocol):
    def __init__(self, seen, delay):
        self._seen, self._delay, self._received = seen, delay, b""

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._received += data
        head, whole_head, body = self._received.partition(b"\r\n\r\n")
        if whole_head and len(body) >= int(_LENGTH.search(head)[1]):
            self._received = b""  # no client here sends a request before it has the last reply
            self._seen[_ID.search(body)[1]] += 1
            if self._delay:
                asyncio.get_running_loop().call_later(self._delay, self._transport.write, _REPLY)
            else:
                self._transport.write(_REPLY)


async def _serve_until_input_ends(delay):
    seen = Counter()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(seen, delay), "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)
    print(len(seen), seen.total())


if __name__ == "__main__":
    uvloop.run(_serve_until_input_ends(float(sys.argv[1])))
