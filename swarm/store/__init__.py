"""The store holds all durable state. `base` is its protocol; the other modules are adapters, or operations by noun."""

from importlib.util import find_spec

from swarm.config.extras import needs_extra
from swarm.config.home import Home
from swarm.core.errors import ConfigError
from swarm.store.base import Store


def is_postgres(setting: str) -> bool:
    return setting.strip().lower().startswith(("postgresql://", "postgres://"))


def setting_fault(setting: str) -> str | None:
    """Why the `store` key names nothing that can be opened, if so."""
    if is_postgres(setting):
        return None if find_spec("asyncpg") else needs_extra("PostgreSQL", "postgres")
    if setting.strip().lower() != "sqlite":
        return "must be `sqlite`, or a URL such as postgresql://user:password@host/database"
    return None


async def open_store(setting: str, home: Home, lease_seconds: float = 15) -> Store:
    """Open the store that the `store` key names, and bring its schema up to date."""
    if fault := setting_fault(setting):
        raise ConfigError(f"store: {fault}")
    home.create()
    if not is_postgres(setting):
        from swarm.store.sqlite import SqliteStore

        return await SqliteStore.open(home)
    from swarm.store.pg.store import PostgresStore

    return await PostgresStore.open(setting.strip(), home, lease_seconds)
