import socket
from contextlib import closing

import pytest

from swarm.daemon import doctor
from swarm.features import FEATURES
from swarm.store import open_store
from tests.support.model import Raw, call, say
from tests.support.strict import StrictModel
from tests.support.vendors import openai_refusal


@pytest.fixture(autouse=True)
def capable(model):
    model.on("get_code", call("get_code", door="front"), lambda request: say(request.results[0]))


async def troubles(site):
    findings = await doctor.examine(site.config, site.home, FEATURES)
    return {each.check: each for each in findings if each.verdict in ("warning", "failed")}


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_sound_installation_passes_for_one_small_tool_call(site, model):
    verdicts = {each["check"]: each["verdict"] for each in site.json("doctor")}
    assert verdicts.pop("daemon") == "warning"
    assert verdicts == dict.fromkeys(["configuration", "permissions", "model default", "broker", "store"], "ok")
    assert [len(request.results) for request in model.requests] == [0, 1]
    assert all(len(request.raw) < 1000 and request.body["max_tokens"] == 8192 for request in model.requests)
    assert not site.home.path.exists()


def test_a_wrong_configuration_exits_2_and_any_other_failure_1(site, model):
    site.configure(models={"default": {"api_key": "${MODEL_KEY}"}})
    assert "MODEL_KEY is not set" in site.cli("doctor", code=2).stdout
    site.env["MODEL_KEY"] = "sk-revoked"
    model.on("get_code", Raw("sk-revoked is no key", status=401))
    text = site.cli("doctor", code=1).stdout
    assert "To mend: Check models.default.api_key" in text and "sk-revoked" not in text


async def test_a_model_that_calls_no_tool_fails_only_where_an_agent_needs_it(site, model):
    model.on("get_code", say("I have no tools."))
    site.configure(models={"judge": {"base_url": model.url}})
    found = await troubles(site)
    assert (found["model default"].verdict, found["model judge"].verdict) == ("failed", "warning")
    assert "I have no tools" in found["model default"].detail and "models.default.model" in found["model default"].mend


async def test_what_swarm_had_to_change_and_a_small_window_are_reported(site):
    with closing(StrictModel()) as server:
        server.on("get_code", call("get_code", door="front"), lambda request: say(request.results[0]))
        server.refusal, server.pages = openai_refusal, {"/props": {"default_generation_settings": {"n_ctx": 4096}}}
        site.configure(models={"default": {"base_url": server.url, "model": "gpt-6-astra", "context_window": 32000}})
        works, window, adapted = (
            each for each in await doctor.examine(site.config, site.home, FEATURES) if "model" in each.check
        )
    assert works.verdict == "ok" and "4,096 tokens, less than its context_window" in window.detail
    assert '`api: "responses"`' in adapted.mend and not server.refused


async def test_an_output_limit_that_a_run_would_halve_is_a_warning(site, model):
    refusal, turns = Raw("max_tokens is too large", status=400), model.scripts["get_code"]
    model.on("get_code", lambda request: refusal if request.body["max_tokens"] > 3000 else turns[0], turns[1])
    found = (await troubles(site))["model default"]
    assert found.verdict == "warning" and "`max_output_tokens: 2048`" in found.mend


async def test_servers_that_are_down_are_named(site, closed_port):
    address = f"127.0.0.1:{closed_port}"
    site.configure(bus=f"nats://{address}", models={"other": {"base_url": f"http://{address}/v1"}})
    found = await troubles(site)
    assert set(found) == {"model other", "broker"}
    assert "base_url" in found["model other"].mend and "Start the broker" in found["broker"].mend


async def test_a_silent_model_does_not_hang_the_doctor(site, model, gate, monkeypatch):
    monkeypatch.setattr(doctor, "CHECK_SECONDS", 0.1)
    model.on("get_code", say("late").after(gate))
    assert "no answer within" in (await troubles(site))["model default"].detail


async def test_a_local_model_is_not_loaded(site, monkeypatch):
    monkeypatch.delattr(doctor, "Providers")
    monkeypatch.setattr(doctor, "find_spec", lambda _: None)
    site.config.write_text("models: {default: {provider: local}}")
    assert "install 'huggingface-hub>=" in (await troubles(site))["model default"].mend


async def test_loose_permissions_come_with_their_commands(site):
    site.home.path.mkdir()
    site.home.path.chmod(0o755)
    site.configure({"workspace": "agents.yaml/work"}, models={"default": {"api_key": "sk-in-the-file"}})
    site.config.chmod(0o666)
    warning, *others = (each for each in await doctor.examine(site.config, site.home, FEATURES) if each.verdict != "ok")
    assert "agents.yaml is not a folder" in warning.detail
    for expected, finding in zip(["chmod 700", "chmod o-w", "${NAME}", "Make it a folder"], others, strict=True):
        assert expected in finding.mend


@pytest.mark.parametrize("offset", [0, 5 * 4096])
async def test_a_damaged_store_is_found(site, offset):
    await (await open_store("sqlite", site.home)).close()
    assert not await troubles(site)
    with site.home.database.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 4096)
    found = (await troubles(site))["store"]
    assert found.verdict == "failed" and "backup" in found.detail + found.mend
