import pytest

from tests.support.strict import StrictModel


@pytest.fixture
def strict():
    server = StrictModel()
    yield server
    server.close()
    assert not server.refused
