"""Behind HTTPS_PROXY. Nothing listens at the address that swarm is given, so only the proxy leads to the server."""

from types import SimpleNamespace

from aiohttp import web

from swarm.config.load import load_config
from tests.features.chat.discord_server import DiscordServer
from tests.support.model import call, say
from tests.support.tunnel import tunnel_to
from tests.support.waiting import eventually, free_port


class Everything(DiscordServer):
    """Also a search service. Of a homeserver and a remote agent, it only notes that they were asked."""

    def __init__(self):
        self.asked = set()
        super().__init__()

    def routes(self):
        return [*super().routes(), web.get("/search", self._search), web.get("/{service}/{path:.*}", self._note)]

    async def _search(self, _request):
        return web.json_response({"results": [{"title": "Tea", "url": "https://shop.example/"}]})

    async def _note(self, request):
        self.asked.add(request.match_info["service"])
        return web.json_response({}, status=404)


def test_chats_attachments_searches_and_remote_agents_go_through_the_proxy(site, model):
    host = f"localhost:{free_port()}"
    model.on("look", call("web_search", query="tea") + call("delegate", agent="shop", task="sell"), say("done"))
    with Everything() as server:
        behind = SimpleNamespace(runner=server._runner, inside=server.run, tasks=[])
        site.env |= tunnel_to(behind, "localhost", site.folder)
        bridges = {
            "discord": server.settings(url=f"https://{host}/api", gateway_url=f"wss://{host}/gateway"),
            "matrix": {"platform": "matrix", "url": f"https://{host}", "token": "matrix-secret", "allow": "@a:b"},
        }
        main = {"tools": ["web_search", "delegate"], "children": {"agents": ["shop"]}}
        remote = {"shop": {"url": f"https://{host}/shop", "description": "Sells."}}
        site.configure(main, bridges=bridges, web_search={"url": f"https://{host}"}, a2a=remote)
        site.serve()
        server.files["a"] = b"data"
        file = {"id": "1", "filename": "a.txt", "size": 4, "url": f"https://{host}/f/a", "proxy_url": ""}
        assert server.ask("look", attachments=[file]) == "done"
        eventually(lambda: server.asked == {"shop", "_matrix"})
        site.close()
        for task in behind.tasks:
            server.loop.call_soon_threadsafe(task.cancel)
    assert model.requests[-1].results[0].startswith("1. Tea")
    assert [path.read_bytes() for path in site.workspace.glob("attachments/*")] == [b"data"]


def test_a_proxys_password_is_masked(site, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://ann:open%20sesame@127.0.0.1:3128")
    assert {"open%20sesame", "open sesame"} <= load_config(site.config).secrets()
