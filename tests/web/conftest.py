import pytest

from tests.web.support import Api, Receiver


@pytest.fixture
def api(site):
    return Api(site)


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server
        server.shutdown()
