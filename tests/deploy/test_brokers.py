"""The brokers' configurations, with the variables that Compose gives them. Only paths and addresses are changed."""

import asyncio
import getpass
import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import suppress

import aiomqtt
import nats
import pytest
import yaml

from swarm import Client
from tests.support.model import call, say
from tests.support.waiting import eventually, free_port, program

pytestmark = pytest.mark.slow

RISKY = {"id": "t1", "prompt": "risky", "reply_to": "inbox.mine"}
APPROVE = json.dumps({"op": "approve"}).encode()


def moved(text, places):
    for old, new in places.items():
        text = text.replace(old, str(new))
    return text


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@pytest.fixture
def launch(deployment, tmp_path):
    """Starts a service's program on this machine, with a copy of one of deploy's folders."""
    started = []

    def launch(kind, command, environment, port, places):
        folder = shutil.copytree(deployment.folder / kind, tmp_path / f"{kind}{len(started)}")
        places = {f"/etc/{kind}": folder} | {old: str(new).format(folder) for old, new in places.items()}
        for file in folder.iterdir():
            file.write_text(moved(file.read_text(), places))
        if kind == "mosquitto":
            with (folder / "mosquitto.conf").open("a") as conf:
                conf.write(f"user {getpass.getuser()}\n")
        env = {name: moved(value, places) for name, value in environment.items()}
        env["PATH"] = f"{os.environ['PATH']}:/usr/sbin"
        with (folder / "log").open("w") as log:
            started.append(subprocess.Popen([moved(word, places) for word in command], env=env, stdout=log, stderr=log))
        eventually(lambda: started[-1].poll() is not None or listens(port))
        assert started[-1].poll() is None, (folder / "log").read_text()

    yield launch
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def serve(site, model):
    model.on("risky", call("shell", command="touch ran"), say("done"))

    def serve(**top):
        site.configure({"tools": ["shell"]}, **top)
        site.start()
        eventually(lambda: site.node.parts["bus"].bus)

    return serve


async def until(condition):
    return await asyncio.to_thread(eventually, condition)


async def only_an_operator_approves(site, url, try_as_publisher):
    await until(lambda: site.ask("approvals.list"))
    await try_as_publisher()
    async with Client(bus=url) as operator:
        # Control messages are answered in turn, so an approval that got through would show by now.
        assert (await operator.show("t1")).status == "waiting" and not (site.workspace / "ran").exists()
        await operator.call("approvals.approve", id="t1")
        assert (await operator.wait("t1")).output == "done" and (site.workspace / "ran").exists()
        assert (await operator.run("the operator's own")).output == "ok"


@pytest.mark.parametrize("fleet", [False, True], ids=["one", "fleet"])
async def test_on_nats_a_publisher_submits_and_cannot_approve(deployment, launch, serve, site, request, caplog, fleet):
    services = deployment.services(*["compose.fleet.yaml"] if fleet else ["compose.yaml", "compose.nats.yaml"])
    ports = {name: (free_port(), free_port()) for name in services if name.startswith("nats")}
    where = {
        f"{name}:{n}": f"127.0.0.1:{port}" for name in ports for n, port in zip((4222, 6222), ports[name], strict=True)
    }
    for name, (port, route) in ports.items():
        own = {"0.0.0.0:4222": f"127.0.0.1:{port}", "0.0.0.0:6222": f"127.0.0.1:{route}", "/data": "{}/data"}
        launch(
            "nats",
            [program("nats-server"), *services[name]["command"]],
            services[name]["environment"],
            port,
            own | where,
        )
    bus = moved(services["worker1" if fleet else "swarm"]["environment"]["BUS_URL"], where)
    await asyncio.to_thread(serve, bus=bus, **{"store": request.getfixturevalue("store_of_fleet")} if fleet else {})

    def url(user):
        return f"nats://{user}:{deployment.secrets[f'{user.upper()}_PASSWORD']}@127.0.0.1:{port}"

    refused, heard = [], []

    async def note(error):
        refused.append(str(error))

    async def hear(message):
        heard.append(message)

    with pytest.raises(nats.errors.Error) as refusal:
        await nats.connect(
            f"nats://127.0.0.1:{port}",
            allow_reconnect=False,
            error_cb=note,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
        )
    assert "Authorization Violation" in f"{refused}{refusal.value}"
    refused.clear()
    publisher = await nats.connect(url("publisher"), error_cb=note)
    for subject in ("swarm.result.*", "inbox.mine", "_INBOX.>"):
        await publisher.subscribe(subject, cb=hear)
    assert (await publisher.jetstream().publish("swarm.task.main", json.dumps(RISKY).encode(), 30)).seq == 1
    closed = ["swarm.control.t1", "swarm.result.t1", "$JS.API.STREAM.PURGE.SWARM_TASKS"]

    async def overreach():
        for subject in closed:
            await publisher.publish(subject, APPROVE)
        await publisher.subscribe("swarm.event.>")
        await until(lambda: len(refused) == 4)
        assert all("permissions violation" in each for each in refused)

    await only_an_operator_approves(site, url("operator"), overreach)
    await until(lambda: {"swarm.result.t1", "inbox.mine"} <= {message.subject for message in heard})
    await publisher.close()
    assert not [message for message in heard if b"operator's own" in message.data]
    assert "permissions violation" not in caplog.text


@pytest.fixture
def store_of_fleet(deployment, own_postgres, site):
    """A database as the container's first start makes it."""
    command = [program("psql"), "-v", "ON_ERROR_STOP=1", "-f", deployment.folder / "postgres/swarm.sql"]
    own_postgres.sql("CREATE ROLE admin SUPERUSER LOGIN")
    admin = own_postgres.url("postgres").replace("swarm@", "admin@")
    own_postgres.sql("ALTER ROLE swarm RENAME TO founder", admin)
    services = deployment.services("compose.fleet.yaml")
    subprocess.run([*command, admin], env=os.environ | services["postgres"]["environment"], check=True)
    yield services["worker1"]["environment"]["STORE_URL"].replace("postgres:5432", f"127.0.0.1:{own_postgres.port}")
    site.close()  # while its store is there


async def test_on_mqtt_a_publisher_submits_and_cannot_approve(deployment, launch, serve, site, caplog):
    services, port = deployment.services("compose.yaml", "compose.mqtt.yaml"), free_port()
    program("mosquitto")
    places = {"1883 0.0.0.0": f"{port} 127.0.0.1", "/run/mosquitto": "{}/run", "/mosquitto/data": "{}"}
    places["-R mosquitto"] = f"-R {getpass.getuser()}"
    launch("mosquitto", services["mosquitto"]["command"], services["mosquitto"]["environment"], port, places)
    serve(bus=services["swarm"]["environment"]["BUS_URL"].replace("mosquitto:1883", f"127.0.0.1:{port}"))
    with pytest.raises(aiomqtt.MqttError, match="Not authorized"):
        await aiomqtt.Client("127.0.0.1", port).__aenter__()
    password = deployment.secrets["PUBLISHER_PASSWORD"]
    async with aiomqtt.Client("127.0.0.1", port, username="publisher", password=password) as publisher:
        await publisher.subscribe("#", qos=1)
        await publisher.publish("swarm/task/main", json.dumps(RISKY), qos=1)

        async def overreach():
            for topic in ("swarm/control/t1", "swarm/result/forged"):
                await publisher.publish(topic, APPROVE, qos=1)

        url = f"mqtt://operator:{deployment.secrets['OPERATOR_PASSWORD']}@127.0.0.1:{port}"
        await only_an_operator_approves(site, url, overreach)
        heard = set()
        while len(heard) < 4:
            heard.add((await anext(publisher.messages)).topic.value)
    (own,) = [run["id"] for run in site.ask("runs") if run["id"] != "t1"]
    assert heard == {"swarm/status", "swarm/result/t1", "inbox/mine", f"swarm/result/{own}"}
    assert not [record for record in caplog.records if record.name.startswith("swarm") and record.levelname == "ERROR"]


BOUND = json.dumps({"id": "t1", "prompt": "mine", "user": "initech", "reply_to": "users.initech.result"}).encode()


def bound_account(deployment):
    return yaml.safe_load((deployment.folder / "config/bound-account.yaml").read_text())


async def only_its_own_is_heard(site, publish, hear):
    """`publish` is tried on every subject that starts a run. Only the last is open to the account."""
    await asyncio.to_thread(site.run, "not theirs", user="initech", reply_to="users.initech.result")
    for subject in ("swarm.task.main", "users.initech.task", "users.globex.task"):
        await publish(subject, BOUND)
    result = json.loads(await asyncio.wait_for(hear(), 60))
    assert (result["id"], result["user"], result["status"]) == ("globex-t1", "globex", "completed")
    assert len(site.ask("runs")) == 2


def with_neighbour(settings):
    triggers = settings["agents"]["main"]["triggers"]
    triggers["initech"] = json.loads(json.dumps(triggers["globex"]).replace("globex", "initech"))
    return settings


async def test_on_nats_a_bound_account_works_for_its_user_alone(deployment, launch, serve, site):
    services, port = deployment.services("compose.yaml", "compose.nats.yaml"), free_port()
    commented = re.search(r"(?s)  # GLOBEX.*\n  # }", (deployment.folder / "nats/nats.conf").read_text())[0]
    places = {"0.0.0.0:4222": f"127.0.0.1:{port}", "/data": "{}/data"}
    places[commented] = commented.replace("# ", "").replace("{", "{{").replace("}", "}}")
    environment = services["nats"]["environment"] | {"GLOBEX_PASSWORD": "of-globex"}
    launch("nats", [program("nats-server"), *services["nats"]["command"]], environment, port, places)
    bus = services["swarm"]["environment"]["BUS_URL"].replace("nats:4222", f"127.0.0.1:{port}")
    await asyncio.to_thread(serve, bus=bus, **with_neighbour(bound_account(deployment)))
    globex = await nats.connect(f"nats://globex:of-globex@127.0.0.1:{port}", no_echo=True)
    everything = await globex.subscribe(">")
    await globex.flush()

    async def hear():
        return (await everything.next_msg(60)).data

    await only_its_own_is_heard(site, globex.publish, hear)
    await globex.close()


async def test_on_mqtt_a_bound_account_works_for_its_user_alone(deployment, launch, serve, site):
    services, port = deployment.services("compose.yaml", "compose.mqtt.yaml"), free_port()
    program("mosquitto")
    places = {"1883 0.0.0.0": f"{port} 127.0.0.1", "/run/mosquitto": "{}/run", "/mosquitto/data": "{}"}
    places["-R mosquitto"] = f"-R {getpass.getuser()}"
    environment = services["mosquitto"]["environment"] | {"BOUND_ACCOUNTS": "initech:of-initech globex:of-globex"}
    launch("mosquitto", services["mosquitto"]["command"], environment, port, places)
    bus = services["swarm"]["environment"]["BUS_URL"].replace("mosquitto:1883", f"127.0.0.1:{port}")
    await asyncio.to_thread(serve, bus=bus, **with_neighbour(bound_account(deployment)))
    async with aiomqtt.Client("127.0.0.1", port, username="globex", password="of-globex") as globex:
        await globex.subscribe("#", qos=1)

        async def hear():
            return (await anext(globex.messages)).payload

        await only_its_own_is_heard(site, lambda to, body: globex.publish(to.replace(".", "/"), body, qos=1), hear)
