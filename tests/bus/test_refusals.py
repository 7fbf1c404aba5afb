"""Brokers that will not take a message."""

import pytest

import swarm
from swarm.core.errors import Unavailable
from swarm.store import outbox
from tests.support.brokers import start_broker
from tests.support.model import say
from tests.support.waiting import eventually


def allow_only(broker, *subjects):
    """Restart the broker, so that anyone may hear everything but publish only to these."""
    if broker.scheme == "nats":
        allowed = [*subjects, "$JS.>", "_INBOX.>"]
        user = f"{{user: a, password: b, permissions: {{publish: {allowed}}}}}"
        return broker.restart(f"authorization {{ users: [{user}] }}\nno_auth_user: a")
    rules = [f"topic write {each.translate(str.maketrans('.>', '/#'))}" for each in subjects]
    (broker.folder / "acl").write_text("\n".join(["topic read #", *rules, ""]))
    return broker.restart(f"acl_file {broker.folder / 'acl'}")


async def attempts(tx):
    return [row[0] for row in await tx.all("SELECT attempts FROM outbox")]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["nats", "mqtt"])
def test_a_refused_reply_waits_until_the_broker_allows_it(site, tmp_path, kind, request):
    broker = start_broker(kind, tmp_path)
    request.addfinalizer(broker.stop)
    allow_only(broker, "swarm.>")
    site.configure(bus=broker.url)
    site.start()
    site.run("hello", id="t1", reply_to="my.inbox")
    eventually(lambda: any(site.read(attempts)))
    site.stop()
    allow_only(broker, "swarm.>", "my.>")
    replies = broker.peer().listen("my.inbox")
    site.start()
    assert eventually(lambda: replies)[0]["id"] == "t1"


@pytest.mark.parametrize(("version", "limit"), [("3.1.1", "max_packet_size"), ("5", "message_size_limit")])
def test_a_message_beyond_an_unannounced_limit_is_given_up_with_advice(site, model, mosquitto, caplog, version, limit):
    mosquitto.restart(f"{limit} 5000")
    model.on("long", say("x" * 20_000))
    site.configure(bus={"url": mosquitto.url, "mqtt_version": version, "send_attempts": 2, "events": False})
    site.start()
    results = mosquitto.peer().listen("swarm.result.short")
    site.run("long")
    eventually(lambda: "bus.send_attempts is 2" in caplog.text)
    assert "bus.max_message_bytes" in caplog.text
    site.run("hello", id="short")
    eventually(lambda: results and not site.read(outbox.due, "result", 10))


async def test_a_client_hears_that_its_task_was_refused(site, mosquitto):
    allow_only(mosquitto, "swarm.status", "swarm.control.>")
    site.configure(bus=mosquitto.url)
    site.start()
    async with swarm.Client(bus=mosquitto.url) as client:
        with pytest.raises(Unavailable, match=r"refused a message.*Not authorized"):
            await client.submit("hello")
