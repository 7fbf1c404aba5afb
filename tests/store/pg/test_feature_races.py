"""The features' frequent writes. Each is held open: its rival must wait for it, and an unrelated tree must not."""

import asyncio
from functools import partial, wraps
from types import SimpleNamespace

import pytest

from swarm.bus.base import Delivery
from swarm.config.load import load_config
from swarm.core.entries import Tokens
from swarm.core.errors import Conflict
from swarm.core.task import Task, new_id
from swarm.daemon.intake import Intake
from swarm.features.a2a import queries as a2a
from swarm.features.approvals import queries as approvals
from swarm.features.approvals.request import Draft
from swarm.features.bus import firings, triggers
from swarm.features.chat import posts, replies
from swarm.features.chat.inbound import Inbound
from swarm.features.chat.platforms.base import Incoming
from swarm.features.completions import queries as completions
from swarm.features.completions.chat import read_chat
from swarm.features.memory import revisions
from swarm.features.schedules import jobs, outcomes, slots
from swarm.store import endings, ledger, outbox, results
from swarm.store.outbox import OutboxMessage
from swarm.store.steps import Park, Step
from tests.store.pg.hosts import DONE

_CONFIG = """
models: {default: {base_url: "http://127.0.0.1:1/v1", model: none}}
agents:
  main:
    triggers: {door: {subject: door, max_runs: 2}}
bridges:
  chat: {platform: telegram, token: "1:secret", allow: ["11"], approvers: ["11"]}
schedules:
  tick: {every: 1h, prompt: tick, overlap: queue}
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    (path := tmp_path_factory.mktemp("config") / "agents.yaml").write_text(_CONFIG)
    return load_config(path)


@pytest.fixture
def intake(config):
    return Intake.of(config, str)


@pytest.fixture
def inbound(config):
    return Inbound("chat", config, "/", str, ())


async def race(hosts, first, second=None):
    """Gives both outcomes. Each write is a function of a host, and by default the second is the same as the first."""
    a, b = hosts
    async with a.holding(lambda: first(a)) as winner:
        await b.admit(unrelated := new_id())
        await b.write(endings.cancel, unrelated, "it got through")
        loser = (second or first)(b)
        assert await b.is_held_up(loser)
    return await asyncio.gather(winner, loser, return_exceptions=True)


async def live(sql):
    return [row["id"] for row in await sql.fetch("SELECT id FROM runs WHERE finished IS NULL ORDER BY seq")]


async def asking(host, lease, kind="call"):
    await host.write(approvals.request, lease.id, Draft("a1", "c1", kind, "shell", "rm", {}), 3600, [], [""])


async def test_of_two_answers_to_a_request_only_the_first_counts(hosts, sql):
    await asking(hosts[0], await hosts[0].start("t1"))
    _, late = await race(
        hosts,
        lambda host: host.write(approvals.settle, "a1", None, "denied", "ann"),
        lambda host: host.write(approvals.settle, "t1", None, "approved", "bob"),
    )
    assert isinstance(late, Conflict)
    assert await sql.fetchval("SELECT array_agg(kind) FROM inbox") == ["ToolResult"]


async def test_an_answer_that_comes_while_its_run_parks_wakes_it(hosts):
    a, b = hosts
    await asking(a, lease := await a.start("t1"))
    await race(
        hosts,
        lambda host: host.step(lease, Park("approval")),
        lambda host: host.write(approvals.settle, "a1", None, "approved", "ann"),
    )
    assert await b.take() == ["t1"]


async def test_an_a2a_message_that_reaches_two_hosts_counts_once(hosts, intake, sql):
    task, sender = Task(id="t1", prompt="hello"), a2a.Sender("ann", True, True)
    assert await race(hosts, lambda host: host.write(a2a.start, intake, "main", task, "m1")) == ["t1", "t1"]
    assert await race(hosts, lambda host: host.write(a2a.add, intake, "main", "t1", task, "m2", sender)) == ["t1", "t1"]
    assert await sql.fetchval("SELECT array_agg(id ORDER BY seq) FROM a2a_messages") == ["m1", "m2"]
    assert await sql.fetchval("SELECT unread FROM runs WHERE id = 't1'") == 1


def completing(intake, *texts, key=None, tries=0):
    messages = [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]
    chat, task = read_chat(messages, "caller"), Task(prompt=texts[-1])
    asked = completions.Asked("main", chat, task, key, tries, None, "ann", True)
    return lambda host: host.write(completions.begin, intake, asked)


@pytest.mark.parametrize("key", [None, "chosen"])
async def test_a_completions_retry_on_another_host_finds_the_first_try(hosts, intake, key):
    first, retry = await race(hosts, completing(intake, "hi", key=key), completing(intake, "hi", key=key, tries=1))
    assert retry == first | {"is_retry": True}


async def test_of_two_completions_that_continue_one_chat_only_one_gets_its_session(hosts, intake):
    a, _ = hosts
    begun = await completing(intake, "hi")(a)
    await race(hosts, lambda host: host.write(completions.end, begun["id"], begun["run"], "Hello.", None))
    both = await race(hosts, completing(intake, "hi", "Hello.", "left"), completing(intake, "hi", "Hello.", "right"))
    sessions = [(await a.read(results.find, each["run"]))["session"] for each in both]
    assert sessions == [begun["run"], both[1]["run"]]


async def test_a_call_outside_any_run_is_booked_beside_another(hosts):
    a, b = hosts
    async with a.holding(lambda: a.write(ledger.book, "main", "http", Tokens(5, 0, 1), 0)):
        await b.write(ledger.book, "main", "http", Tokens(7, 0, 1), 0)
    assert [row["input_tokens"] for row in await a.read(ledger.report, "")] == [12]


async def test_a_triggers_limit_is_exact_across_hosts_and_each_firing_makes_one_run(hosts, config, intake, sql):
    def hearing(*ids):
        listener = triggers.Listener(SimpleNamespace(config=config), "main", "door")
        made = (firings.Firing(id, "main", "door", "door", None, None, "knock") for id in ids)
        heard = [triggers._Heard(Delivery("door", b""), firing) for firing in made]
        return lambda host: host.write(listener._store, config.agents["main"].triggers["door"], heard)

    await race(hosts, hearing("f1"), hearing("f1", "f2", "f3"))
    assert await race(hosts, lambda host: host.write(firings.start_due, intake, config)) == [True, True]
    assert await live(sql) == ["f1", "f2"]
    assert not await sql.fetchval("SELECT count(*) FROM firings")


def writing(inbound, id, text):
    return lambda host: host.write(inbound.receive, [Incoming(id, "11", "11", text)], None)


async def test_a_chat_message_that_reaches_two_hosts_is_taken_once(hosts, inbound, sql):
    await race(hosts, writing(inbound, "m1", "hello"))
    assert len(await live(sql)) == 1
    assert await sql.fetchval("SELECT uses FROM chat_users") == 1


async def test_a_chat_message_that_comes_while_its_run_asks_for_approval_withdraws_the_request(hosts, inbound, sql):
    a, _ = hosts
    await writing(inbound, "m1", "hello")(a)
    (lease,) = (await a.claim()).leases
    request = partial(approvals.request, run=lease.id, seconds=3600, deliver=[], users=[""])
    effect = wraps(approvals.request)(partial(request, draft=Draft("a1", "c1", "call", "shell", "rm", {})))
    step = Step(effects=[effect])
    await race(hosts, lambda host: host.step(lease, Park("approval"), step), writing(inbound, "m2", "do not"))
    assert await sql.fetchval("SELECT outcome FROM approvals") == "denied"


async def test_a_yes_that_comes_while_its_request_is_being_shown_approves_it(hosts, inbound, sql):
    a, _ = hosts
    await writing(inbound, "m1", "hello")(a)
    await asking(a, (await a.claim()).leases[0])
    (request,) = await a.read(outbox.due, "chat", 9)
    await race(
        hosts, lambda host: host.write(replies._record_progress, request, 0, 1.0, True), writing(inbound, "m2", "yes")
    )
    assert await sql.fetchval("SELECT outcome FROM approvals") == "approved"
    await race(hosts, lambda host: host.write(replies._remove, request))


async def test_the_posts_of_a_chat_and_its_threads_commit_in_order(hosts):
    def posting(id, address):
        return lambda host: host.write(posts.record, OutboxMessage(id, "chat", address, "text", b"news", 0, 0), str)

    assert await race(hosts, posting(1, "chat:room"), posting(2, "chat:room/thread")) == [None, None]


@pytest.mark.parametrize(("path", "is_taken"), [("memory/a", False), ("memory/b", True)])
async def test_no_memory_write_is_overwritten_and_no_mirror_skips_one(hosts, path, is_taken):
    def changing(path, key):
        return lambda host: host.write(revisions.follow, path, 0, revisions.Change(key, "add"), "", b"note")

    assert await race(hosts, changing("memory/a", "k1"), changing(path, "k2")) == [True, is_taken]


async def test_a_slot_fires_once_and_its_run_is_not_brought_back_from_a_cancel(hosts, config, intake, sql):
    (a, _), job = hosts, jobs.declared(config)["tick"]
    due = (await a.write(slots.register, job)).next_at
    await race(hosts, lambda host: host.write(slots.claim, intake, job, due, slots.Work("tick"), due, 0))
    assert await sql.fetchval("SELECT count(*) FROM ticks") == 1

    await a.write(slots.run_now, intake, job, "behind", slots.Work("tick"))
    await a.step((await a.claim()).leases[0], DONE)
    await race(
        hosts,
        lambda host: host.write(endings.cancel, "behind", "no more"),
        lambda host: host.write(outcomes.settle, job.name, job.settings),
    )
    assert await a.take() == []
