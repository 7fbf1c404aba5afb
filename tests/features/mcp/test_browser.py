"""examples/browser: Playwright's MCP server and a real Chromium, on a page that only a script fills."""

import re
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from tests.support.model import call, say
from tests.support.pictures import color_at, images_in
from tests.support.site import ROOT
from tests.support.waiting import program

PAGE = """<title>Shop</title><body style="background: red"><script>
const button = document.body.appendChild(document.createElement("button"))
button.textContent = "Buy"
button.onclick = () => { document.body.style.background = "blue"; button.textContent = "Order " + 17 * 263 }
</script>"""


@pytest.fixture
def shop(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("shop")).joinpath("index.html").write_text(PAGE)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.slow
def test_an_agent_opens_a_page_clicks_and_sees_a_screenshot(site, model, shop):
    example = yaml.safe_load((ROOT / "examples/browser/agents.yaml").read_text())
    browser = example["mcp"]["browser"]
    browser["command"] = program(browser["command"], Path(sys.executable).parent)
    browser["args"] += [f"--executable-path={program('chromium')}", "--no-sandbox"]
    (site.config.parent / browser["cwd"]).mkdir()
    site.configure(example["agents"]["main"], mcp=example["mcp"], models={"default": {"images": True}})

    def click(request):
        return call("browser__browser_click", target=re.search(r'button "Buy" \[ref=(\w+)', request.results[-1])[1])

    look = call("browser__browser_snapshot")
    turns = call("browser__browser_navigate", url=shop), look, click, look, call("browser__browser_take_screenshot")
    model.on("Buy it", *turns, say("Bought."))
    assert site.cli("run", "Buy it", timeout=120).stdout.strip() == "Bought."
    last = model.requests[-1]
    assert "Order 4471" in last.results[3]
    assert [color_at(image) for image in images_in(last)] == [(0, 0, 1)], last.results[4]
    assert len(last.tools) == 11 and not any("code" in name or "upload" in name for name in last.tools)
