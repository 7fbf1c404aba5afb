import asyncpg
import pytest

from tests.store.pg.hosts import Host, empty


@pytest.fixture(scope="module")
def database(postgres):
    """One for a whole module, which `hosts` empties."""
    url = postgres.create()
    yield url
    postgres.drop(url)


@pytest.fixture
async def sql(database):
    connection = await asyncpg.connect(database)
    yield connection
    await connection.close()


@pytest.fixture
async def hosts(stores, sql):
    both = Host(await stores()), Host(await stores())
    await empty(sql)
    return both
