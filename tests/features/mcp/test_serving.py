"""swarm as an MCP server, driven by the official client. That has no tasks, so those go as plain requests."""

import asyncio
import base64
import sys
from contextlib import asynccontextmanager

import httpx2
import mcp_types
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from tests.features.http.support import TOKEN, Api
from tests.support.model import call, say
from tests.support.waiting import eventually

NARROW = "narrow-0c9a77e2b6aa"
VERSION = "2026-07-28"
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
RISKY = call("shell", command="touch made"), call("ask_user", question="Which?"), say("Done.")
revisions = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture
def api(site):
    return Api(site)


@asynccontextmanager
async def connect(api, token=TOKEN, **options):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60) as http,
        Client(streamable_http_client(f"{api.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


def post(api, method, capabilities=TASKS, headers=None, token=TOKEN, version=VERSION, **params):
    meta = {"protocolVersion": version, "clientCapabilities": capabilities}
    params["_meta"] = {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}
    stated = {"MCP-Protocol-Version": version, "Mcp-Method": method}
    stated["Mcp-Name"] = params.get("name") or params.get("taskId", "")
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return api.post("/mcp", body, headers=stated | (headers or {}), token=token)


async def soon(condition):
    return await asyncio.to_thread(eventually, condition)


@revisions
async def test_each_agent_is_a_tool(api, model, site, mode):
    (site.workspace / "a.txt").write_text("one")
    model.on("send", call("send_file", path="a.txt"), say("Sent."))
    model.on("count", say('{"n": 3}'))
    counter = {"description": "Counts.", "verify": {"schema": SCHEMA}}
    api.start({"tools": ["send_file"]}, agents={"counter": counter})
    progress = []

    async def on_progress(done, total, message):
        progress.append(message)

    async with connect(api, mode=mode) as client:
        assert (client.protocol_version == VERSION) == (mode == "auto")
        tools = {each.name: each for each in (await client.list_tools()).tools}
        assert (tools["counter"].description, tools["counter"].output_schema) == ("Counts.", SCHEMA)
        assert (await client.call_tool("counter", {"prompt": "count"})).structured_content == {"n": 3}
        text, file = (await client.call_tool("main", {"prompt": "send"}, progress_callback=on_progress)).content
        assert (text.text, base64.b64decode(file.resource.blob), progress) == ("Sent.", b"one", ["main uses send_file"])
        for arguments in ({}, {"prompt": " "}, {"prompt": "hello", "session": "chat:1"}):
            assert (await client.call_tool("main", arguments)).is_error
        with pytest.raises(MCPError, match="Did you mean 'main'"):
            await client.call_tool("mian", {"prompt": "hello"})


@revisions
async def test_a_cancelled_call_cancels_its_run(api, model, site, gate, mode):
    model.on("slow", say("Done.").after(gate))
    api.start()
    async with connect(api, mode=mode) as client:
        calling = asyncio.create_task(client.call_tool("main", {"prompt": "slow", "id": "t1"}))
        await soon(lambda: model.requests)
        calling.cancel()
        await soon(lambda: site.show("t1")["status"] == "cancelled")


def test_after_a_handshake_to_hang_up_is_not_to_cancel(api, model, site, gate):
    model.on("slow", say("Done.").after(gate))
    api.start()
    params = {"name": "main", "arguments": {"prompt": "slow", "id": "t1"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    with api.open("POST", "/mcp", body, {"Accept": "application/json, text/event-stream"}) as response:
        assert response.readline() == b": alive\n"
    assert api.get("/v1/runs/t1?wait=0.3").json["finished"] is None
    gate.set()
    assert site.wait("t1")["output"] == "Done."


def test_a_cancel_that_comes_after_the_answer_leaves_the_run_waiting(api, model, site):
    model.on("risky", *RISKY)
    api.start({"tools": ["shell"]})
    session, params = {"Mcp-Session-Id": "s"}, {"name": "main", "arguments": {"prompt": "risky", "id": "t1"}}
    api.post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, headers=session)
    late = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    assert api.post("/mcp", late, headers=session).status == 202
    assert api.get("/v1/runs/t1?wait=0.3").json["status"] == "waiting"


async def test_the_hosts_user_settles_by_forms_and_its_model_by_plain_tools(api, model, site):
    model.on("risky", *RISKY)
    api.start({"tools": ["shell", "ask_user"]})

    async def fill_in(context, form):
        content = {"approve": True} if "touch made" in form.message else {"answer": "Blue"}
        return mcp_types.ElicitResult(action="accept", content=content)

    async with connect(api, elicitation_callback=fill_in) as client:
        assert (await client.call_tool("main", {"prompt": "risky"})).content[0].text == "Done."
    assert (site.workspace / "made").exists() and model.requests[-1].results[-1] == "Blue"
    async with connect(api, mode="legacy") as client:
        run = (await client.call_tool("swarm_start", {"agent": "main", "prompt": "risky"})).structured_content
        waiting = (await client.call_tool("swarm_wait", run)).content[0].text
        (request,) = site.ask("approvals.list")
        assert request["id"] in waiting and "touch made" in waiting
        assert (await client.call_tool("swarm_answer", {"id": request["id"], "text": "yes"})).is_error
        await client.call_tool("swarm_answer", {"id": request["id"], "approve": False})
        assert "> Which?" in (await client.call_tool("swarm_wait", run)).content[0].text
        await client.call_tool("swarm_cancel", run)
        assert (await client.call_tool("swarm_wait", run)).is_error


def test_a_task_outlasts_a_kill(api, model, site):
    model.on("risky", *RISKY)
    api.configure({"tools": ["shell", "ask_user"]})
    site.serve()
    task = post(api, "tools/call", name="main", arguments={"prompt": "risky"}).json["result"]
    assert (task["resultType"], task["status"]) == ("task", "working")

    def once(status):
        return eventually(lambda: (now := post(api, "tasks/get", taskId=id).json["result"])["status"] == status and now)

    id = task["taskId"]
    (first,) = once("input_required")["inputRequests"]
    site.kill()
    site.serve()
    responses = {first: {"action": "decline"}}
    post(api, "tasks/update", taskId=id, inputResponses=responses)
    (second,) = once("input_required")["inputRequests"]
    responses[second] = {"action": "accept", "content": {"answer": "Blue"}}
    assert post(api, "tasks/update", taskId=id, inputResponses=responses).json["result"] == {"resultType": "complete"}
    assert once("completed")["result"]["content"][0]["text"] == "Done." and not (site.workspace / "made").exists()
    id = post(api, "tools/call", name="main", arguments={"prompt": "risky"}).json["result"]["taskId"]
    post(api, "tasks/cancel", taskId=id)
    once("cancelled")


def test_rights_and_bounds_hold_for_each_method_and_tool(api, model, site):
    model.on("risky", *RISKY)
    tokens = {"ann": {"token": NARROW, "user": "ann", "agents": "main"}}
    tokens["bob"] = {"token": f"{NARROW}2", "user": "bob", "can": "admin"}
    api.start({"tools": ["shell"]}, http={"tokens": tokens}, agents={"other": {}})
    listed = post(api, "tools/list", token=NARROW).json["result"]["tools"]
    assert [each["name"] for each in listed] == ["main", "swarm_start", "swarm_wait", "swarm_answer"]
    id = post(api, "tools/call", token=NARROW, name="main", arguments={"prompt": "risky"}).json["result"]["taskId"]
    (request,) = eventually(lambda: site.ask("approvals.list"))
    yes = {"inputResponses": {request["id"]: {"action": "accept", "content": {"approve": True}}}}
    for token, words in ((NARROW, "may not"), (f"{NARROW}2", "There is no")):
        for method, params in [
            ("tasks/update", {"taskId": id} | yes),
            ("tasks/cancel", {"taskId": id}),
            ("tools/call", {"name": "main", "requestState": id} | yes),
            ("tools/call", {"name": "swarm_answer", "arguments": {"id": request["id"], "approve": True}}),
            ("tools/call", {"name": "swarm_cancel", "arguments": {"id": id}}),
        ]:
            assert words in post(api, method, token=token, **params).body.decode(), params
    assert "There is no" in post(api, "tasks/get", token=f"{NARROW}2", taskId=id).json["error"]["message"]
    assert post(api, "tools/call", token=f"{NARROW}2", name="swarm_wait", arguments={"id": id}).json["result"][
        "isError"
    ]
    assert site.ask("approvals.list") == [request] and site.show(id)["user"] == "ann"


async def test_to_submit_is_enough_to_decline_and_to_answer(api, model, site):
    model.on("risky", *RISKY)
    api.start({"tools": ["shell", "ask_user"]}, http={"tokens": {"a": {"token": NARROW, "user": "ann"}}})
    async with connect(api, NARROW) as client:
        for reply in ({"approve": False}, {"text": "Blue"}):
            assert (await client.call_tool("main", {"prompt": "risky", "id": "t1"})).is_error
            (request,) = site.ask("approvals.list")
            assert not (await client.call_tool("swarm_answer", {"id": request["id"]} | reply)).is_error
        assert (await client.call_tool("swarm_wait", {"id": "t1"})).content[0].text == "Done."
        with pytest.raises(MCPError) as raised:
            await client.call_tool("swarm_cancl", {})
    assert "swarm_cancel" not in str(raised.value) and not (site.workspace / "made").exists()


async def test_a_result_fits_in_one_event(api, model, site):
    sizes = {"a": 800_000, "b": 500_000, "c": 500_000}
    for name, size in sizes.items():
        (site.workspace / name).write_bytes(name.encode() * size)
    model.on("send", *(call("send_file", path=name) for name in sizes), say("Sent."))
    api.start({"tools": ["send_file"]})
    async with connect(api) as client:
        text, a, b, c = (await client.call_tool("main", {"prompt": "send"})).content
    assert text.text == "Sent." and len(base64.b64decode(b.resource.blob)) == sizes["b"]
    assert all(f"{api.url}/v1/runs/" in each.text for each in (a, c))


def test_errors_are_the_protocols_own(api):
    api.start()
    for reply, status, code in [
        (api.post("/mcp", b"{"), 400, -32700),
        (api.post("/mcp", [{"jsonrpc": "2.0", "id": 1, "method": "ping"}]), 400, -32600),
        (post(api, "ping"), 404, -32601),
        (post(api, "tools/call", name=7, headers={"Mcp-Name": "main"}), 400, -32020),
        (post(api, "tasks/get", {}, taskId="none"), 400, -32021),
        (post(api, "tools/list", version="2099-01-01"), 400, -32022),
        (post(api, "tasks/get", taskId="none", headers={"Mcp-Name": "=?base64?bm9uZQ==?="}), 200, -32602),
        (post(api, "tools/list", headers={"Origin": "http://other.example"}), 403, -32000),
        (api.get("/mcp"), 405, -32000),
    ]:
        assert (reply.status, reply.json["error"]["code"]) == (status, code), reply


@pytest.mark.slow
async def test_a_call_over_stdio_outlasts_a_kill_and_may_not_approve(site, model, gate):
    model.on("slow", call("list_files"), say("Done.").after(gate))
    model.on("risky", *RISKY)
    site.configure({"tools": ["files", "shell"]})
    program = StdioServerParameters(command=sys.executable, args=["-m", "swarm", "mcp"], env=site.env, cwd=site.folder)
    async with Client(stdio_client(program)) as client:
        assert (await client.list_tools()).tools[0].name == "main"
        assert "swarm serve" in (await client.call_tool("main", {"prompt": "slow"})).content[0].text
        site.serve()
        calling = asyncio.create_task(client.call_tool("main", {"prompt": "slow"}))
        await soon(lambda: len(model.requests) == 2)
        site.kill()
        gate.set()
        site.serve()
        assert (await calling).content[0].text == "Done." and len(site.ask("runs")) == 1
        assert "settle that in swarm" in (await client.call_tool("main", {"prompt": "risky"})).content[0].text
        (request,) = site.ask("approvals.list")
        refused = await client.call_tool("swarm_answer", {"id": request["id"], "approve": True})
        assert "--approve" in refused.content[0].text and site.ask("approvals.list") == [request]
