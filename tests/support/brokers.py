"""Real brokers on free loopback ports, and outside programs that talk to them.

Import the fixtures that you need: `nats_server`, `mosquitto`, or `broker` for each kind in turn.
"""

import asyncio
import getpass
import json
import socket
import subprocess
import threading
from contextlib import suppress

import nats
import paho.mqtt.client as paho
import pytest

from tests.support.waiting import eventually, free_port, program


class Server:
    def __init__(self, folder):
        self.folder, self.port, self.process, self._peers = folder, free_port(), None, []
        folder.mkdir(parents=True)
        self.url = self.setting = f"{self.scheme}://127.0.0.1:{self.port}"

    def start(self, settings=None):
        """Start the server, with these further lines of configuration or else the last ones."""
        if settings is not None or self.process is None:
            (self.folder / "conf").write_text(self.configuration() + (settings or "") + "\n")
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([program(self.program), "-c", self.folder / "conf"], stdout=log, stderr=log)
        eventually(lambda: self.process.poll() is not None or self._listens())
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self

    def stop(self):
        while self._peers:
            self._peers.pop().close()
        if self.process:
            self.process.terminate()
            self.process.wait()

    def restart(self, settings=None):
        self.stop()
        self.start(settings)

    def peer(self):
        """An outside program, which lives until the server stops."""
        self._peers.append(self.Peer(self))
        return self._peers[-1]

    def _listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


class Peer:
    """`listen(pattern)` gives a list that fills with JSON messages. Subjects are written with dots."""

    def publish(self, subject, payload):
        self.send(subject, json.dumps(payload).encode() if isinstance(payload, dict) else payload)

    def listen(self, pattern):
        heard = []
        self.subscribe(pattern, lambda payload: heard.append(json.loads(payload)))
        return heard

    def ask(self, run, **fields):
        """Send a control message, and give the answer."""
        self.asked = getattr(self, "asked", 0) + 1
        answers = self.listen(inbox := f"answers.{self.asked}")
        self.publish(f"swarm.control.{run}", {"reply_to": inbox} | fields)
        return eventually(lambda: answers)[0]


class NatsPeer(Peer):
    def __init__(self, server):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.client = self.run(nats.connect(server.url, allow_reconnect=False))
        self.jetstream = self.client.jetstream(timeout=30)

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def send(self, subject, payload):
        self.run(self.client.publish(subject, payload))
        self.run(self.client.flush())

    def subscribe(self, pattern, heard):
        async def arrived(message):
            heard(message.data)

        self.run(self.client.subscribe(pattern, cb=arrived))
        for _ in range(2):  # the first ping can overtake the subscription
            self.run(self.client.flush())

    def stream(self, name):
        return self.run(self.jetstream.stream_info(name))

    def close(self):
        self.run(self.client.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class MqttPeer(Peer):
    def __init__(self, server):
        self._subscribed = set()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        self.client.on_subscribe = lambda _client, _data, mid, *_: self._subscribed.add(mid)
        self.client.connect("127.0.0.1", server.port)
        self.client.loop_start()

    def send(self, subject, payload):
        self.client.publish(subject.replace(".", "/"), payload, qos=1).wait_for_publish(60)

    def subscribe(self, pattern, heard):
        topic = pattern.translate(str.maketrans(".*>", "/+#"))
        self.client.message_callback_add(topic, lambda _client, _data, message: heard(message.payload))
        _, mid = self.client.subscribe(topic, qos=1)
        eventually(lambda: mid in self._subscribed)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class NatsServer(Server):
    scheme, program, Peer = "nats", "nats-server", NatsPeer

    def configuration(self):
        return f'listen: "127.0.0.1:{self.port}"\njetstream {{ store_dir: "{self.folder}" }}\n'


class Mosquitto(Server):
    scheme, program, Peer = "mqtt", "mosquitto", MqttPeer

    def configuration(self):
        return (
            f"user {getpass.getuser()}\npersistence true\npersistence_location {self.folder}/\nmax_queued_messages 0\n"
            f"set_tcp_nodelay true\nlistener {self.port} 127.0.0.1\nallow_anonymous true\n"
        )

    def pub(self, topic, *options, input=None):
        """Publish with `mosquitto_pub`."""
        where = ["-h", "127.0.0.1", "-p", str(self.port)]
        subprocess.run([program("mosquitto_pub"), *where, "-q", "1", "-t", topic, *options], input=input, check=True)

    def sub(self, topic, *options):
        """What `mosquitto_sub` prints. The options must make it end."""
        command = [program("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(self.port), "-q", "1", "-t", topic]
        return subprocess.run([*command, *options], capture_output=True, text=True, timeout=60).stdout


def nats_cluster(folder, size=3):
    """Started servers that form one JetStream cluster. The caller stops them."""
    servers, ports = [NatsServer(folder / f"nats{n}") for n in range(size)], [free_port() for _ in range(size)]
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports)
    for n, (server, port) in enumerate(zip(servers, ports, strict=True)):
        server.start(f'server_name: n{n}\ncluster {{ name: test, listen: "127.0.0.1:{port}", routes: [{routes}] }}')
    return servers


def start_broker(kind, folder):
    server = (NatsServer if kind == "nats" else Mosquitto)(folder / kind).start()
    if kind == "mqtt311":
        server.setting = f"{server.url}?mqtt_version=3.1.1"
    return server


@pytest.fixture
def nats_server(tmp_path):
    server = start_broker("nats", tmp_path)
    yield server
    server.stop()


@pytest.fixture
def mosquitto(tmp_path):
    server = start_broker("mqtt", tmp_path)
    yield server
    server.stop()


@pytest.fixture(params=["nats", "mqtt", pytest.param("mqtt311", marks=pytest.mark.slow)])
def broker(request, tmp_path):
    """`broker.setting` is the value for the `bus` key."""
    server = start_broker(request.param, tmp_path)
    yield server
    server.stop()
