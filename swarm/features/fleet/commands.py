"""`swarm workers` and `swarm store`."""

import asyncio
from typing import Annotated

import typer

from swarm.cli.common import call, clock_time, note, say_json, say_table
from swarm.cli.options import AsJson, group
from swarm.config.document import read_document
from swarm.config.home import Home, find_config
from swarm.core.errors import ConfigError
from swarm.core.text import Json
from swarm.daemon.serve import only_daemon
from swarm.features.memory import files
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
        await files.record_all(source, home)
    finally:
        await source.close()
    from swarm.features.fleet import transfer

    return await transfer.copy(home, url)


def workers(as_json: AsJson = False) -> None:
    """List the live workers, with their load and the services that they run for all."""
    live = call("workers.list")
    if as_json:
        say_json(live)
    elif not live:
        note("No worker is running. Start one with `swarm serve`.")
    else:
        say_table(("WORKER", "HOST", "PID", "LAST SEEN", "RUNS", "AGENTS", "DUTIES"), map(_row, live))


def _row(worker: Json) -> tuple[object, ...]:
    agents, duties = ", ".join(worker["agents"]) or None, ", ".join(worker["duties"]) or None
    load = f"{worker['runs']}/{worker['slots']}"
    return worker["id"], worker["host"], worker["pid"], clock_time(worker["seen"]), load, agents, duties
