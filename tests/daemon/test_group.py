import os
import stat
import tempfile
from pathlib import Path

import pytest

from swarm.config import home
from swarm.config.home import Home
from tests.support.model import call, say

AS_ANOTHER_USER = """
import asyncio, os, sys
from swarm.client import Client
from swarm.core.errors import ConfigError
loop = asyncio.new_event_loop()
os.setgroups([]), os.setgid(int(sys.argv[1])), os.setuid(54321)
try:
    print(loop.run_until_complete(Client().call("submit", task={"prompt": "hi", "id": "theirs"}))["id"])
except ConfigError as error:
    print(error)
"""


@pytest.fixture
def shared(site):
    """A daemon with a secret, and a site whose commands have only the daemon's shared socket."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "swarm.sock")
        path.parent.chmod(0o750)
        site.configure(models={"default": {"api_key": "${MODEL_KEY}"}})
        site.config = site.config.rename(site.folder / "theirs.yaml")
        site.env["MODEL_KEY"] = "sk-the-services"
        site.serve("--config", site.config, "--socket", path)
        del site.env["MODEL_KEY"], site.env["SWARM_HOME"]
        site.env |= {"SWARM_SOCKET": str(path), "XDG_STATE_HOME": str(site.folder / "state")}
        yield path


def test_a_guest_needs_neither_the_secrets_nor_the_file_and_stores_nothing_of_its_own(site, shared):
    assert stat.S_IMODE(shared.stat().st_mode) == 0o660
    assert site.cli("run", "hello").stdout == "ok\n"
    site.model.on("get_code", call("get_code", door="front"), lambda request: say(request.results[0]))
    assert "scripted called a tool" in site.cli("doctor").stdout
    site.stop()
    assert "systemctl start swarm" in site.cli("submit", "hello", code=1).stderr
    assert not (site.folder / "state").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_only_members_of_the_group_get_in(site, shared):
    def submit_in(group):
        return site.spawn(group, launcher=("-c", AS_ANOTHER_USER)).communicate(timeout=60)

    assert "in its group" in submit_in(54321)[0]
    assert submit_in(shared.stat().st_gid) == ("theirs\n", "")
    assert site.wait("theirs")["status"] == "completed"


def test_the_system_service_is_found_unless_the_user_has_a_daemon_or_names_a_folder(tmp_path, monkeypatch):
    service = tmp_path / "run" / "swarm.sock"
    monkeypatch.setattr(home, "SERVICE_SOCKET", service)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    for name in ("SWARM_HOME", "SWARM_SOCKET"):
        monkeypatch.delenv(name, raising=False)
    own = Home()
    assert own.socket == tmp_path / "swarm" / "swarm.sock"
    service.parent.mkdir()
    assert (Home().socket, Home(own.path).socket) == (service, own.socket)
    own.create()
    own.socket.touch()
    assert Home().socket == own.socket
