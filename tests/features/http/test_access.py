import re
import socket
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from swarm.features import FEATURES
from swarm.features.http import signing
from swarm.features.http.server import routes_of
from tests.features.http.support import SECRET, TOKEN
from tests.support.site import toolbox_of, warnings_of
from tests.support.waiting import free_port

OPEN = {"/healthz", "/readyz", "/v1/webhooks/{name}", "/", "/dashboard/{name}", "/dashboard/{folder}/{name}"}


def test_all_but_the_open_routes_need_the_token(api):
    api.start()
    for route in (route for route in routes_of(FEATURES) if route.path not in OPEN):
        for token in (None, TOKEN[:-1], TOKEN + "x", "é"):
            reply = api.request(route.method, re.sub(r"{\w+}", "main", route.path), token=token)
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), route
    assert api.get("/v1/runs", headers={"Authorization": f"bearer  {TOKEN}"}).status == 200


def test_other_names_and_origins_are_refused_even_with_the_token(api):
    api.start(http={"hosts": "Swarm.Example"})
    for headers, status in [
        ({"Host": f"localhost:{api.port}"}, 200),
        ({"Host": "[::1]:80"}, 200),
        ({"Host": "swarm.example", "Origin": "https://swarm.example"}, 200),
        ({"Origin": "https://swarm.example"}, 200),
        ({"Origin": api.url}, 200),
        ({"Host": f"other.example:{api.port}", "Origin": f"http://other.example:{api.port}"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "[x"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ]:
        reply = api.get("/v1/runs", headers=headers)
        assert reply.status == status and "Access-Control-Allow-Origin" not in reply.headers, headers
    assert "http.hosts" in api.get("/", headers={"Host": "other.example"}).json["message"]
    assert api.get("/healthz", headers={"Host": "other.example"}, token=None).status == 200


def test_the_dashboard_reaches_only_its_own_operations_and_files(api):
    api.start()
    assert api.post("/dashboard/operations/dashboard.pulse").json["agents"] == ["main"]
    for name in ("daemon.reload", "memory.save", "web.link", "web.webhook"):
        assert "has no operation" in api.post(f"/dashboard/operations/{name}").json["message"]
    assert api.post("/dashboard/operations/usage", {"context": 1}).status == 400
    assert api.get("/dashboard/..%2Fpages.py").status == 404


def test_a_link_signs_in_once_and_its_pass_ends_with_the_token(api, site):
    api.start()
    link = site.json("dashboard")["url"]
    assert link.startswith(f"{api.url}/#code=") and TOKEN not in link
    code = {"X-Swarm-Code": link.partition("=")[2]}
    held = api.post("/dashboard/pass", headers=code, token=None).json
    assert TOKEN not in held and api.get("/v1/runs", token=held).status == 200
    assert api.post("/dashboard/pass", headers=code, token=None).status == 401
    assert api.post("/dashboard/pass", headers={"X-Swarm-Code": held}, token=held).status == 401
    api.configure(http={"token": "another-token-5c1e9b"})
    site.ask("daemon.reload")
    assert [api.get("/v1/runs", token=each).status for each in (held, TOKEN, "another-token-5c1e9b")] == [401, 401, 200]


def test_codes_and_passes_expire(monkeypatch):
    monkeypatch.setattr(signing, "CODE_SECONDS", -1)
    codes, now = signing.Codes(), int(time.time())
    assert not codes.redeem(codes.issue())
    old = signing.make_pass(TOKEN, now - 1)
    assert not signing.admits(TOKEN, old)
    assert not signing.admits(TOKEN, f"{now + 1000}.{old.partition('.')[2]}")


@given(st.text() | st.builds("{}.{}".format, st.integers(), st.text()))
def test_no_other_text_is_admitted(text):
    assert not signing.admits(TOKEN, text)


def test_a_reload_opens_moves_and_closes_the_port(api, site):
    site.start()
    assert "no HTTP port" in site.cli("dashboard", code=2).stderr
    api.configure(http={"dashboard": False})
    site.ask("daemon.reload")
    assert [api.get(path).status for path in ("/v1/runs", "/")] == [200, 404]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        api.configure(http={"listen": taken.getsockname()[1]})
        assert "Address already in use" in site.ask("daemon.reload")["warnings"][0]
    assert api.get("/v1/runs").status == 200
    api.port = free_port()
    api.configure()
    site.ask("daemon.reload")
    assert api.get("/v1/runs").status == 200
    site.configure()
    site.ask("daemon.reload")
    with pytest.raises(ConnectionRefusedError):
        api.get("/healthz")


def test_a_taken_port_stops_the_daemon_but_not_a_lone_run(api, site):
    api.configure()
    with socket.create_server(("127.0.0.1", api.port)):
        assert "http.listen: cannot listen on" in site.cli("serve", code=2).stderr
        assert site.json("run", "hello")["status"] == "completed"


def test_the_server_is_not_imported_unless_configured():
    code = "import sys, swarm.features.http.wiring; sys.exit('aiohttp.web' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("top", "words"),
    [
        ({"http": {"token": None}}, "http.token: is needed"),
        ({"http": {"token": " "}}, "http.token: is empty"),
        ({"http": {"token": "two words"}}, "no space"),
        ({"http": {"listen": "http://localhost"}}, "127.0.0.1:8420"),
        ({"http": {"listen": 70000}}, "1 to 65535"),
        ({"http": {"hosts": "*"}}, "wildcard"),
        ({"http": None, "webhooks": {"incoming": {"a": {"secret": SECRET}}}}, "needs the `http` section"),
        ({"webhooks": {"incoming": {"a": {}}}}, "webhooks.incoming.a.secret"),
        ({"webhooks": {"incoming": {"a": {"secret": SECRET, "agent": "mian"}}}}, "Did you mean 'main'"),
        ({"webhooks": {"incoming": {"a": {"secret": SECRET, "prompt": "{{paylod}}"}}}}, "Did you mean 'payload'"),
        ({"webhooks": {"incoming": {"a": {"secret": SECRET, "deliver": "swarm.task.main"}}}}, "own subjects"),
        ({"webhooks": {"outgoing": {"a": {"secret": SECRET, "url": "ftp://a.example"}}}}, "http:// or https://"),
        ({"alerts": "webhook:ops"}, "alerts: webhooks.outgoing has no 'ops'"),
        ({"schedules": {"s": {"every": "1h", "prompt": "x", "deliver": "webhook:ops"}}}, "has no 'ops'"),
        ({"main": {"heartbeat": {"every": "1h", "deliver": "webhook:ops"}}}, "has no 'ops'"),
    ],
)
def test_mistakes_in_the_configuration_are_named(api, site, top, words):
    api.configure(**top)
    with pytest.raises(ConfigError, match=re.escape(words)):
        toolbox_of(load_config(site.config))


def test_the_default_is_loopback_and_anything_laxer_gets_a_warning(api, site):
    api.configure(http={"listen": None})
    config = load_config(site.config)
    assert config.http.listen == "127.0.0.1:8420" and not warnings_of(config)
    api.configure(http={"listen": "0.0.0.0:8420", "token": 1234})
    config = load_config(site.config)
    short, open_to_others = warnings_of(config)
    assert "short" in short and "TLS" in open_to_others
