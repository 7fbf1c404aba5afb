"""With nothing but a key, against a server that holds to each vendor's present rules."""

import asyncio
import re
from itertools import count

import pytest

import swarm
from swarm.core.entries import Compressed
from tests.support import vendors
from tests.support.brokers import nats_server  # noqa: F401
from tests.support.model import call, say
from tests.support.site import ROOT
from tests.support.tunnel import tunnel_to

HOSTS = {
    "OPENAI": ("api.openai.com", vendors.openai_refusal, "/v1/responses"),
    "ANTHROPIC": ("api.anthropic.com", vendors.anthropic_refusal, "/v1/messages"),
}


@pytest.fixture(params=HOSTS)
def vendor(request, site, strict):
    host, strict.refusal, _ = HOSTS[request.param]
    site.env |= tunnel_to(strict, host, site.folder) | {f"{request.param}_API_KEY": "sk-only-a-key"}
    site.config.write_text("agents: {main: {workspace: work, skills: {learn: false}}}")
    return request.param


async def test_a_task_on_the_bus_with_a_child_and_a_compression(site, strict, vendor, nats_server):  # noqa: F811
    def survey(request, turns=count()):  # noqa: B008
        if (turn := next(turns)) == 0:
            return call("delegate", task="Look up order 4471")
        return call("read_file", path=f"{turn}.txt") if turn < 16 else say("It ships Friday.")

    agent = "{workspace: work, skills: {learn: false}, budget: {iterations: 18}, compression: {threshold: 0.04}}"
    site.config.write_text(f"{{bus: '{nats_server.setting}', agents: {{main: {agent}}}}}")
    (site.workspace / "orders.csv").write_text("4471,ships Friday")
    for number in range(16):
        (site.workspace / f"{number}.txt").write_text(f"page {number} " * 400)
    strict.thinks = "always"
    strict.on("Survey", survey)
    strict.on("Look up", call("read_file", path="orders.csv"), lambda request: say(request.results[0]))
    await asyncio.to_thread(site.serve)
    async with swarm.Client(site.folder / "afar", bus=nats_server.setting) as client:
        result = await client.run("Survey the pages", id="t1")
    assert (result.status, result.output) == ("completed", "It ships Friday.")
    assert site.show(result.children[0])["output"] == "4471,ships Friday"
    assert any(isinstance(each, Compressed) for each in await asyncio.to_thread(site.entries, "t1"))
    assert {request.path for request in strict.requests} == {HOSTS[vendor][2]} and not strict.rejected
    assert all(site.ask("observe.replay", id="t1", iteration=number)["exact"] for number in range(1, 18))


@pytest.mark.slow
def test_a_model_that_is_gone_names_its_variable(site, vendor):
    site.env[f"{vendor}_MODEL"] = {"OPENAI": "gpt-5-mini", "ANTHROPIC": "claude-2"}[vendor]
    assert f"Set {vendor}_MODEL to a model" in site.json("run", "hello", code=1)["reason"]
    assert f"Set {vendor}_MODEL to a model" in site.cli("doctor", code=1).stdout


def test_a_model_that_is_gone_names_its_key(site, strict, setup):
    strict.refusal = vendors.openai_refusal
    site.start()
    result = site.run("hello")
    assert result["cause"] == "request" and "Set models.default.model to a model" in result["reason"]


@pytest.mark.parametrize(
    ("base_url", "changes", "path"),
    [
        ("http://api.openai.com/v1", {}, "/v1/responses"),
        ("http://eu.api.openai.com/v1/", {}, "/v1/responses"),
        ("http://shop.openai.azure.com/openai/v1", {}, "/openai/v1/responses"),
        ("http://shop.services.ai.azure.com/openai/v1", {}, "/openai/v1/responses"),
        ("http://shop.cognitiveservices.azure.com/openai?api-version=1", {}, "/openai/responses?api-version=1"),
        ("http://shop.openai.azure.com/openai/deployments/d", {}, "/openai/deployments/d/chat/completions"),
        (
            "http://shop.openai.azure.com/openai/deployments/d?api-version=1",
            {"api": "responses"},
            "/openai/v1/responses",
        ),
        ("http://api.openai.com/v1", {"api": "chat"}, "/v1/chat/completions"),
        ("http://api.openai.com/v1", {"body": {"seed": 1}}, "/v1/chat/completions"),
        ("http://api.openai.com/v1/chat/completions", {}, "/v1/chat/completions"),
        ("http://api.openai.com.example.org/v1", {}, "/v1/chat/completions"),
        ("http://example.org/v1/chat/completions", {"api": "Responses"}, "/v1/responses"),
    ],
)
def test_which_api_an_address_gets(site, strict, setup, monkeypatch, base_url, changes, path):
    monkeypatch.setenv("http_proxy", strict.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    setup(base_url=base_url, **changes)
    site.start()
    assert site.run("hello")["status"] == "completed"
    assert [request.path for request in strict.requests] == [path]


def test_the_models_that_the_code_and_the_manual_name_are_current():
    patterns = ("README.md", "agents.yaml", "docs/*.*", "swarm/**/*.py", "examples/**/*.yaml", "deploy/**/*.yaml")
    named = {
        name: path.name
        for pattern in patterns
        for path in ROOT.glob(pattern)
        if path.suffix != ".png" and path != ROOT / "swarm/models/images.py"  # it counts for older models too
        for name in re.findall(r"\b(?:gpt-\d|claude-[a-z]+-\d|o\d-mini)[\w.-]*(?<![.-])", path.read_text())
    }
    assert any(name.startswith("gpt") for name in named) and any(name.startswith("claude") for name in named)
    assert {name: file for name, file in named.items() if not vendors.is_current(name)} == {}


@pytest.mark.parametrize("name", ["gpt-5-mini", "gpt-5.1-mini", "gpt-99", "claude-opus-4-5", "claude-sonnet-0"])
def test_a_model_with_a_shutdown_date_or_unknown_to_its_sdk_is_not_current(name):
    assert not vendors.is_current(name)
