"""What a program learns of calls: from requests for approval, and from a result's `warnings`."""

import asyncio
import json

import pytest

from swarm import tool
from swarm.bus.sizes import fit_request, fit_result
from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from swarm.core.schema import as_data
from swarm.core.task import Origin, Result, Task
from swarm.store import overview
from swarm.tools.registry import OutcomeUnknown
from tests.features.approvals.test_approvals import asked
from tests.features.http.conftest import receiver  # noqa: F401
from tests.support.model import call, say
from tests.support.overhearing import overhear
from tests.support.site import toolbox_of
from tests.support.waiting import eventually


@tool
async def pay(cents: int, to: list[str], hang: bool = False) -> str:
    """Pay."""
    await asyncio.sleep(300 * hang)
    raise OutcomeUnknown("The bank did not answer.")


@pytest.fixture(autouse=True)
def scripts(model):
    model.on("settle", call("pay", cents=5, to=["acct hunter2-secret"]), say("done"))
    model.on("hang", call("pay", cents=5, to=[], hang=True), say("done"))
    model.on("split", call("delegate", task="settle"), say("done"))


def kinds(result):
    return [(each.kind, each.tool) for each in Result.model_validate(result).warnings]


def test_an_unknown_outcome_is_a_warning_in_each_result_above_it_and_in_no_other(site):
    site.start(tools=[pay])
    heard = overhear(site, "swarm.result.top")
    result = site.run("split", id="top", session="s")
    (child,) = result["children"]
    assert (result["status"], kinds(result)) == ("completed", [("outcome_unknown", "pay")])
    assert result["warnings"] == site.show(child)["warnings"] == json.loads(eventually(lambda: heard)[0])["warnings"]
    assert (result["warnings"][0]["run"], result["warnings"][0]["detail"]) == (child, "The bank did not answer.")
    assert site.run("hello", session="s")["warnings"] == []


@pytest.mark.parametrize("is_down", [False, True])
def test_a_call_that_a_cancel_cuts_short_is_one_warning(site, is_down):
    (site.folder / "bank.py").write_text("from tests.features.approvals.test_programs import pay")
    site.configure({"tools": ["pay"]}, plugins=["bank.py"])
    site.serve()
    id = site.submit("hang", session="s")
    eventually(lambda: any(type(entry).__name__ == "Started" for entry in site.entries(id)))
    if is_down:
        site.kill()
    site.cli("cancel", id)
    if is_down:
        site.serve()
    assert kinds(site.wait(id)) == [("outcome_unknown", "pay")]
    assert site.run("hello", session="s")["warnings"] == []


def test_a_denied_or_expired_approval_is_a_warning_and_an_approved_one_is_not(site, model):
    site.configure({"tools": ["files", "delegate"], "permissions": {"list_files": "ask"}})
    model.on("settle", call("list_files"), say("done"))
    site.start()
    for verb, expected in ("approve", []), ("deny", [("approval_denied", "list_files")]):
        (request,) = asked(site, id := site.submit("split"))
        site.ask(f"approvals.{verb}", id=request["id"], by="Ada")
        assert kinds(site.wait(id)) == expected
    site.configure({"permissions": {"list_files": "ask"}, "approvals": {"expire": 0.05}})
    site.ask("daemon.reload")
    assert kinds(site.run("split")) == [("approval_expired", "list_files")]


@pytest.mark.parametrize("source", ["http", "bus"])
def test_a_request_goes_to_a_subject_with_its_arguments_as_json(site, model, source):
    (site.folder / "bank.py").write_text("from tests.features.approvals.test_programs import pay")
    desk = {"tools": ["delegate"], "children": {"agents": ["clerk"]}, "approvals": {"deliver": "ops.approvals"}}
    clerk = {"tools": ["pay"], "permissions": {"pay": "ask"}}
    site.configure(desk, agents={"clerk": clerk}, plugins=["bank.py"], mask=["hunter2-secret"])
    model.on("split", call("delegate", task="settle", agent="clerk"), say("done"))
    site.start()
    heard = overhear(site, "ops.approvals")
    id = site.admit(Task(prompt="split", user="globex", metadata={"ticket": 7}), Origin(source))
    (request,) = map(json.loads, eventually(lambda: heard))
    assert [request] == asked(site, id) and (request["root"], request["user"]) == (id, "globex")
    assert request["metadata"] == {"ticket": 7}
    assert request["arguments"] == {"cents": 5, "to": ["acct [secret]"], "hang": False}


def test_a_request_waits_in_the_outbox_through_a_kill_until_its_webhook_takes_it(site, model, receiver):  # noqa: F811
    receiver.statuses = [503]
    hooks = {"outgoing": {"ops": {"url": receiver.url, "secret": "a-long-enough-secret"}}}
    site.configure({"permissions": {"list_files": "ask"}, "approvals": {"deliver": "webhook:ops"}}, webhooks=hooks)
    model.on("settle", call("list_files"), say("done"))
    site.serve()
    (request,) = asked(site, site.submit("settle"))
    site.kill()
    assert "webhook" in site.read(overview.unsent)
    receiver.statuses = [204]
    site.start()
    eventually(lambda: "webhook" not in site.read(overview.unsent))
    taken = receiver.got[-1]
    assert (taken.headers["X-Swarm-Event"], json.loads(taken.body)) == ("approval", request)


def test_a_target_that_leads_nowhere_is_an_error(site):
    site.configure({"approvals": {"deliver": "webhook:ops"}})
    with pytest.raises(ConfigError, match="outgoing has no 'ops'"):
        toolbox_of(load_config(site.config))


def test_what_is_too_large_for_the_bus_stays_json():
    request = json.loads(fit_request({"id": "a1", "run": "r", "text": "x" * 900, "arguments": {"a": "x" * 900}}, 500))
    assert (request["id"], request["arguments"]) == ("a1", None) and "x" not in request["text"]
    result = {"output": json.dumps(["x" * 2000]), "data": ["x" * 2000], "warnings": [{"kind": "k" * 50}] * 100}
    fitted = json.loads(fit_result(result, 3000))
    assert (fitted["output"], fitted["data"]) == (result["output"], None) and fitted["warnings"]


@pytest.mark.parametrize("text", ["[" * 300 + "]" * 300, "1e999", '"\\ud800"'])
def test_json_that_no_result_could_hold_gives_no_data(text):
    assert as_data(text) is None and as_data(json.dumps([[1]] * 300)) == [[1]] * 300
