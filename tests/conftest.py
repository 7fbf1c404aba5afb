import threading

import pytest
from hypothesis import HealthCheck, settings

from swarm.config.home import Home
from swarm.store import open_store
from tests.support.model import ScriptedModel
from tests.support.site import Site

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture
def model():
    server = ScriptedModel()
    yield server
    server.close()
    assert not server.refused


@pytest.fixture
def site(tmp_path, model):
    installation = Site(tmp_path, model)
    yield installation
    installation.close()


@pytest.fixture
def gate():
    """Holds a scripted turn until the test sets it."""
    return threading.Event()


@pytest.fixture
async def store(tmp_path):
    opened = await open_store("sqlite", Home(tmp_path / "home"))
    yield opened
    await opened.close()
