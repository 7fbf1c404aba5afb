import pytest

from swarm.config.home import Home
from swarm.store import open_store
from tests.support.wire import Wire


@pytest.fixture
async def stores(database, tmp_path):
    """Opens the test's database once more, as another host would."""
    opened = []

    async def another(url=database, lease_seconds=15):
        opened.append(await open_store(url, Home(tmp_path / f"home{len(opened)}"), lease_seconds))
        return opened[-1]

    yield another
    for store in opened:
        await store.close()


@pytest.fixture
def wire(postgres, database):
    relay = Wire(postgres, database)
    yield relay
    relay.close()
