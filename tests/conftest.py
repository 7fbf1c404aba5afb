import gc
import os
import signal
import threading

import pytest
from hypothesis import HealthCheck, settings

from swarm.config.home import Home
from swarm.core.task import Origin, Task
from swarm.store import open_store
from tests.support.clocks import set_clock  # noqa: F401
from tests.support.model import ScriptedModel
from tests.support.postgres import database, own_postgres, postgres  # noqa: F401
from tests.support.site import ROOT, Site
from tests.support.wire_formats import api, setup, strict  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()  # or every full collection scans all the libraries that the tests import


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_stores") and "store_setting" in metafunc.fixturenames:
        marks = () if metafunc.definition.path.is_relative_to(ROOT / "tests/store") else pytest.mark.slow
        metafunc.parametrize("store_setting", ["sqlite", pytest.param("postgres", marks=marks)], indirect=True)


@pytest.fixture
def model():
    server = ScriptedModel()
    yield server
    server.close()
    assert not server.refused


@pytest.fixture
def store_setting(request):
    """The `store` key of `site` and `store`. SWARM_TEST_STORE=postgres runs the whole suite on PostgreSQL."""
    kind = getattr(request, "param", os.environ.get("SWARM_TEST_STORE"))
    return request.getfixturevalue("database") if kind == "postgres" else "sqlite"


@pytest.fixture
def site(tmp_path, model, store_setting):
    installation = Site(tmp_path, model, store_setting)
    yield installation
    installation.close()


@pytest.fixture
def gate():
    """Holds a scripted turn until the test sets it."""
    return threading.Event()


@pytest.fixture
async def store(tmp_path, store_setting):
    opened = await open_store(store_setting, Home(tmp_path / "home"))
    yield opened
    await opened.close()


@pytest.fixture
def run_from(site):
    """Run a task as one of swarm's own sources would."""

    def run(source, prompt, user=None, session=None):
        return site.wait(site.admit(Task(prompt=prompt, session=session), Origin(source, user)))

    return run
