"""The command and the Python client, on a machine that has only the bus's URL."""

import asyncio
import json

import pytest

import swarm
from tests.support.model import call, say
from tests.support.site import Site
from tests.support.waiting import eventually


@pytest.fixture
def afar(tmp_path, model):
    elsewhere = Site(tmp_path / "afar", model)
    elsewhere.config.unlink()
    yield elsewhere
    elsewhere.close()
    assert not elsewhere.home.path.exists()


async def test_the_client_submits_waits_cancels_and_hears_refusals(site, afar, model, gate, broker):
    model.on("long", say("word " * 2000 + "end"))
    model.on("slow", say("never").after(gate))
    site.configure(bus={"url": broker.setting, "max_message_bytes": 4096})
    site.start()
    async with swarm.Client(afar.home.path, bus=broker.setting) as client:
        assert (await client.run("long", id="t1")).output == "word " * 2000 + "end"
        with pytest.raises(swarm.Refused, match="another prompt"):
            await client.submit("other", id="t1")
        with pytest.raises(swarm.Refused, match="Did you mean 'main'"):
            await client.submit("x", agent="mian")
        with pytest.raises(swarm.Refused, match="no run"):
            await client.show("nobody")
        with pytest.raises(swarm.ConfigError, match="daemon's machine"):
            await client.runs()
        id = await client.submit("slow")
        with pytest.raises(TimeoutError):
            await client.wait(id, timeout=0.05)
        assert (await client.cancel(id)).status == "cancelled"

        await asyncio.to_thread(site.stop)
        waiting = asyncio.create_task(client.wait(await client.submit("while it is down")))
        await asyncio.to_thread(broker.restart)
        await asyncio.to_thread(site.start)
        assert (await waiting).output == "ok"


def test_commands_need_only_the_url(site, afar, model, gate, nats_server):
    model.on("slow", say("never").after(gate))
    site.configure(bus=nats_server.url)
    site.start()
    tail = afar.spawn("tail", "--json", "--bus", nats_server.url)
    assert "Following" in tail.stderr.readline()
    assert afar.cli("submit", "slow", "--id", "t1", "--bus", nats_server.url).stdout == "t1\n"
    assert json.loads(tail.stdout.readline())["type"] == "begun"
    afar.config.write_text(f"bus: {nats_server.url}")
    assert afar.cli("cancel", "t1").stdout == "t1 cancelled\n"
    afar.config.unlink()
    eventually(lambda: nats_server.peer().stream("SWARM_RESULTS").state.messages)
    site.stop()
    afar.env["SWARM_BUS"] = nats_server.url
    assert afar.json("wait", "t1", code=4)["status"] == "cancelled"
    assert "waits in the broker" in afar.cli("submit", "x", "--id", "t2").stderr
    afar.cli("wait", "t2", "--timeout", "0.1", code=5)


def test_requests_are_read_and_settled_from_afar(site, afar, model, nats_server):
    bus = ("--bus", nats_server.url)
    calls = [call("write_file", path=name, content="x" * size) for name, size in (("a", 1), ("b", 1), ("big", 5000))]
    model.on("go", *calls, call("ask_user", question="Which colour?"), say("done"))
    main = {"tools": ["files", "ask_user"], "permissions": {"write_file": "ask"}}
    site.configure(main, bus={"url": nats_server.url, "max_message_bytes": 4096})
    site.start()
    site.submit("go", id="t1")

    def request():
        return eventually(lambda: site.ask("approvals.list"))[0]["id"]

    first = request()
    assert 'path: "a"' in afar.cli("approvals", "t1", *bus).stdout
    assert "name the run" in afar.cli("approvals", *bus, code=2).stderr
    assert afar.cli("approve", first, *bus).stdout.startswith(f"Approved {first} of run t1")
    request()
    afar.cli("deny", "t1", "--reason", "not b", *bus)
    assert afar.json("approve", request(), *bus)["outcome"] == "approved"  # too long to be sent back whole
    eventually(lambda: len(model.requests) == 4)
    afar.cli("answer", request(), "Blue", *bus)
    site.wait("t1")
    assert sorted(path.name for path in site.workspace.iterdir()) == ["a", "big"]
    assert "not b" in model.requests[-1].results[1] and model.requests[-1].results[3] == "Blue"


def test_the_embedded_bus_is_watched_only_while_someone_tails(site):
    site.start()
    watchers = len(site.node.harness.watchers)
    tail = site.spawn("tail", "t2")
    assert "Following" in tail.stderr.readline()
    for id in ("t1", "t2"):
        site.run("hello", id=id)
    lines = [tail.stdout.readline().split(maxsplit=2)[2].strip() for _ in range(3)]
    assert lines == ["t2 ● main t2: hello", "t2   ok", "t2 ○ completed"]
    tail.kill()
    eventually(lambda: len(site.node.harness.watchers) == watchers)


def test_dead_letters_are_listed_retried_and_dropped(site, mosquitto):
    site.configure(bus={"url": mosquitto.url, "max_message_bytes": 4096})
    site.start()
    mosquitto.pub("swarm/task/mian", "-m", '{"id": "t1", "prompt": "x"}')
    mosquitto.pub("swarm/task/main", "-s", input=b"x" * 1_100_000)
    eventually(lambda: len(site.ask("bus.dead")) == 2)
    assert "the limit is 1,048,576" in site.cli("dead", "list").stdout
    assert site.cli("dead", "retry", "--all", "--agent", "main", code=2).stdout == "t1\n"
    assert site.wait("t1")["status"] == "completed"
    (left,) = site.ask("bus.dead")
    site.cli("dead", "drop", left["id"])
    assert site.ask("bus.dead") == []


def test_a_signal_comes_over_the_bus_and_its_id_counts_once(site, afar, model, broker):
    model.on("order", call("wait_for", name="parcel") + call("wait_for", name="parcel"), say("done"))
    site.configure({"tools": ["wait"]}, bus=broker.setting)
    site.start()
    id = site.submit("order")
    for number in (1, 1, 2):
        afar.cli("signal", id, "parcel", number, "--id", f"scan{number}", "--bus", broker.setting)
    site.wait(id)
    assert [text[-1] for text in model.requests[-1].results] == ["1", "2"]
