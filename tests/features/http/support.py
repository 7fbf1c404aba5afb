"""A caller of the HTTP API, and a receiver of webhooks."""

import hmac
import json
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.site import merged
from tests.support.waiting import free_port

TOKEN = "token-4f1d0c9a77e2b6"
SECRET = "secret-91b7aa03c5d2e8"


def signature(body, secret=SECRET):
    return "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()


@dataclass
class Message:
    status: int | None
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Api:
    def __init__(self, site):
        self.site, self.port = site, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def configure(self, main=None, **top):
        self.site.configure(main, **merged({"http": {"listen": f"127.0.0.1:{self.port}", "token": TOKEN}}, top))

    def start(self, main=None, **top):
        self.configure(main, **top)
        self.site.start()

    @contextmanager
    def open(self, method, path, body=None, headers=None, token=TOKEN):
        given = {"Authorization": f"Bearer {token}"} if token else {}
        if isinstance(body, dict | list):
            body, given["Content-Type"] = json.dumps(body), "application/json"
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, given | (headers or {}))
            with connection.getresponse() as response:
                yield response

    def request(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            return Message(response.status, response.headers, response.read())

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def submit(self, task, query="", **options):
        return self.post(f"/v1/agents/main/tasks{query}", {"prompt": task} if type(task) is str else task, **options)


def events(response):
    """The server-sent events of a response: each one's data, with its id as `position`."""
    fields = {}
    for line in response:
        if line.strip():
            name, _, value = line.decode().rstrip("\n").partition(": ")
            fields[name] = value
        elif "data" in fields:
            data = json.loads(fields["data"])
            assert data["type"] == fields["event"]
            yield data | {"position": fields.get("id")}
            fields = {}


class Receiver(ThreadingHTTPServer):
    """Keeps what is posted to it. It answers with `statuses` in turn, the last for ever, or else with `page`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Keeper)
        self.got, self.statuses, self.page = [], [204], b"<!doctype html><title>Another site</title>"
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()


class _Keeper(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        status = server.statuses.pop(0) if len(server.statuses) > 1 else server.statuses[0]
        server.got.append(Message(status, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(self.server.page)

    def log_message(self, *_):
        pass
