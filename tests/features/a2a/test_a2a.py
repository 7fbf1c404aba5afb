"""Driven by A2A's own SDK, which refuses any field that the protocol lacks."""

import asyncio
from contextlib import asynccontextmanager

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.types import TaskState
from a2a.utils import errors

from swarm.core.task import new_id
from tests.features.http.support import TOKEN, Api
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually

NARROW = "narrow-0c9a77e2b6aa"


@pytest.fixture
def api(site):
    return Api(site)


@asynccontextmanager
async def connect(api, path="/a2a/main", token=TOKEN, **options):
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60) as http:
        yield await create_client(api.url + path, ClientConfig(httpx_client=http, **options))


def message(text, *parts, **fields):
    fields = {"message_id": new_id(), "role": "ROLE_USER", "parts": [types.Part(text=text), *parts]} | fields
    return types.SendMessageRequest(message=types.Message(**fields))


async def send(client, *arguments, **fields):
    (event,) = [each async for each in client.send_message(message(*arguments, **fields))]
    return event.task


def rpc(api, method, token=TOKEN, version="1.0", agent="main", **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return api.post(f"/a2a/{agent}", body, headers={"A2A-Version": version}, token=token)


def plain(text, **fields):
    return {"messageId": new_id(), "role": "ROLE_USER", "parts": [{"text": text}]} | fields


async def test_a_stream_with_files_both_ways(api, model, site):
    (site.workspace / "out.txt").write_text("one")
    model.on("send", call("send_file", path="out.txt"), say("Sent."))
    api.start({"tools": ["send_file"]})
    async with connect(api, "") as client:
        attached = types.Part(raw=b"MARK", filename="in.txt")
        first, *updates, last = [each async for each in client.send_message(message("send", attached))]
    assert first.task.id and last.status_update.status.state == TaskState.TASK_STATE_COMPLETED
    text, file = (each.artifact_update.artifact.parts[0] for each in updates if each.HasField("artifact_update"))
    assert (text.text, file.filename, file.raw) == ("Sent.", "out.txt", b"one")
    assert [path.read_text() for path in site.workspace.glob("attachments/*in.txt")] == ["MARK"]
    card = api.get("/a2a/main/.well-known/agent-card.json")
    assert api.get("/.well-known/agent-card.json", headers={"If-None-Match": card.headers["ETag"]}).status == 304


@pytest.mark.both_stores
async def test_questions_contexts_repeats_lists_and_cancelling(api, model, site):
    model.on("ask", call("ask_user", question="Which?"), call("ask_user", question="Sure?"), say("Done."))
    model.on("broken", Raw("{}", 400))
    api.start({"tools": ["ask_user"]})
    async with connect(api, streaming=False) as client:
        task = await send(client, "ask", message_id="m1")
        assert task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED and "Which?" in str(task.status.message)
        assert (await send(client, "ask", message_id="m1")).id == task.id
        assert (await send(client, "ask", message_id="m1", context_id=task.context_id)).id == task.id
        with pytest.raises(errors.A2AError, match="a new messageId"):
            await send(client, "something else", message_id="m1")
        for _ in range(2):  # the repeat does not answer the next question
            assert "Sure?" in str((await send(client, "Blue", task_id=task.id, message_id="m2")).status.message)
        done = await send(client, "Yes", task_id=task.id)
        assert done.artifacts[0].parts[0].text == "Done." and model.requests[-1].results == ["Blue", "Yes"]
        assert [each.parts[0].text for each in done.history] == ["ask", "Blue", "Yes"]
        failed = await send(client, "broken", context_id=task.context_id)
        assert failed.status.state == TaskState.TASK_STATE_FAILED and "Done." in str(model.requests[-1].messages)
        waiting = await send(client, "ask")

        async def listed(**filters):
            page = await client.list_tasks(types.ListTasksRequest(**filters))
            return [each.id for each in page.tasks], page.next_page_token

        ids, token = await listed(page_size=2)
        assert ids == [waiting.id, failed.id] and await listed(page_token=token) == ([task.id], "")
        assert await listed(context_id=task.context_id) == ([failed.id, task.id], "")
        assert await listed(status="TASK_STATE_INPUT_REQUIRED") == ([waiting.id], "")
        assert await listed(status="TASK_STATE_WORKING") == ([], "")
        cancelled = await client.cancel_task(types.CancelTaskRequest(id=waiting.id))
        assert cancelled.status.state == TaskState.TASK_STATE_CANCELED
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id=task.id))
        with pytest.raises(errors.UnsupportedOperationError):
            await send(client, "more", task_id=task.id)
        with pytest.raises(errors.TaskNotFoundError):
            await client.get_task(types.GetTaskRequest(id="none"))


async def test_subscribing_again_after_a_kill_and_through_an_approval(api, model, site, gate):
    model.on("risky", call("shell", command="echo once >> made").after(gate), say("Done."))
    api.configure({"tools": ["shell"]})
    site.serve()
    async with connect(api, streaming=False, polling=True) as client:
        task = await send(client, "risky")
    await asyncio.to_thread(eventually, lambda: model.requests)
    site.kill()
    gate.set()
    site.serve()
    async with connect(api) as client:
        async for event in client.subscribe(types.SubscribeToTaskRequest(id=task.id)):
            state = (event.task if event.HasField("task") else event.status_update).status.state
            if state == TaskState.TASK_STATE_AUTH_REQUIRED:
                site.ask("approvals.approve", id=task.id)
        assert state == TaskState.TASK_STATE_COMPLETED
        assert (await client.get_task(types.GetTaskRequest(id=task.id))).artifacts[0].parts[0].text == "Done."
    assert (site.workspace / "made").read_text() == "once\n"


def test_rights_and_bounds_hold_for_each_method(api, model, site):
    model.on("ask", call("ask_user", question="Which?"))
    tokens = {"ann": {"token": NARROW, "user": "ann", "agents": "main", "can": "submit"}}
    tokens["bob"] = {"token": f"{NARROW}2", "user": "bob", "can": "admin"}
    api.start({"tools": ["ask_user"]}, http={"tokens": tokens}, agents={"other": {}})
    sent = rpc(api, "SendMessage", NARROW, message=plain("ask", messageId="m1"))
    id = sent.json["result"]["task"]["id"]
    assert site.show(id)["user"] == "ann" and b"Which?" in sent.body
    uses = {method: {"id": id} for method in ("GetTask", "CancelTask", "SubscribeToTask")}
    for method, params in (uses | {"SendMessage": {"message": plain("Blue", taskId=id)}}).items():
        assert rpc(api, method, f"{NARROW}2", **params).json["error"]["code"] == -32001
        assert rpc(api, method, agent="other", **params).json["error"]["code"] == -32001
    for method, params in (uses | {"ListTasks": {}}).items():
        assert "would need" in rpc(api, method, NARROW, **params).json["error"]["message"]
    answered = rpc(api, "SendMessage", NARROW, message=plain("Blue", taskId=id)).json["result"]["task"]
    assert set(answered) == {"id", "status"}
    assert rpc(api, "ListTasks", NARROW, agent="other").status == 404
    assert rpc(api, "ListTasks", f"{NARROW}2").json["result"]["totalSize"] == 0
    assert (
        rpc(api, "SendMessage", f"{NARROW}2", message=plain("ask", messageId="m1")).json["result"]["task"]["id"] != id
    )


async def test_to_submit_is_enough_to_decline_and_to_answer_and_a_refusal_says_why(api, model, site):
    model.on("risky", call("shell", command="touch made"), call("ask_user", question="Which?"), say("Done."))
    tokens = {"a": {"token": NARROW}, "b": {"token": f"{NARROW}2", "can": "read"}}
    api.start({"tools": ["shell", "ask_user"]}, http={"tokens": tokens})
    async with connect(api, token=NARROW, streaming=False) as client:
        id = (await send(client, "risky")).id
        with pytest.raises(errors.A2AError, match="would need control"):
            await send(client, "yes", task_id=id)
        assert (await send(client, "No.", task_id=id)).status.state == TaskState.TASK_STATE_INPUT_REQUIRED
        assert (await send(client, "Blue", task_id=id)).status.state == TaskState.TASK_STATE_COMPLETED
    assert not (site.workspace / "made").exists()
    async with connect(api, token=f"{NARROW}2") as client:
        with pytest.raises(errors.A2AError, match="would need submit"):
            await send(client, "risky")


def test_errors_are_the_protocols_own(api, site):
    api.start()
    for reply, code in [
        (api.post("/a2a/main", b"{"), -32700),
        (api.post("/a2a/main", {"method": "GetTask"}), -32600),
        (rpc(api, "message/send"), -32601),
        (rpc(api, "SendMessage"), -32602),
        (rpc(api, "SendMessage", message=plain(" ")), -32602),
        (rpc(api, "SendMessage", message=plain("", parts=[{"raw": "!"}])), -32602),
        (rpc(api, "SendMessage", message=plain("hello", contextId="chat:1")), -32602),
        (rpc(api, "ListTasks", pageToken="x"), -32602),
        (rpc(api, "CreateTaskPushNotificationConfig"), -32003),
        (api.post("/a2a/main", b"hello", headers={"Content-Type": "text/plain"}), -32005),
        (rpc(api, "GetTask", version="", id="none"), -32009),
    ]:
        assert (reply.status, reply.json["error"]["code"]) == (200, code), reply
    assert site.ask("runs") == []
