import pytest

from tests.support.brokers import nats_server  # noqa: F401
from tests.support.site import Site


@pytest.fixture
def hosts(tmp_path, model, database):
    """Makes hosts that share a database and a workspace, each with a state folder of its own."""
    made = []

    def host(main=None, store=database, **top):
        made.append(site := Site(tmp_path / f"host{len(made)}", model, store))
        site.workspace = made[0].workspace
        site.configure({"workspace": str(site.workspace)} | (main or {}), **top)
        return site

    yield host
    for site in made:
        site.close()
