"""The store holds the truth. `base` is its protocol; the other modules are adapters, or operations by noun."""

from swarm.config.home import Home
from swarm.core.errors import ConfigError
from swarm.store.base import Store


async def open_store(setting: str, home: Home) -> Store:
    """Open the store that the `store` key names, and bring its schema up to date."""
    home.create()
    if setting.strip().lower() == "sqlite":
        from swarm.store.sqlite import SqliteStore

        return await SqliteStore.open(home)
    raise ConfigError("store: must be `sqlite`.")
