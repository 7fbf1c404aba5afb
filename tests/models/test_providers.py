import json
import re

import pytest

from swarm import tool
from swarm.agent.act import RunContext
from swarm.agent.side_calls import side_call
from swarm.config.load import load_config
from swarm.config.models import Model
from swarm.core.entries import SideCall, encode
from swarm.core.errors import ConfigError
from swarm.models.adapters import provider_for
from tests.support.model import call, say
from tests.support.site import toolbox_of
from tests.support.waiting import free_port


def test_reasoning_goes_back_to_its_model_also_after_a_restart(site, strict, setup, api):
    setup(provider=api)
    strict.thinks = "always"
    strict.on("go", call("list_files") + call("list_files"), say("done"))
    for _ in range(2):
        site.start()
        assert site.run("go", session="s")["output"] == "done"
        site.stop()
    assert strict.requests[-1].raw.count(b'"encrypted_content"' if api == "responses" else b"default thinks") == 3


def test_a_key_in_the_environment_chooses_anthropic_and_cached_tokens_are_shown(site, strict):
    site.config.unlink()
    site.env |= {"ANTHROPIC_API_KEY": "sk-ant-test\n", "ANTHROPIC_BASE_URL": strict.url.removesuffix("/v1")}
    strict.on("go", call("list_files"), say("done"))
    shown = site.cli("run", "go").stderr
    assert strict.requests[0].headers["x-api-key"] == "sk-ant-test"
    assert re.findall(r"\(([\d,]+) cached\)", shown) == ["0", f"{strict.requests[0].tokens:,}"]


@pytest.mark.parametrize("path", ["", "/v1", "/v1/", "/v1/messages"])
async def test_anthropic_finds_its_path_before_a_query(path):
    provider = provider_for("default", Model(provider="anthropic", base_url=f"http://127.0.0.1:1{path}?team=a"))
    await provider.close()
    assert provider._url.path_qs == "/v1/messages?team=a"


def test_headers_and_body_fields_are_sent_and_no_secret_is_journaled(site, strict, setup, api):
    body = {"temperature": 0.5, "stream_options": None, "logit_bias": {7: -1}}
    setup(provider=api, api_key="sk-the-key", headers={"X-Team": "team-secret"}, body=body)
    site.start()
    id = site.run("hello")["id"]
    (request,) = strict.requests
    assert (request.headers["X-Team"], request.body["temperature"]) == ("team-secret", 0.5)
    assert "stream_options" not in request.body and request.body["logit_bias"] == {"7": -1}
    assert not re.search(b"sk-the-key|team-secret", b"".join(encode(entry)[1] for entry in site.entries(id)))


def test_the_proxy_comes_from_the_environment(site, strict, setup, monkeypatch):
    port = free_port()
    monkeypatch.setenv("http_proxy", strict.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    setup(base_url=f"http://127.0.0.1:{port}/v1", retries=0)
    site.start()
    assert site.run("hello")["status"] == "completed"
    assert strict.requests[0].headers["Host"] == f"127.0.0.1:{port}"
    site.stop()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site.start()
    assert site.run("hello")["cause"] == "transient"


def test_each_request_hits_the_cache_for_all_of_the_one_before_even_after_many_calls(site, strict, setup, api):
    setup(provider=api)
    many = sum((call("list_files", path="./" * n + ".") for n in range(30)), say(""))
    strict.on("go", call("list_files"), many, call("list_files"), say("done"))
    site.start()
    usage = site.run("go")["usage"]
    assert [each.cached for each in strict.requests[1:]] == [each.tokens for each in strict.requests[:-1]]
    assert usage["input_tokens"] - usage["cached_tokens"] == strict.requests[-1].tokens


@pytest.mark.parametrize(("changes", "rate"), [({}, 12.5), ({"cache": "1h"}, 20)])
def test_cache_writes_are_priced(site, strict, setup, changes, rate):
    setup(provider="anthropic", price={"input": 10, "cached": 1, "output": 50}, **changes)
    strict.on("go", call("list_files"), say("done"))
    site.start()
    cost = site.run("go")["usage"]["cost"]
    assert cost * 1e6 == pytest.approx(sum(each.written * rate + each.cached + 500 for each in strict.requests))


def test_a_side_call_is_paid_for_and_journaled_but_stays_out_of_the_conversation(site, strict, setup):
    @tool
    async def judge(context: RunContext) -> bool:
        """Judge."""
        return (await side_call(context.run, "judge", "You judge.", "Is it fair?", model="cheap")).text == "a verdict"

    setup(others={"cheap": {"provider": "anthropic"}})
    strict.on("go", call("judge"), lambda request: say(request.last))
    strict.on("fair", say("a verdict"))
    site.start([judge])
    result = site.run("go")
    assert (result["output"], result["iterations"]) == ("true", 2)
    assert result["usage"]["input_tokens"] == sum(each.tokens for each in strict.requests)
    (entry,) = [each for each in site.entries(result["id"]) if isinstance(each, SideCall)]
    assert (entry.purpose, entry.model, entry.tokens.input) == ("judge", "cheap", strict.requests[1].tokens)
    assert "verdict" not in strict.requests[-1].text and "cache_control" not in json.dumps(strict.requests[1].body)


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"fallback": "defualt"}, "Did you mean 'default'"),
        ({"agent": {"compression": {"model": "cheap"}}}, "no model named 'cheap'"),
        ({"body": {"max_tokens": 5}}, "max_output_tokens"),
        ({"body": {"auth": {"api_key": "sk-the-key"}}}, "journaled"),
        ({"api_key": "sk-the-key", "body": {"user": "sk-the-key"}}, "journaled"),
        ({"api_key": "sk-the-key\nmore"}, "line break"),
        ({"headers": {"X": "sk-the-key\r\nY: b"}}, "one line"),
        ({"base_url": "http://"}, "needs a host"),
        (
            {"agent": {"daily": {"cost": 1}}, "price": {"input": 1, "output": 1}, "fallback": "b", "others": {"b": {}}},
            "needs a price, and the model 'b' has none",
        ),
    ],
)
def test_a_mistake_in_the_settings_is_named(site, setup, changes, told):
    setup(**changes)
    with pytest.raises(ConfigError, match=told) as caught:
        toolbox_of(load_config(site.config))
    assert "sk-the-key" not in str(caught.value)
