import asyncio
import json

import pytest

from swarm.bus import connect
from swarm.config.broker import Broker
from tests.support.model import say
from tests.support.waiting import eventually

DOOR = {"door": {"subject": "home/+/door", "prompt": "{{payload}}"}}


def test_the_response_topic_gets_the_result_with_its_correlation_data(site, mosquitto):
    site.configure(bus=mosquitto.url)
    site.start()
    peer, heard = mosquitto.peer(), []
    peer.client.on_message = lambda _client, _data, message: heard.append(message)
    peer.client.subscribe("app.v1")
    peer.listen("subscribed")
    for topic, payload in (
        ("task/main", '{"id": "t1", "prompt": "x"}'),
        ("task/main", "{"),
        ("control/t1", '{"op": "show"}'),
    ):
        properties = ["-D", "publish", "response-topic", "app.v1", "-D", "publish", "correlation-data", topic]
        mosquitto.pub(f"swarm/{topic}", "-V", "5", "-m", payload, *properties)
        eventually(lambda: heard)
        message = heard.pop()
        assert message.properties.CorrelationData == topic.encode()
        assert json.loads(message.payload)["status"] == ("failed" if payload == "{" else "completed")


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_retained_task_runs_once(site, mosquitto, version):
    site.configure(bus={"url": mosquitto.url, "mqtt_version": version}, agents={"early": {}, "away": {}})
    mosquitto.pub("swarm/task/early", "-r", "-m", "before the first start")
    site.start()
    mosquitto.pub("swarm/task/main", "-r", "-m", "while it is up")
    mosquitto.pub("swarm/task/nobody", "-r", "-m", "refused")
    eventually(lambda: len(site.ask("runs")) == 2 and site.ask("bus.dead"))
    site.stop()
    mosquitto.pub("swarm/task/away", "-r", "-m", "while it is down")
    for last in ("a", "b"):
        site.start()
        mosquitto.pub("swarm/task/main", "-m", json.dumps({"id": last, "prompt": "x"}))
        eventually(lambda last=last: last in [run["id"] for run in site.ask("runs")])
        runs, letters = site.ask("runs"), site.ask("bus.dead")
        site.stop()
    assert (len(runs), len(letters)) == (5, 1)


def test_the_status_is_retained_and_the_will_takes_it_back(site, mosquitto):
    site.configure(bus=mosquitto.url)
    for end in (site.kill, site.stop):
        site.serve()
        heard = mosquitto.peer().listen("swarm.status")
        end()
        eventually(lambda heard=heard: len(heard) == 2)
        assert [each["status"] for each in heard] == ["online", "offline"]


def test_the_brokers_packet_limit_is_heeded(site, model, mosquitto):
    mosquitto.restart("max_packet_size 5000")
    model.on("long", say("x" * 20_000))
    site.configure(bus=mosquitto.url)
    site.start()
    results = mosquitto.peer().listen("swarm.result.*")
    site.run("long")
    assert 0 < eventually(lambda: results)[0]["next_offset"] < 5000


def test_a_trigger_hears_what_came_while_the_daemon_was_down_but_no_old_state(site, model, mosquitto):
    site.configure({"triggers": DOOR}, bus=mosquitto.url)
    mosquitto.pub("home/hall/door", "-r", "-m", "old state")
    site.start()
    site.stop()
    mosquitto.pub("home/hall/door", "-m", "missed")
    site.start()
    mosquitto.pub("home/v1.2/door", "-m", "live")
    eventually(lambda: len(model.requests) >= 2)
    assert sorted(request.task.splitlines()[0] for request in model.requests) == ["live", "missed"]


def test_a_removed_trigger_leaves_no_session_that_goes_on_collecting(site, model, mosquitto):
    for triggers, state in ((DOOR, None), ({}, "while it was removed"), (DOOR, "live")):
        if site.node:
            site.stop()
        site.configure({"triggers": triggers}, bus=mosquitto.url)
        site.start()
        eventually(lambda: site.ask("daemon.status")["bus"]["connected"])
        if state:
            mosquitto.pub("home/hall/door", "-m", state)
    assert eventually(lambda: model.requests)[0].task.startswith("live")


async def test_a_connection_that_ends_with_something_to_write_leaves_nothing_behind(mosquitto, caplog):
    async with connect(Broker.model_validate(mosquitto.url)) as bus:
        bus._main._paho.publish("my/inbox", b"x")
        bus._main._paho._sock_close()
    await asyncio.sleep(0)
    assert "Traceback" not in caplog.text
