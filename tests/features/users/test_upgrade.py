"""Chat users that an earlier version stored are users like any other."""

import orjson
import pytest

from swarm.config.home import Home
from swarm.store import open_store, schema, users
from swarm.store.outbox import Destination
from swarm.store.pg.wire import LazyConnection, PostgresTx

RELEASED = 9
ORIGINS = {
    "private": orjson.dumps({"source": "chat:m", "user": "m:@zoë:example.org"}),
    "group": orjson.dumps({"source": "chat:m", "user": "m:group:!room"}),
    "nobody": orjson.dumps({"source": "chat:m", "user": None}),
    "damaged": b'{"sou\xff\x00',
}


async def fill(tx):
    for id, origin in ORIGINS.items():
        sql = """INSERT INTO runs (id, agent, session, source, root, depth, created, ticket)
                 VALUES (?, 'main', ?, ?, ?, 0, 0, 1)"""
        await tx.run(sql, id, id, "chat:m", id)
        await tx.run("INSERT INTO tasks (run, task, origin) VALUES (?, ?, ?)", id, b"{}", origin)
        await tx.run("INSERT INTO listeners VALUES (?, 'chat', ?)", id, f"m:{id}")


async def fill_directly(url):
    """Today's store cannot commit to the tables of then."""
    async with (line := LazyConnection(url)).use() as connection:
        await fill(PostgresTx(connection, 0))
    line.drop()


async def read(tx):
    rows = await tx.all("SELECT id, user_id FROM runs")
    return {id: (user, await users.reader_of(tx, Destination("chat", f"m:{id}"))) for id, user in rows}


@pytest.mark.both_stores
async def test_their_runs_and_private_chats_are_found(tmp_path, store_setting, monkeypatch):
    home, every = Home(tmp_path), schema.migrations
    with monkeypatch.context() as earlier:
        earlier.setattr(
            schema, "migrations", lambda kind: {n: file for n, file in every(kind).items() if n <= RELEASED}
        )
        store = await open_store(store_setting, home)
        await (fill_directly(store_setting) if store.shared else store.write(fill))
        await store.close()
    store = await open_store(store_setting, home)
    assert await store.read(read) == {
        "private": ("m:@zoë:example.org", "m:@zoë:example.org"),
        "group": ("m:group:!room", None),
        "nobody": ("", None),
        "damaged": ("", None),
    }
    await store.close()
