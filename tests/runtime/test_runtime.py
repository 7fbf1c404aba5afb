import asyncio
import gc
import logging
import runpy
import shutil
import signal
import sys

import pytest
import yaml
from fastapi.testclient import TestClient

from swarm import ConfigError, Runtime, Unavailable, tool
from tests.support.model import call, say
from tests.support.site import ROOT


def double(number: int) -> int:
    """Double a number."""
    return 2 * number


@pytest.fixture
def config(site):
    return yaml.safe_load(site.config.read_text()) | {"agents": {"main": {"skills": {"learn": False}}}}


async def test_it_runs_a_mapping_with_the_programs_tools_and_takes_nothing_over(site, model, config):
    def process():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
        loggers = [(each.level, list(each.handlers)) for each in (logging.getLogger(), logging.getLogger("swarm"))]
        return handlers, loggers, sys.stdout, sys.excepthook, gc.get_threshold()

    model.on("go", call("double", number=21), say("42"))
    config["agents"] |= {"narrow": {"tools": ["files"]}, "named": {"tools": ["double"]}}
    before, tasks = process(), asyncio.all_tasks()
    async with Runtime(config, tools=[double], home=site.home.path) as runtime:
        id = await runtime.submit("go")
        events = [event async for event in runtime.events(id)]
        assert model.requests[-1].results == ["42"] and "read_file" in model.requests[-1].tools
        assert (await asyncio.to_thread(site.json, "show", id))["output"] == "42"
        await runtime.run("hello", agent="narrow")
        assert "double" not in model.requests[-1].tools
        await runtime.run("hello", agent="named")
        assert model.requests[-1].tools == ["double"]
        assert process() == before
    steps = [event["type"] for event in events if event["type"] != "delta"]
    assert steps == ["begun", "reply", "tool_result", "reply", "ended", "result"]
    assert asyncio.all_tasks() == tasks


async def test_a_stop_turns_callers_away_and_the_next_start_goes_on(site, model, config):
    model.on("order", call("wait_for", name="parcel"), say("done"))
    config["agents"]["main"]["tools"] = ["wait"]
    runtime = Runtime(config, home=site.home.path)
    async with runtime:
        await anext(everything := runtime.events())
        waiting = asyncio.create_task(runtime.run("order", id="t1"))
        while (await anext(everything))["type"] != "waiting":
            continue
        rest = asyncio.ensure_future(anext(everything, "the end"))
        with pytest.raises(ConfigError, match="already running"):
            await Runtime(config, home=site.home.path).__aenter__()
    assert await rest == "the end"
    for refused in (waiting, runtime.show("t1")):
        with pytest.raises(Unavailable):
            await refused
    async with runtime:
        await runtime.signal("t1", "parcel")
        assert (await runtime.wait("t1")).output == "done"


async def test_a_reload_reads_the_mapping_again_and_keeps_the_tools(site, model, config):
    with pytest.raises(ConfigError, match="Did you mean 'agents'"):
        await Runtime({"agent": {}}, home=site.home.path).__aenter__()
    async with Runtime(config, tools=[double], home=site.home.path) as runtime:
        config["agents"]["main"]["instructions"] = "Be brief."
        assert await runtime.reload() == ["agents.main"]
        config["agents"]["main"]["tools"] = ["doubel"]
        with pytest.raises(ConfigError, match="Did you mean 'double'"):
            await runtime.reload()
        await runtime.run("hello")
    assert "Be brief." in model.requests[-1].system and "double" in model.requests[-1].tools


async def test_a_tool_that_exits_or_raises_a_secret_harms_neither_the_program_nor_its_log(site, model, config, caplog):
    secret = "-".join(["a", "long", "secret"])

    @tool
    async def fail(hard: bool) -> None:
        """Fail."""
        raise SystemExit(1) if hard else ValueError(secret)

    model.on("go", call("fail", hard=True), call("fail", hard=False), say("done"))
    async with Runtime(config | {"mask": [secret]}, tools=[fail], home=site.home.path) as runtime:
        assert (await runtime.run("go")).output == "done"
    assert "ValueError" in caplog.text and secret not in caplog.text


def test_the_example_serves_an_agent_from_fastapi(site, model):
    model.on("4471", call("find_order", number="4471"), lambda request: say(request.results[0]))
    folder = shutil.copytree(ROOT / "examples/embedded", site.folder / "app")
    with (folder / "agents.yaml").open("a") as file:
        file.write(f"models: {{default: {{base_url: '{model.url}', model: scripted}}}}")
    with TestClient(runpy.run_path(str(folder / "app.py"))["app"]) as web:
        assert web.put("/questions/q1", params={"text": "Where is 4471?"}).status_code == 202
        assert web.get("/questions/q1").json()["output"] == "shipped on Monday"
        assert '"type": "tool_result"' in web.get("/questions/q1/events").text
        assert web.get("/questions/q2/events").status_code == 400


async def test_a_tools_module_names_its_toolset_and_the_doctor_examines_the_mapping(site, model, config):
    config["agents"]["main"]["tools"] = ["test_runtime"]
    config["models"]["spare"] = config["models"]["default"]
    async with Runtime(config, tools=[double], home=site.home.path) as runtime:
        await runtime.run("hello")
        assert model.requests[-1].tools == ["double"]
        found = {each["check"]: each for each in await asyncio.to_thread(site.json, "doctor", code=1)}
    assert "model spare" in found and found["daemon"]["verdict"] == "ok"
