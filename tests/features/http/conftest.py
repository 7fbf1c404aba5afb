import pytest

from tests.features.http.browser import browser, page
from tests.features.http.support import Api, Receiver
from tests.support.brokers import broker

__all__ = ["broker", "browser", "page"]


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr("swarm.daemon.relay.backoff", lambda *_, **__: 0.02)


@pytest.fixture
def api(site):
    return Api(site)


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server
        server.shutdown()
