import gzip
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import IPv4Network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.config.backends import Web, WebSearch
from swarm.core.errors import ToolError
from swarm.features.web.addresses import permitted
from swarm.features.web.fetch import fetch
from swarm.features.web.search import search
from tests.support.documents import pdf, word, workbook
from tests.support.model import call
from tests.support.pictures import color_at, images_in, noise, picture
from tests.support.tools import results


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.requests, self.closing = {}, [], threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def page(self, path, body=b"", status=200, **headers):
        self.pages[path] = status, {"Content-Type": headers.pop("type", "text/plain")} | headers, body
        return f"http://{self.host}{path}"

    def limits(self, **settings):
        return Web(allow=[self.host], **settings)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        status, headers, body = self.server.pages[self.path.partition("?")[0]]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(OSError):
            while body is None and not self.server.closing.wait(0.02):
                self.wfile.write(b"drip")
            self.wfile.write(body or b"")

    def log_message(self, *_):
        pass


def serve():
    with Server() as started:
        yield started
        started.closing.set()
        started.shutdown()


server, other = pytest.fixture(serve, name="server"), pytest.fixture(serve, name="other")


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "192.0.0.192",
        "::1",
        "::",
        "fe80::1%eth0",
        "fd00::1",
        "fec0::1",
        "ff02::1",
        "::7f00:1",
    ],
)
def test_an_address_that_is_not_public_is_refused(address):
    assert not permitted("example.org", 80, address, [])


@given(st.ip_addresses(v=4) | st.ip_addresses(network=IPv4Network("10.0.0.0/8")))
def test_an_ipv4_address_is_judged_the_same_inside_an_ipv6_one(address):
    hexadecimal = address.packed.hex(":", 2)
    forms = (str(address), f"::ffff:{address}", f"64:ff9b::{address}", f"2002:{hexadecimal}::1")
    assert len({permitted("example.org", 80, form, []) for form in forms}) == 1


def test_public_addresses_and_what_is_allowed_pass():
    assert permitted("a", 80, "93.184.216.34", []) and permitted("a", 80, "2606:2800:220:1::1", [])
    for entry in ("wiki.lan", "WIKI.lan:8080", "10.0.0.0/8", "10.0.0.7"):
        assert permitted("wiki.lan", 8080, "10.0.0.7", Web(allow=entry).allow)
    assert not permitted("wiki.lan", 8080, "10.0.0.7", ["lan", "wiki.lan:80", "10.1.0.0/16", "::/0"])
    with pytest.raises(ValueError, match="must be a host"):
        Web(allow="http://wiki.lan/")


async def test_loopback_is_refused_by_address_and_by_name(server):
    url = server.page("/")
    for address in (url, url.replace("127.0.0.1", "localhost")):
        with pytest.raises(ToolError, match=r"web\.allow"):
            await fetch(address, Web())
    assert not server.requests


async def test_each_redirect_is_checked(server, other):
    server.page("/next", status=307, Location=other.page("/", b"arrived"))
    url = server.page("/", status=302, Location="next")
    with pytest.raises(ToolError, match=r"web\.allow"):
        await fetch(url, server.limits())
    assert len(server.requests) == 2 and not other.requests
    assert (await fetch(url, Web(allow=[server.host, other.host]))).text == f"[http://{other.host}/]\narrived"


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ({"status": 302, "Location": "/"}, r"web\.redirects \(5\)"),
        ({"status": 302, "Location": "file:///nothing"}, "not an http"),
        ({"status": 404, "body": b"<p>Gone", "type": "text/html"}, "404 Not Found. Gone"),
        ({"body": b"%PDF-", "type": "application/pdf"}, "cannot be read: it is damaged"),
        ({"body": b"ID3", "type": "audio/mpeg"}, "not text but audio/mpeg"),
        ({"body": b"<title>App</title><script src=a.js></script>", "type": "text/html"}, "needs a browser"),
    ],
)
async def test_a_page_that_cannot_be_had_is_an_error_that_says_why(server, page, expected):
    with pytest.raises(ToolError, match=expected):
        await fetch(server.page("/", **page), server.limits())


async def test_time_and_size_are_capped(server):
    with pytest.raises(ToolError, match=r"web\.timeout \(0\.2 s\)"):
        await fetch(server.page("/slow", None), server.limits(timeout=0.2))
    url = server.page("/large", gzip.compress(b"a" * 20_000_000, 1), Content_Encoding="gzip")
    text = (await fetch(url, server.limits(max_bytes=1000))).text
    assert text == f"[{url}]\n{'a' * 1000}\n[The rest was not read: web.max_bytes is 1000.]"


@pytest.mark.parametrize(
    ("text", "codec", "type", "start"),
    [
        ("é€", "cp1252", "text/plain; charset=ISO-8859-1", ""),
        ("é€", "iso-8859-15", "text/html", '<meta charset="iso-8859-15">'),
        ("é€", "utf-16", "text/plain; charset=ascii", ""),
        ("é€", "utf-8", "text/plain; charset=nonsense", ""),
        ("é€", "utf-8", "text/html", "<meta charset=utf-16>"),
        ("Müller", "cp1252", "text/plain", ""),
        ("①髙", "cp932", "text/html; charset=Shift_JIS", ""),
        ("①髙", "cp932", "text/html", '<meta http-equiv="Content-Type" content="text/html; charset=x-sjis">'),
        ("①日本", "euc_jis_2004", "text/plain; charset=EUC-JP", ""),
        ("镕€", "gb18030", "text/plain; charset=gb2312", ""),
        ("똠", "cp949", "text/plain; charset=ks_c_5601-1987", ""),
    ],
)
async def test_a_page_is_read_in_its_own_encoding(server, text, codec, type, start):
    url = server.page("/", (start + text).encode(codec), type=type)
    assert (await fetch(url, server.limits())).text == f"[{url}]\n{text}"


def test_an_article_among_links_comes_first_and_whole(site, server):
    links = "".join(f'<li><a href="/{"x" * 150}/{number}">Section {number}</a>' for number in range(500))
    sentences = [f"Sentence {number} of the article says something worth reading." for number in range(400)]
    html = f"<div><ul>{links}</ul></div><div>{''.join(f'<p>{each}' for each in sentences)}</div><div><ul>{links}</ul>"
    site.configure({"tools": ["web_fetch", "recall"], "web": {"allow": server.host}})
    site.start()
    (told,) = results(site, call("web_fetch", url=server.page("/", html.encode(), type="text/html")))
    assert "\n\n".join(sentences) in told and told.index("Sentence 399") < told.index("Section 0") and "recall" in told


def test_documents_and_images_are_known_by_their_content(site, model, server):
    site.configure({"tools": ["web_fetch"], "web": {"allow": server.host}}, models={"default": {"images": True}})
    site.start()
    large = pdf("One", noise((1200, 1200), kind="png"), "Three")
    assert len(large) > Web().max_bytes
    told = results(
        site,
        call("web_fetch", url=server.page("/a", large, type="application/octet-stream"), pages=[1, 3]),
        call("web_fetch", url=server.page("/b", word("Lease"), type="text/plain")),
        call("web_fetch", url=server.page("/c", workbook(A=[[1]], B=[[2]]), type="application/zip"), sheet="B"),
        call("web_fetch", url=server.page("/d", picture("blue"), type="image/jpeg")),
        call("web_fetch", url=server.page("/e", b"A file starts with %PDF-1.7")),
    )
    endings = "[Page 1 of 3]\nOne\n\n[Page 3 of 3]\nThree", "# Lease", "| 2 |", "scaled to 64×48]", "%PDF-1.7"
    assert all(text.endswith(ending) for text, ending in zip(told, endings, strict=True)), told
    assert [color_at(image) for image in images_in(model.requests[-1])] == [(0, 0, 1)]


@pytest.mark.parametrize("key", ["max_bytes", "max_file_bytes"])
async def test_a_document_that_is_too_large_is_refused_and_not_read_in_part(server, key):
    with pytest.raises(ToolError, match=r"larger than web\.max_file_bytes \(1,100\)"):
        await fetch(server.page("/", pdf("One"), type="application/pdf"), server.limits(**{key: 1100}))


def test_an_agent_searches_and_fetches(site, server):
    url = server.page("/tea", b"<h1>Tea</h1>", type="text/html")
    server.page("/search", json.dumps({"results": [{"title": "Tea", "url": url, "content": "a < b"}] * 3}).encode())
    site.configure({"tools": ["web"], "web": {"allow": server.host}}, web_search={"url": f"http://{server.host}"})
    site.start()
    told = results(site, call("web_search", query="tea & format=x", count=1), call("web_fetch", url=url))
    assert told == [f"1. Tea\n{url}\na < b", f"[{url}]\n# Tea"]
    assert server.requests[0].path == "/search?q=tea+%26+format%3Dx&format=json"


async def test_brave_gets_its_key_and_its_snippets_lose_their_markup(server):
    hit = {"title": "Tea", "url": "https://shop.example/", "description": "Fine <strong>tea</strong> &amp; cake"}
    url = server.page("/", json.dumps({"type": "search", "web": {"results": [hit]}}).encode())
    brave = WebSearch(provider="brave", url=url, api_key="the-key")
    assert await search("tea", 5, brave, Web()) == "1. Tea\nhttps://shop.example/\nFine tea & cake"
    assert server.requests[0].headers["X-Subscription-Token"] == "the-key"
    server.page("/", b'{"type": "search", "query": {"original": "zzz"}}')
    assert await search("zzz", 5, brave, Web()) == "Nothing was found."


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ({"status": 403}, r"search\.formats"),
        ({"status": 302, "Location": "/search"}, "answered 302"),
        ({"body": b"<html>"}, r"Check web_search\.url"),
        ({"body": b"[]"}, r"Check web_search\.url"),
        ({"body": b'{"results": [], "unresponsive_engines": [["one", "timeout"]]}'}, "engines failed"),
    ],
)
async def test_a_failed_search_is_never_reported_as_no_results(server, page, expected):
    with pytest.raises(ToolError, match=expected):
        await search("tea", 5, WebSearch(url=server.page("/search", **page)), Web())


def test_web_search_without_a_service_is_a_configuration_error(site):
    site.configure({"tools": ["web_search"]})
    assert "web_search needs a service" in site.cli("check", code=2).stderr
