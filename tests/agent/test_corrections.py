"""A steer that is stored before a call starts holds that call back."""

import asyncio

import pytest

from swarm import tool
from tests.support.model import call, say
from tests.support.waiting import eventually

REMOVE = {"command": "rm keep"}
PLAN = call("run_plan", steps=[{"id": "a", "tool": "shell", "arguments": REMOVE}])


@pytest.fixture(autouse=True)
def _keep(site, model):
    (site.workspace / "keep").touch()
    model.on("do not delete", say("I left it."))
    yield
    assert (site.workspace / "keep").exists()


@pytest.mark.parametrize(
    ("strategy", "turn"), [("react", call("shell", **REMOVE) + call("shell", command="rm -f keep")), ("plan", PLAN)]
)
def test_while_the_model_thinks(site, model, gate, strategy, turn):
    model.on("tidy", turn.after(gate))
    site.configure({"tools": ["shell"], "permissions": {"shell": "allow"}, "strategy": strategy})
    site.start()
    id = site.submit("tidy")
    eventually(lambda: model.requests)
    site.ask("steer", id=id, text="No, do not delete anything")
    gate.set()
    assert site.wait(id)["output"] == "I left it."
    assert all("Not run" in each and "Failed" not in each for each in model.requests[-1].results)


def test_while_an_earlier_call_of_the_turn_runs(site, model, gate):
    began = []

    @tool
    async def slow() -> str:
        """Take a while."""
        began.append(True)
        await asyncio.to_thread(gate.wait)
        return "done"

    model.on("tidy", call("slow") + call("shell", **REMOVE))
    site.configure({"tools": ["shell"], "permissions": {"shell": "allow"}})
    site.start([slow])
    id = site.submit("tidy")
    eventually(lambda: began)
    site.ask("steer", id=id, text="No, do not delete anything")
    gate.set()
    site.wait(id)
    assert [each[:7] for each in model.requests[-1].results] == ["done", "Not run"]


def test_after_the_call_was_approved(site, model):
    model.on("tidy", call("shell", **REMOVE))
    site.configure({"tools": ["shell"]})
    site.start()
    id = site.submit("tidy")
    (request,) = eventually(lambda: site.ask("approvals.list"))
    site.stop()
    site.cli("approve", request["id"])
    site.cli("steer", id, "No, do not delete anything")
    site.start()
    assert site.wait(id)["output"] == "I left it."
