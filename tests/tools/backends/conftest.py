import os

import pytest

from tests.support.engine import Engine
from tests.support.sshd import Sshd
from tests.support.waiting import program


@pytest.fixture
def sshd(tmp_path_factory):
    server = Sshd(tmp_path_factory.mktemp("sshd"))
    yield server
    server.close()


@pytest.fixture
def engine(tmp_path_factory, site):
    stand_in = Engine(tmp_path_factory.mktemp("engine"))
    yield stand_in
    site.close()
    stand_in.close()


@pytest.fixture
def backend(request, site):
    """The setting for each back end. SWARM_TEST_ENGINE=docker or podman puts a real engine in the stand-in's place."""
    match request.param:
        case "ssh":
            return request.getfixturevalue("sshd").backend(site.workspace)
        case "docker" if real := os.environ.get("SWARM_TEST_ENGINE"):
            return {"kind": "docker", "engine": real}
        case "docker":
            return request.getfixturevalue("engine").backend()
        case "sandbox":
            program("bwrap")
    return request.param
