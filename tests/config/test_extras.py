"""The command that swarm gives for a missing extra."""

import re
import shlex
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from swarm.config.extras import install_command
from tests.support.site import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
FOR_USERS = sorted(EXTRAS.keys() - {"test", "lint"})


def names(requirements):
    return {re.sub(r"[._]", "-", Requirement(each).name) for each in requirements}


@pytest.mark.parametrize("extra", FOR_USERS)
def test_it_adds_the_extras_libraries_to_this_interpreter(extra):
    words = shlex.split(install_command(extra))
    assert sys.executable in words and names(words[-len(EXTRAS[extra]) :]) == names(EXTRAS[extra])
    assert f"`{extra}`" in (ROOT / "docs/install.md").read_text()


def test_an_installation_by_uv_has_no_pip(tmp_path, monkeypatch):
    (info := tmp_path / "swarm_daemon-9.dist-info").mkdir()
    (info / "METADATA").write_text("Name: swarm-daemon\nRequires-Dist: asyncssh>=2.18; extra == 'ssh'\n")
    (info / "INSTALLER").write_text("uv")
    monkeypatch.syspath_prepend(tmp_path)
    assert shlex.split(install_command("ssh")) == ["uv", "pip", "install", "--python", sys.executable, "asyncssh>=2.18"]


def test_a_checkout_that_is_not_installed_is_installed(monkeypatch):
    monkeypatch.setattr(metadata, "distributions", lambda name: [])
    assert install_command("ssh").endswith(" -m pip install '.[ssh]'")


def test_nothing_has_users_install_swarm_by_its_name():
    texts = [
        path for pattern in ("*.md", "docs/*.md", "swarm/**/*.py", "examples/*/*.*") for path in ROOT.glob(pattern)
    ]
    assert [path.name for path in texts if re.search(rb"swarm-daemon\[[^\]]*\](?! @)", path.read_bytes())] == []
