"""The Python client has all that HTTP has. A new route needs a line in `METHODS`, and so a method."""

import inspect
import re

import pytest

import swarm
from swarm.features.http.routes import ROUTES
from tests.support.model import call, say

METHODS = {
    "POST /v1/agents/{agent}/tasks": "submit",
    "GET /v1/runs": "runs",
    "GET /v1/runs/{id}": "show",
    "GET /v1/runs/{id}/events": "events",
    "GET /v1/runs/{id}/files/{name}": "file",
    "GET /v1/approvals": "approvals",
    "GET /healthz": "health",
    "GET /readyz": "readiness",
    "GET /metrics": "metrics",
}
ONLY_HTTP = {"POST /v1/webhooks/{name}", "GET /openapi.json"}


def test_every_route_has_a_method_that_takes_all_its_fields():
    for route in ROUTES:
        if not route.summary or (name := f"{route.method} {route.path}") in ONLY_HTTP:
            continue
        body = route.takes.get("application/json", {})
        fields = set(swarm.Task.model_fields) - {"prompt"} if "$ref" in body else set(body.get("properties", ()))
        fields |= {*route.query, *re.findall(r"{(\w+)}", route.path)} - {"wait"}  # `run` and `wait` do that
        method = getattr(swarm.Client, METHODS.get(name, route.path.rpartition("/")[2]))
        assert fields <= set(inspect.signature(method).parameters), name


def test_a_result_has_the_same_fields_on_the_wire_as_in_python(site):
    site.start()
    assert set(site.run("hello")) == set(swarm.Result.model_fields)


async def test_the_client_follows_settles_and_lists(site, model):
    model.on("risky", call("shell", command="true"), call("shell", command="false"), call("ask_user", question="So?"))
    model.on("split", call("delegate", task="part"), say("done"))
    site.configure({"tools": ["shell", "ask_user", "delegate"]})
    site.start()
    async with swarm.Client(site.home.path) as client:
        id, settled = await client.submit("risky"), []
        decisions = [client.approve, client.deny, lambda id, by: client.answer(id, "Yes.", by=by)]
        async for event in client.events(id):
            if event["type"] == "waiting":
                (request,) = await client.approvals(id)
                settled.append(await decisions.pop(0)(request["id"], by="Ann"))
                position = event["position"]
                if not decisions:
                    break
        assert [(each["outcome"], each["by"]) for each in settled] == [
            (outcome, "Ann") for outcome in ("approved", "denied", "answered")
        ]
        await client.cancel(id)
        rest = [event["type"] async for event in client.events(id, after=position)]
        assert "begun" not in rest and rest[-1] == "result"
        top = await client.run("split", user="ann")
        assert [each.id for each in await client.runs(user="ann")] == [*top.children, top.id]
        assert [each.id for each in await client.runs(top_level=True)] == [top.id, id]
        assert [each.id for each in await client.runs(before=top.id)] == [id]
        later = await client.submit("later", not_before="2099-01-01T00:00Z")
        assert (await client.cancel(later, "not needed")).reason == "not needed"
        assert await client.health() == "ok" and all((await client.readiness()).values())
        assert "swarm_runs" in await client.metrics()
        with pytest.raises(swarm.Refused, match="not JSON"):
            await client.submit("hello", metadata={"a set": {1}})
