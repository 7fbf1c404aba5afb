"""What the PostgreSQL adapter adds to the contract: several processes, and a network between them."""

import asyncio
import time
from functools import partial

import asyncpg
import pytest

from swarm.config.home import Home
from swarm.core.entries import Ended
from swarm.core.errors import ConfigError
from swarm.core.task import Origin, Task
from swarm.store import admission, endings, kv, open_store, outbox, results, schema
from swarm.store.base import RETRY_IN_OUTAGE, StoreUnavailable
from swarm.store.outbox import Destination
from swarm.store.pg.wire import LazyConnection
from tests.store.pg.hosts import until
from tests.support.site import ROOT
from tests.support.waiting import free_port


async def increment(tx):
    await kv.put(tx, "n", (await kv.get(tx, "n") or 0) + 1)


async def test_concurrent_starts_migrate_once(stores, postgres, database):
    await asyncio.gather(*(stores() for _ in range(5)))
    assert postgres.sql("SELECT version FROM swarm_schema", database) == str(max(schema.migrations("sqlite")))


async def test_both_databases_have_the_same_migrations():
    assert list(schema.migrations("postgres")) == list(schema.migrations("sqlite"))


async def test_a_database_from_a_newer_version_is_refused(stores, postgres, database):
    await stores()
    postgres.sql("UPDATE swarm_schema SET version = 9999", database)
    with pytest.raises(ConfigError, match="newer swarm"):
        await stores()


async def test_a_database_with_other_tables_of_the_same_names_is_refused_untouched(stores, postgres, database):
    postgres.sql("CREATE TABLE sessions (x int)", database)
    with pytest.raises(ConfigError, match="a database of its own"):
        await stores()
    assert postgres.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'", database) == "1"


async def test_unmarked_writes_are_serial_across_hosts_and_their_ids_appear_in_order(stores):
    async def write(store):
        for _ in range(40):
            await asyncio.gather(store.write(increment), store.write(outbox.add, Destination("x"), "text", b""))

    reader, *writers = [await stores() for _ in range(4)]
    writing = asyncio.gather(*map(write, writers))
    while not writing.done():
        ids = [message.id for message in await reader.read(outbox.due, "x", 1000)]
        assert ids == list(range(1, len(ids) + 1))
    assert await reader.read(kv.get, "n") == 120


async def test_signals_reach_every_host_once_and_only_if_committed(stores):
    async def shout(tx, keys, fail=False):
        await increment(tx)
        for key in keys:
            tx.signal("topic", key)
        assert not fail

    here, there, near, far = await stores(), await stores(), [], []
    keys = [f"{number}'é{'x' * 100}" for number in range(300)]
    with here.listening("topic", near.append), there.listening("topic", far.append):
        with pytest.raises(AssertionError):
            await here.write(
                partial(shout, fail=True),
                ["never"],
            )
        await here.write(shout, keys)
        await until(lambda: min(len(near), len(far)) >= len(keys))
    assert near == far == keys


@pytest.mark.parametrize("lose", ["request", "answer"])
async def test_a_commit_that_is_not_answered_counts_exactly_once(stores, wire, lose):
    store = await stores(wire.url, lease_seconds=1)
    wire.lose = lose
    await store.write(increment)
    assert (wire.lost, await store.read(kv.get, "n")) == (1, 1)


async def test_a_commit_in_doubt_is_not_called_unwritten_while_the_server_is_away(stores, wire):
    store = await stores(wire.url)
    wire.lose, wire.stay_down = "answer", True
    in_doubt = store.write(increment)
    await until(lambda: store.trouble)
    with pytest.raises(StoreUnavailable):
        await store.write(increment)
    assert not in_doubt.done()
    wire.refusing = False
    await in_doubt
    assert await store.read(kv.get, "n") == 1


async def test_a_host_that_freezes_with_the_write_lock_loses_it_and_writes_again_later(stores):
    frozen, other, thaw, attempts = await stores(), await stores(lease_seconds=1), asyncio.Event(), []

    async def freeze(tx):
        await increment(tx)
        attempts.append(time.time())
        await thaw.wait()

    late = frozen.write(freeze, retry=True)
    await until(lambda: attempts)
    await other.write(increment)
    thaw.set()
    await late
    assert (len(attempts), await other.read(kv.get, "n")) == (2, 2)


async def test_an_outage_fails_plain_operations_and_holds_those_that_retry(own_postgres, tmp_path):
    async def as_a_run():
        RETRY_IN_OUTAGE.set(True)
        await store.read(kv.get, "n")
        await store.write(increment)

    store = await open_store(own_postgres.create(), Home(tmp_path))
    await store.write(increment)
    own_postgres.stop(crash=True)
    waiting = asyncio.gather(store.write(increment, retry=True), as_a_run())
    for attempt in (store.write(increment), store.read(kv.get, "n")):
        with pytest.raises(StoreUnavailable, match=f"127.0.0.1:{own_postgres.port}"):
            await attempt
    await asyncio.to_thread(own_postgres.start)
    await waiting
    assert await store.read(kv.get, "n") == 3
    await store.close()


async def test_a_bad_statement_fails_alone(stores):
    store = await stores()
    group = store.write(increment), store.write(lambda tx: tx.value("SELECT 1 / 0")), store.write(increment)
    assert [isinstance(each, Exception) for each in await asyncio.gather(*group, return_exceptions=True)] == [0, 1, 0]
    assert await store.read(kv.get, "n") == 2


async def test_values_come_back_as_from_sqlite(stores):
    store = await stores()
    row = await store.read(lambda tx: tx.one("SELECT sum(value) + ?, '?' FROM counters -- why?", 2))
    assert (type(row[0]), *row) == (int, 2, "?")
    await store.write(admission.admit, "main", Task(id="t1", prompt="x"), Origin("cli"))
    await store.write(endings.end, "t1", Ended("completed", output="a\0b"))
    assert (await store.read(results.show, "t1"))["output"] == "a\ufffdb"


@pytest.mark.parametrize(
    ("url", "code", "words"),
    [
        ("postgresql://me:hunter2@127.0.0.1:{port}/db", 1, "is unavailable"),
        ("postgresql://me:hunter2@127.0.0.1:port/db", 2, "not a valid PostgreSQL URL"),
        ("mysql://me:hunter2@127.0.0.1/db", 2, "must be `sqlite`"),
    ],
)
def test_a_bad_url_gets_a_message_without_its_password(site, url, code, words):
    site.configure(store=url.format(port=free_port()))
    said = site.cli("runs", code=code).stderr
    assert words in said and "hunter2" not in said


@pytest.mark.parametrize(
    "query",
    [
        "connect_timeout=10&keepalives=1&keepalives_idle=30&application_name=mine",
        "sslmode=prefer&channel_binding=prefer&gssencmode=disable&connect_timeout=0",
        "options=-c%20statement_timeout%3D0&target_session_attrs=read-write",
    ],
)
async def test_the_parameters_of_a_hosted_services_url_work(postgres, query):
    async with (line := LazyConnection(f"{postgres.url('postgres')}?{query}")).use() as connection:
        assert await connection.fetchval("SHOW jit") == "off"
    line.drop()


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("sslmode=require&channel_binding=require", "`channel_binding`"),
        ("connect_timeout=soon", "`connect_timeout`"),
        ("sslrootcert=system&sslmode=require", "`sslmode` must be verify-full"),
        ("sslrootcert=system&sslcert=mine.pem", "`sslcert`"),
        ("ssl=true", "`ssl`"),
        ("sslmode=requir", "`sslmode` must be one of"),
        ("sslmode=verify-full", "needs `sslrootcert`"),
        ("pgbouncer=true", '"pgbouncer"'),
    ],
)
async def test_a_parameter_that_cannot_be_honoured_is_refused_by_name(postgres, tmp_path, query, words):
    with pytest.raises(ConfigError, match=f"^store: .*{words}"):
        await open_store(f"{postgres.url('postgres')}?{query}", Home(tmp_path))


async def test_the_systems_certificates_decide_whether_a_server_is_trusted(own_postgres, tmp_path, monkeypatch):
    url = f"{own_postgres.create()}?sslrootcert=system"
    certificate = own_postgres.serve_tls()
    with pytest.raises(StoreUnavailable, match="certificate verify failed"):
        await open_store(url, Home(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    await (await open_store(url, Home(tmp_path))).close()


async def test_pgbouncer_in_session_mode_carries_writes_and_signals(stores, postgres, database):
    with postgres.pooled(database) as url:
        here, there, heard = await stores(url), await stores(url), []
        with there.listening("ready", heard.append):
            await here.write(admission.admit, "main", Task(id="t1", prompt="x"), Origin("cli"))
            await until(lambda: heard)
        assert await there.read(lambda tx: tx.value("SHOW jit")) == "off"
        await asyncio.gather(here.close(), there.close())


async def test_a_missing_certificate_is_named_and_waited_for_as_an_outage(postgres, tmp_path):
    with pytest.raises(StoreUnavailable, match="`sslrootcert` names absent"):
        await open_store(f"{postgres.url('postgres')}?sslmode=verify-ca&sslrootcert=absent.pem", Home(tmp_path))


async def test_a_full_pool_is_named(postgres, database, monkeypatch):
    with postgres.pooled(database, "default_pool_size = 1") as url:
        async with (first := LazyConnection(url)).use():
            monkeypatch.setattr("swarm.store.pg.wire.CONNECT_SECONDS", 2.0)
            with pytest.raises(StoreUnavailable, match="its pool may be full"):
                async with LazyConnection(url).use():
                    pass
        first.drop()


async def test_a_pooler_in_transaction_mode_is_named(stores, postgres, database):
    with postgres.pooled(database, "pool_mode = transaction\nserver_round_robin = 1") as url:
        holder = await asyncpg.connect(url)
        async with holder.transaction():  # so that the pool has two connections to alternate between
            await (other := await asyncpg.connect(url)).execute("SELECT 1")
        await asyncio.gather(holder.close(), other.close())
        with pytest.raises(ConfigError, match="`pool_mode` to session"):
            await stores(url)


async def test_an_upgrade_waits_until_older_workers_have_stopped_and_then_shuts_them_out(
    stores, postgres, database, caplog
):
    postgres.restore(database, ROOT / "tests/released/0.1.0/postgres/dump.sql")
    old = await asyncpg.connect(database, server_settings={"application_name": "swarm"})
    await old.execute("INSERT INTO workers VALUES ('w', 'elder', 7, 0, date_part('epoch', now()), 3600)")
    with pytest.raises(ConfigError, match=r"an older swarm still use it: elder \(pid 7\)"):
        await stores()
    assert await old.fetchval("SELECT version FROM swarm_schema") < schema.VERSION
    await old.execute("UPDATE workers SET seen = 0")
    await stores()
    assert f"from schema 8 to {schema.VERSION}" in caplog.text
    with pytest.raises(asyncpg.CheckViolationError, match="this_swarm_is_too_old"):
        await old.execute("INSERT INTO swarm_receipts VALUES ('w', 1, now())")  # as in each of its commits
    await old.close()


async def test_a_process_writes_nothing_once_a_newer_one_has_upgraded_the_database(stores, postgres, database):
    store = await stores()
    postgres.sql("UPDATE swarm_schema SET version = version + 1", database)
    with pytest.raises(StoreUnavailable, match="a newer swarm has upgraded it"):
        await store.write(increment)
