import shutil
import subprocess
from functools import cache

import pytest
import yaml

from tests.support.site import ROOT
from tests.support.waiting import program


class Deployment:
    """A copy of deploy/ with secrets of its own."""

    def __init__(self, folder):
        self.folder = shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=shutil.ignore_patterns(".env"))
        subprocess.run([self.folder / "make-env.sh"], check=True, capture_output=True)
        lines = (self.folder / ".env").read_text().splitlines()
        self.secrets = dict(line.split("=") for line in lines if not line.startswith("#"))
        self.services = cache(self._services)

    def compose(self, *files):
        command = [program("docker-compose"), *(word for file in files for word in ("-f", file)), "config"]
        return subprocess.run(command, cwd=self.folder, env={"PATH": "/usr/bin"}, capture_output=True, text=True)

    def _services(self, *files):
        """The services as Compose would start them."""
        done = self.compose(*files)
        assert done.returncode == 0, done.stderr
        return yaml.safe_load(done.stdout)["services"]


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    return Deployment(tmp_path_factory.mktemp("deployment"))


@pytest.fixture
def fresh_deployment(tmp_path):
    return Deployment(tmp_path)
