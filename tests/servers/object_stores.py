"""Emulators of S3 and GCS on loopback, and a relay that stands before one and misbehaves for it."""

import contextlib
import http.client

from tests.servers.api import Raw, Reply

BUCKET = "reports"
_OWN_HEADERS = ("content-length", "transfer-encoding", "connection", "date", "server", "expect")


@contextlib.contextmanager
def s3_emulator():
    from moto.server import ThreadedMotoServer

    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    try:
        ask(port := server.get_host_and_port()[1], "PUT", f"/{BUCKET}")
        yield port
    finally:
        server.stop()


@contextlib.contextmanager
def gcs_emulator():
    from gcp_storage_emulator.server import create_server

    (server := create_server("127.0.0.1", 0, in_memory=True, default_bucket=BUCKET)).start()
    try:
        yield server._api._httpd.server_port
    finally:
        server.stop()


def ask(port, method, path, body=b"", headers=()):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body, dict(headers))
        reply = connection.getresponse()
        return Reply(reply.status, reply.read(), _passed_on(reply.headers))


def _passed_on(headers):
    return {name: value for name, value in headers.items() if name.lower() not in _OWN_HEADERS}


class Relay:
    """An `Api`'s answer. `faults` has, by method, what the next requests get. With a Raw, the emulator does the work
    and its reply is lost; with a Reply, the request never reaches it."""

    def __init__(self, port):
        self.port, self.faults = port, {}

    def __call__(self, request):
        fault = faults.pop(0) if (faults := self.faults.get(request.method)) else None
        if isinstance(fault, Reply):
            return fault
        reply = ask(self.port, request.method, request.path, request.body, _passed_on(request.headers))
        if request.method == "HEAD":
            reply.body = b""
        return fault if isinstance(fault, Raw) else reply
