"""Server programs on loopback, which last as long as the test process."""

import atexit
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(*names, also_in=(), package):
    """The first of these that is installed. Without any, the test is skipped."""
    for folder in (*os.get_exec_path(), *also_in):
        for name in names:
            if found := shutil.which(name, path=str(folder)):
                return Path(found)
    pytest.skip(f"needs {package}, which .ci/install installs")


class Workplace:
    """A throwaway folder to run a server in. Databases refuse to run as root, so root runs them as nobody."""

    def __init__(self, *, unprivileged=True):
        self.path = Path(tempfile.mkdtemp(prefix="rowcall-server-"))
        atexit.register(shutil.rmtree, self.path, ignore_errors=True)
        self._user = "nobody" if unprivileged and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.path, self._user)
        self._log = self.path / "log"

    def run(self, *command):
        assert self._spawn(command, None).wait() == 0, self._log.read_text()

    def serve(self, *command, answers, stop, env=None):
        """Returns once `answers()` no longer raises. `stop` is the signal that ends it quickly."""
        server = self._spawn(command, env)
        atexit.register(lambda: (server.send_signal(stop), server.wait()))
        deadline = time.monotonic() + 120
        while True:
            try:
                return answers()
            except Exception:
                assert server.poll() is None and time.monotonic() < deadline, self._log.read_text()
                time.sleep(0.1)

    def _spawn(self, command, env):
        with self._log.open("a") as log:
            return subprocess.Popen(command, user=self._user, cwd=self.path, env=env, stdout=log, stderr=log)
