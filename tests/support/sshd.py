"""A real OpenSSH server on loopback, with keys of its own."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import asyncssh
import psutil

from tests.support.waiting import eventually, free_port, program


def new_key(path):
    key = asyncssh.generate_private_key("ssh-ed25519")
    path.touch(0o600)
    key.write_private_key(path)
    return key.export_public_key().decode()


class Sshd:
    def __init__(self, folder):
        self.folder, self.port, self.log = folder, free_port(), folder / "log"
        self.spool = folder / "swarm-spool"
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {new_key(folder / 'host')}")
        (folder / "authorized").write_text(new_key(folder / "client"))
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/authorized\n"
            f"PidFile none\nStrictModes no\nPasswordAuthentication no\nSetEnv XDG_STATE_HOME={folder} HOME={folder}\n"
        )
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.log.touch()
        self._process = subprocess.Popen([program("sshd"), "-D", "-f", folder / "config", "-E", self.log])
        eventually(lambda: "listening" in self.log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, self.log.read_text()

    def backend(self, workspace):
        files = {"key": str(self.folder / "client"), "known_hosts": str(self.folder / "known_hosts")}
        return {"kind": "ssh", "host": "127.0.0.1", "port": self.port, "folder": str(workspace), **files}

    @property
    def logins(self):
        return self.log.read_text().count("Accepted publickey")

    def hang_up(self, *, for_good=False):
        sessions = psutil.Process(self._process.pid).children(recursive=True)
        if for_good:
            self._process.terminate()
            self._process.wait()
        for process in sessions:
            with suppress(psutil.Error):
                if process.name().startswith("sshd"):
                    process.kill()

    def close(self):
        if self._process.poll() is None:
            self.hang_up(for_good=True)
