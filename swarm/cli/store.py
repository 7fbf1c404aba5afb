"""`swarm store`."""

import asyncio
from typing import Annotated

import typer

from swarm.cli.common import note, say_json, say_table
from swarm.cli.options import AsJson, group
from swarm.config.document import read_document
from swarm.config.home import Home, find_config
from swarm.config.memory import Memory
from swarm.core.errors import ConfigError
from swarm.daemon.serve import only_daemon
from swarm.memory import guarded
from swarm.store import is_postgres, leases, open_store

store = group("Move an installation to PostgreSQL.")
Url = Annotated[str | None, typer.Argument(help="An empty database. By default the one that the `store` key names.")]


@store.command()
def copy(url: Url = None, as_json: AsJson = False) -> None:
    """Copy this state folder's SQLite store to PostgreSQL, and verify every table. Stop the daemon first."""
    home, url = Home(), url or str(read_document(find_config()).expanded("store") or "")
    if not is_postgres(url):
        raise ConfigError("Name the database to copy to: `swarm store copy postgresql://user@host/database`.")
    if not home.database.exists():
        raise ConfigError(f"There is nothing to copy: {home.database} does not exist. Is --home right?")
    with only_daemon(home):
        counts = asyncio.run(_copy(home, url.strip()))
    if as_json:
        say_json({"tables": counts})
    else:
        say_table(("TABLE", "ROWS"), counts.items())
    note(f"Copied and verified. Point `store` at that database and start the daemon. {home.database} stays as it is.")


async def _copy(home: Home, url: str) -> dict[str, int]:
    await (await open_store(url, home)).close()
    source = await open_store("sqlite", home)
    try:
        for worker in await source.dead_workers():
            await source.write(leases.retire, worker)
            source.forget(worker)
        if await source.read(leases.worker_ids):
            raise ConfigError(f"A `swarm run` or `swarm chat` is at work on {home.path}. Let it end, and try again.")
        await guarded.record_all(source, home, Memory().lock_seconds)
    finally:
        await source.close()
    from swarm.store import transfer

    return await transfer.copy(home, url)
