import asyncio
import hashlib
import json
import logging
import os
import shutil
from pathlib import Path

import psutil
import pytest
from aiohttp import web

from swarm.config.load import load_config
from swarm.config.models import Model
from swarm.models.base import ModelError
from swarm.models.local import provider
from swarm.models.local.provider import LocalModel
from tests.support.site import ROOT
from tests.support.waiting import eventually

ENGINE = Path(__file__).parent / "engine"
FILES = {"config.json": b"{}", "tokenizer.json": b"{ }", "model.safetensors": bytes(25_000_000)}
CALL = '<tool_call>[{"name": "read_file", "arguments": {"path": "a.txt"}}]</tool_call>'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    for name in FILES:
        (tmp_path / "model" / name).touch()
    return tmp_path / "model"


@pytest.fixture
async def make(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ENGINE))
    monkeypatch.setattr(provider, "find_spec", lambda name: True)
    made = []

    def make(model, **settings):
        made.append(LocalModel("default", Model(provider="local", model=str(model), **settings)))
        return made[-1]

    yield make
    for each in made:
        await each.close()


async def ask(local, text, on_text=lambda text: None, limit=200, schema=None):
    tool = {"name": "read_file", "description": "Read.", "parameters": schema or {"type": "object"}}
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
    body = {"messages": messages, "tools": [{"function": tool}], "max_tokens": limit}
    return await local.complete(json.dumps(body).encode(), on_text)


async def failure(local, text):
    with pytest.raises(ModelError) as caught:
        await ask(local, text)
    return caught.value.kind, str(caught.value)


def hanging(folder):
    return int(eventually(lambda: list(folder.glob("hanging-*")))[0].name.partition("-")[2])


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_an_answer_is_streamed_and_a_call_is_not(make, folder):
    local, shown = make(folder), []
    reply = await ask(local, "It ships Friday.", shown.append)
    assert (reply.text, reply.calls, reply.tokens.input, reply.tokens.output) == ("It ships Friday.", [], 11, 5)
    reply = await ask(local, CALL, shown.append)
    assert [(call.name, call.arguments) for call in reply.calls] == [("read_file", '{"path": "a.txt"}')]
    assert (reply.text, shown) == ("", ["It s", "hips", " Fri", "day."])


async def test_a_model_that_wants_no_tool_is_asked_for_its_answer(make, folder):
    reply = await ask(make(folder), "no tool")
    assert (reply.text, reply.calls, reply.tokens.output) == ("Paris.", [], 10)


async def test_a_call_that_is_cut_short_is_not_made(make, folder):
    reply = await ask(make(folder), CALL, limit=40)
    assert (reply.cut, reply.calls) == (True, [])


async def test_a_schema_that_the_grammar_cannot_express_still_allows_calls(make, folder):
    assert (await ask(make(folder), CALL, schema={"uncompilable": True})).calls


async def test_runs_at_the_same_time_share_one_process_and_get_their_own_replies(make, folder):
    local = make(folder)
    replies = await asyncio.gather(*(ask(local, text) for text in ("pid", "the first one", "the second", "pid")))
    pid = replies[0].text
    assert [reply.text for reply in replies] == [pid, "the first one", "the second", pid]
    await local.close()
    assert is_gone(int(pid))


async def test_an_overflow_is_classified_and_keeps_the_model_loaded(make, folder):
    local = make(folder)
    pid = (await ask(local, "pid")).text
    assert (await failure(local, "overflow"))[0] == "input_too_long"
    assert (await ask(local, "pid")).text == pid


async def test_a_process_that_dies_is_reported_and_replaced(make, folder):
    local = make(folder)
    kind, message = await failure(local, "crash")
    assert kind == "transient" and "the engine panicked" in message
    assert (await ask(local, "again")).text == "again"


async def test_a_cancel_stops_the_work_and_spares_the_next_in_line(make, folder):
    local = make(folder)
    stuck, behind = asyncio.create_task(ask(local, "hang")), asyncio.create_task(ask(local, "next"))
    pid = await asyncio.to_thread(hanging, folder)
    stuck.cancel()
    assert (await behind).text == "next"
    assert stuck.cancelled() and is_gone(pid)


async def test_a_silent_model_times_out(make, folder, monkeypatch):
    monkeypatch.setattr(provider, "SECONDS_PER_TOKEN", 0)
    kind, message = await failure(make(folder, timeout=0.1), "hang")
    assert kind == "transient" and "`timeout`" in message


def test_the_process_dies_with_a_parent_that_is_killed(site, folder):
    site.env["PYTHONPATH"] = f"{ENGINE}{os.pathsep}{ROOT}"
    site.config.write_text(f"models: {{default: {{provider: local, model: '{folder}'}}}}")
    parent = site.spawn("run", "hang")
    pid = hanging(folder)
    parent.kill()
    eventually(lambda: is_gone(pid))


async def test_no_key_reaches_the_process_of_a_model_in_a_folder(make, folder, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANYTHING_ELSE", "HF_TOKEN"):
        monkeypatch.setenv(name, "hunter2")
    environment = (await ask(make(folder), "environment")).text
    assert "PATH" in environment and "hunter2" not in environment


async def test_a_folder_without_weights_is_refused_by_name(make, folder):
    (folder / "model.safetensors").unlink()
    kind, message = await failure(make(folder), "hello")
    assert kind == "request" and str(folder) in message and ".safetensors" in message


def test_a_relative_folder_lies_beside_the_configuration(tmp_path):
    (file := tmp_path / "agents.yaml").write_text("models: {default: {provider: local, model: ./weights}}")
    assert load_config(file).models["default"].model == str(tmp_path / "weights")


async def test_a_missing_extra_is_named(make, folder, monkeypatch):
    monkeypatch.setattr(provider, "find_spec", lambda name: None)
    kind, message = await failure(make(folder), "hello")
    assert kind == "request" and "the extra `local`" in message


@pytest.fixture
async def hub(tmp_path, monkeypatch, caplog):
    """A hub that holds one model. It lists what was fetched, each with the notes that had been given by then."""
    if not os.environ.get("CI"):
        pytest.importorskip("huggingface_hub")
    commit, requests = "c" * 40, []

    async def serve(request):
        name = request.path.rpartition("/")[2]
        requests.append((request.method, name, caplog.text))
        if "acme/tiny" not in request.path:
            return web.Response(status=404, headers={"X-Error-Code": "RepoNotFound"})
        if "/tree/" in request.path:
            files = [{"type": "file", "path": each, "size": len(FILES[each]), "oid": etag(each)} for each in FILES]
            return web.json_response(files)
        if request.path.startswith("/api/"):
            return web.json_response({"id": "acme/tiny", "sha": commit, "siblings": [{"rfilename": f} for f in FILES]})
        return web.Response(body=FILES[name], headers={"ETag": etag(name), "X-Repo-Commit": commit})

    def etag(name):
        return hashlib.sha1(FILES[name]).hexdigest()

    server = web.ServerRunner(web.Server(serve, access_log=None))
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    for name in [name for name in os.environ if name.startswith("HF_") or name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.addresses[0][1]}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    caplog.set_level(logging.INFO, "swarm")
    yield requests
    await server.cleanup()
    shutil.rmtree(tmp_path / "hub", ignore_errors=True)


async def test_a_download_states_its_size_first_shows_progress_and_happens_once(make, hub, caplog, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_for_the_hub")
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    environment = (await ask(make("acme/tiny"), "environment")).text
    assert "hf_for_the_hub" in environment and "hunter2" not in environment
    [said_before] = [said for method, name, said in hub if (method, name) == ("GET", "model.safetensors")]
    assert "Downloading acme/tiny, once: 25 MB" in said_before
    assert "100% (25 MB of 25 MB)" in caplog.text and caplog.text.count("% (") > 1
    hub.clear()
    assert (await ask(make("acme/tiny"), "again")).text == "again"
    assert hub == []


async def test_a_model_that_the_hub_lacks_is_refused_by_name(make, hub):
    kind, message = await failure(make("acme/other"), "hello")
    assert kind == "request" and "cannot load acme/other" in message
