"""A real PostgreSQL cluster on a free loopback port.

The fixture `postgres` is the session's cluster, and `database` the URL of an empty database in it. A test that stops
the server takes `own_postgres`.
"""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from tests.support.waiting import eventually, free_port, program

_POOL = """[databases]
* = host=127.0.0.1 port={server} user=swarm
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = session
"""


def _program(name):
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return program(name, *versions)


class Postgres:
    """`durable=False` skips fsync, which only a crash of the machine would show."""

    def __init__(self, durable=False):
        initdb = _program("initdb")
        self.port, self.process, self._names, self._durable = free_port(), None, count(), durable
        self.folder = Path(tempfile.mkdtemp(prefix="swarm-postgres-"))  # pytest's folders are closed to other users
        self._user = {}
        if os.geteuid() == 0:  # the server refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        command = [initdb, "-D", "data", "-U", "swarm", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self._user)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def start(self):
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on" if self._durable else "off",
            "shared_buffers": "64MB",
        }
        command = [_program("postgres"), "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self._user)
        ready = [_program("pg_isready"), "-q", "-d", self.url("postgres")]
        eventually(lambda: self.process.poll() is not None or subprocess.run(ready).returncode == 0)
        assert self.process.poll() is None, self.log
        return self

    def stop(self, crash=False):
        self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def url(self, database):
        return f"postgresql://swarm@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, url=None):
        command = [_program("psql"), "-XAtq", "-d", url or self.url("postgres"), "-c", statement]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def dump(self, url):
        command = [_program("pg_dump"), "--no-owner", "-d", url]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def restore(self, url, dump):
        command = [_program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-d", url, "-f", dump]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def serve_tls(self):
        """Start again with a certificate that it has signed itself, and give that."""
        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-newkey", "ed25519", "-nodes", "-keyout", "server.key", "-out", "server.crt"]
        command = [program("openssl"), "req", "-x509", *subject, *files]
        subprocess.run(command, cwd=self.folder / "data", check=True, capture_output=True, **self._user)
        self.sql("ALTER SYSTEM SET ssl = on")
        self.stop()
        self.start()
        return self.folder / "data/server.crt"

    @contextmanager
    def pooled(self, url, settings=""):
        """The URL of a database behind PgBouncer, by default in session mode."""
        port = free_port()
        (self.folder / "pool.ini").write_text(_POOL.format(server=self.port, port=port) + settings)
        command = [program("pgbouncer"), "-q", "pool.ini"]
        with subprocess.Popen(command, cwd=self.folder, **self._user) as pooler:
            try:
                eventually(lambda: subprocess.run([_program("pg_isready"), "-qh127.0.0.1", f"-p{port}"]).returncode < 2)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def create(self):
        """The URL of a new database."""
        self.sql(f"CREATE DATABASE {(name := f'test{next(self._names)}')}")
        return self.url(name)

    def drop(self, url):
        self.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def own_postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    url = postgres.create()
    yield url
    postgres.drop(url)
