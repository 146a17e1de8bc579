"""Temporal's development server on loopback, and real `rowcall worker` processes."""

import asyncio
import atexit
import contextlib
import functools
import os
import shutil
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

from tests.servers.programs import free_port, program

INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rowcall/temporal/bin"


class Temporal:
    """With `durable` it keeps its state in a file, so that it can be stopped and started again."""

    def __init__(self, *, durable=False):
        pytest.importorskip("temporalio", reason="needs the extra `temporal`, which .ci/install installs")
        self._program = program("temporal", also_in=[INSTALLED], package="conda-forge's temporalio-cli")
        self._folder = Path(tempfile.mkdtemp(prefix="rowcall-server-"))
        self._port, self._server = free_port(), None
        self._options = ["--db-filename", self._folder / "temporal.db"] if durable else []
        self._env = {"HOME": str(self._folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        self.address = f"127.0.0.1:{self._port}"
        atexit.register(self.close)

    def start(self):
        command = [self._program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self._port)]
        with (log := self._folder / "log").open("a") as output:
            self._server = subprocess.Popen([*command, *self._options], env=self._env, stdout=output, stderr=output)
        asking = [self._program, "operator", "namespace", "describe", "-n", "default", "--address", self.address]
        deadline = time.monotonic() + 60
        while subprocess.run(asking, env=self._env, capture_output=True).returncode:
            assert self._server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        return self

    @property
    def pid(self):
        return self._server.pid

    def kill(self):
        if self._server:
            self._server.kill()
            self._server.wait()

    def close(self):
        self.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    def settings(self, **more):
        """The keys of [temporal], with a task queue that no other test uses."""
        return {"address": self.address, "task_queue": uuid.uuid4().hex, **more}

    async def client(self):
        from temporalio.client import Client

        return await Client.connect(self.address)


@functools.cache
def shared():
    return Temporal().start()


def start_worker(home, slots=10):
    worker = home.spawn("worker", "--slots", slots)
    worker.wait_to_say("The worker is ready")
    return worker


@contextlib.asynccontextmanager
async def worker_in_process(home):
    """The same worker on the test's own event loop, which saves the second that a process takes to start."""
    from engine.settings import load_settings
    from engine.temporal.worker import work

    stop = asyncio.Event()
    working = asyncio.create_task(work(load_settings(home, as_worker=True), 100, stop, lambda: None))
    try:
        yield
    finally:
        stop.set()
        await working
