"""The store holds the truth. `base` is its protocol; the other modules are adapters, or operations by noun."""

from importlib.util import find_spec

from swarm.config.home import Home
from swarm.core.errors import ConfigError
from swarm.store.base import Store


def is_postgres(setting: str) -> bool:
    return setting.strip().lower().startswith(("postgresql://", "postgres://"))


async def open_store(setting: str, home: Home, lease_seconds: float = 15) -> Store:
    """Open the store that the `store` key names, and bring its schema up to date."""
    home.create()
    if setting.strip().lower() == "sqlite":
        from swarm.store.sqlite import SqliteStore

        return await SqliteStore.open(home)
    if not is_postgres(setting):
        raise ConfigError("store: must be `sqlite`, or a URL such as postgresql://user:password@host/database.")
    if not find_spec("asyncpg"):
        raise ConfigError("store: PostgreSQL needs an extra. Run `pip install 'swarm-daemon[postgres]'`.")
    from swarm.store.postgres import PostgresStore

    return await PostgresStore.open(setting.strip(), home, lease_seconds)
