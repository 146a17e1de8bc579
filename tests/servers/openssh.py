"""OpenSSH's own server on loopback, with its own settings and keys. It lets in the user who runs the tests."""

import getpass
import os
import signal
import socket
from pathlib import Path

from tests.servers.programs import Workplace, free_port, program

PASSPHRASE = "sesame-4711-open"


class OpenSsh:
    """`settings` are lines of sshd_config. It has a host key of each of `host_keys`."""

    def __init__(self, settings="Subsystem sftp internal-sftp", host_keys=("ed25519",)):
        sshd = program("sshd", also_in=["/usr/sbin"], package="openssh-server")
        place = Workplace(unprivileged=False)
        self.path, self.port, self.user = place.path, free_port(), getpass.getuser()
        for kind in host_keys:
            place.run("ssh-keygen", "-q", "-t", kind, "-N", "", "-f", kind)
        place.run("ssh-keygen", "-q", "-t", "ed25519", "-N", PASSPHRASE, "-a", "1", "-f", "user")
        lines = [
            f"ListenAddress 127.0.0.1:{self.port}",
            *(f"HostKey {self.path / kind}" for kind in host_keys),
            f"AuthorizedKeysFile {self.path / 'user.pub'}",
            "AuthenticationMethods publickey",
            "PidFile none",
            "StrictModes no",
            settings,
        ]
        (config := self.path / "config").write_text("\n".join(lines) + "\n")
        if os.geteuid() == 0:  # root's server confines itself to this folder, which only its service would make
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        place.serve(sshd, "-D", "-e", "-f", config, answers=self._answers, stop=signal.SIGTERM)

    def public_key(self, kind):
        return (self.path / f"{kind}.pub").read_text().strip()

    def _answers(self):
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            assert connection.recv(4) == b"SSH-"
