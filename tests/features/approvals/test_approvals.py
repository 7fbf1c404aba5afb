import json
import os
import pty
import select
import time

import pytest

from swarm import tool
from swarm.core.entries import Released, Started
from swarm.core.errors import Conflict, NotFound, Refused
from swarm.core.task import Origin, Task
from swarm.store import admission, outbox
from swarm.store.outbox import Destination
from tests.support.model import call, say
from tests.support.waiting import eventually

TOOLS = {"tools": ["shell", "files", "delegate", "ask_user"]}


@pytest.fixture(autouse=True)
def scripts(site, model):
    site.configure(TOOLS)
    model.on("go", call("shell", command="echo x >> ran"), say("done"))
    model.on("wonder", call("ask_user", question="Which colour?"), say("done"))
    model.on("split", call("delegate", task="go"), say("done"))


def asked(site, id, count=1):
    eventually(lambda: len(site.ask("approvals.list", id=id)) == count and site.show(id)["status"] == "waiting")
    return site.ask("approvals.list", id=id)


def ran(site):
    return len((site.workspace / "ran").read_text().split()) if (site.workspace / "ran").exists() else 0


def await_prompt(terminal):
    screen = b""
    while b"why not] " not in screen and b"decline): " not in screen:
        assert select.select([terminal], [], [], 60)[0], screen
        screen += os.read(terminal, 65536)


def told(site, id):
    assert site.wait(id)["status"] == "completed"
    return site.model.requests[-1].results[-1]


def test_a_local_shell_waits_through_a_kill_and_runs_once_when_approved(site):
    site.serve()
    (request,) = asked(site, id := site.submit("go"))
    assert not any(isinstance(entry, Started) for entry in site.entries(id))
    site.kill()
    assert 'command: "echo x >> ran"' in site.cli("approvals").stdout
    site.cli("approve", request["id"])
    assert "already approved" in site.cli("deny", request["id"], code=2).stderr
    assert ran(site) == 0
    site.start()
    assert (site.wait(id)["iterations"], ran(site)) == (2, 1)


def test_an_answer_covers_one_call_only(site, model):
    model.on("twice", call("shell", command="echo x >> ran") + call("shell", command="echo x >> ran"), say("done"))
    site.start()
    (first,) = asked(site, id := site.submit("twice"))
    site.ask("approvals.approve", id=id, approval=first["id"], by="Ada")
    asked(site, id)
    with pytest.raises(Conflict, match="already approved by Ada"):
        site.ask("approvals.approve", id=id, approval=first["id"])
    site.ask("approvals.deny", id=id, by="Bo", reason="once is enough")
    assert told(site, id) == "Error: Bo denied this call, so it was not run. Their reason: once is enough"
    assert ran(site) == 1
    assert [entry.by for entry in site.entries(id) if isinstance(entry, Released)] == ["Ada"]


def test_waiting_costs_no_slot_and_no_seconds(site):
    async def spent(tx, id):
        return await tx.value("SELECT spent_seconds FROM runs WHERE id = ?", id)

    site.configure(TOOLS, limits={"concurrent_runs": 1})
    site.start()
    asked(site, id := site.submit("go"))
    before = site.read(spent, id)
    assert site.run("hello")["status"] == "completed"
    assert site.read(spent, id) == before


def test_a_request_expires_into_a_denial(site):
    site.configure(TOOLS | {"approvals": {"expire": "50ms"}})
    site.start()
    assert "approvals.expire (0.05 s)" in told(site, site.submit("go"))
    assert "expired" in told(site, site.submit("wonder"))
    assert ran(site) == 0


@pytest.mark.slow
def test_the_deadline_survives_a_restart(site):
    site.configure(TOOLS | {"approvals": {"expire": 3}})
    site.start()
    (request,) = asked(site, id := site.submit("go"))
    site.stop()
    eventually(lambda: time.time() > request["expires"])
    assert "expired" in site.cli("approve", request["id"], code=2).stderr
    site.configure(TOOLS)
    site.start()
    assert "approvals.expire (3 s)" in told(site, id)


def test_cancel_withdraws_a_childs_request(site):
    site.start()
    (request,) = asked(site, id := site.submit("split"))
    site.ask("cancel", id=id)
    assert site.ask("approvals.list") == []
    with pytest.raises(Conflict, match="withdrawn"):
        site.ask("approvals.approve", id=request["id"])


@pytest.mark.parametrize("tightened", ["deny", {"deny": ["echo"]}])
def test_a_rule_tightened_meanwhile_denies_an_approved_call(site, tightened):
    site.start()
    asked(site, id := site.submit("go"))
    site.configure(TOOLS | {"permissions": {"shell": tightened}})
    site.ask("daemon.reload")
    site.ask("approvals.approve", id=id)
    assert "permissions deny" in told(site, id)
    assert ran(site) == 0


def test_a_reload_binds_a_run_that_is_under_way(site, model, gate):
    model.on("go", call("shell", command="echo x >> ran").after(gate), say("done"))
    site.configure(TOOLS | {"permissions": {"shell": "allow"}})
    site.start()
    id = site.submit("go")
    eventually(lambda: model.requests)
    site.configure(TOOLS | {"permissions": {"shell": "deny"}})
    site.ask("daemon.reload")
    gate.set()
    assert "permissions deny" in told(site, id)


def test_tools_that_ask_are_offered_and_denied_ones_are_not(site, model):
    site.configure(TOOLS | {"permissions": {"files": "deny", "read_file": "ask"}})
    site.start()
    site.run("hello")
    assert model.requests[0].tools == ["ask_user", "delegate", "process", "read_file", "send_file", "shell"]


def test_parallel_calls_are_settled_one_by_one(site, model):
    @tool(effect="read_only", toolset="files")
    async def peek(n: int) -> int:
        """Peek."""
        return n

    site.configure({"permissions": {"files": "ask"}})
    site.start([peek])
    model.on("both", call("peek", n=1) + call("peek", n=2), say("done"))
    one, two = sorted(asked(site, id := site.submit("both"), 2), key=lambda request: request["text"])
    with pytest.raises(Conflict, match="2 open requests"):
        site.ask("approvals.approve", id=id)
    with pytest.raises(Refused, match="does not belong"):
        site.ask("approvals.approve", id=site.run("hello")["id"], approval=one["id"])
    with pytest.raises(NotFound):
        site.ask("approvals.approve", id="nothing")
    site.ask("approvals.approve", id=two["id"])
    site.ask("approvals.deny", id=one["id"])
    assert told(site, id) == "2"
    assert "denied" in model.requests[-1].results[0]


@pytest.mark.parametrize(
    ("source", "listeners", "lanes"),
    [
        ("schedule:digest", [("chat", "room"), ("reply", "inbox")], ["chat"]),
        ("schedule:digest", [("reply", "inbox")], ["alert"]),
        ("heartbeat:main", [], ["alert"]),
        ("trigger:door", [], ["alert"]),
        ("cli", [], []),
    ],
)
def test_a_childs_request_reaches_whoever_started_the_tree(site, monkeypatch, source, listeners, lanes):
    sent, add = [], outbox.add

    async def record(tx, to, kind, payload):
        sent.append((to.lane, kind, payload.decode()))
        await add(tx, to, kind, payload)

    async def admit():
        deliver = [Destination(*each) for each in listeners]
        await site.node.store.write(admission.admit, "main", Task(id="top", prompt="split"), Origin(source), deliver)

    monkeypatch.setattr(outbox, "add", record)
    site.start()
    site.inside(admit())
    (request,) = asked(site, "top")
    messages = [message for message in dict.fromkeys(sent) if request["id"] in message[2]]
    assert [lane for lane, _, _ in messages] == lanes
    for lane, kind, payload in messages:
        if lane == "chat":
            assert (kind, json.loads(payload)) == ("approval", request)
        else:
            assert request["text"] in payload
    assert site.ask("approvals.approve", id="top")["run"] != "top"
    assert (site.wait("top")["status"], ran(site)) == ("completed", 1)


def test_a_question_is_answered_and_the_answer_masked(site):
    site.configure(TOOLS, mask=["hunter2-hunter2"])
    site.start()
    (request,) = asked(site, id := site.submit("wonder"))
    assert (request["kind"], request["text"]) == ("question", "> Which colour?")
    with pytest.raises(Refused, match="swarm answer"):
        site.ask("approvals.approve", id=id)
    site.cli("answer", id, "Blue hunter2-hunter2")
    assert told(site, id) == "Blue [secret]"


def test_a_call_too_long_to_show_is_refused_and_never_cut(site):
    site.configure(TOOLS | {"approvals": {"max_chars": 10}})
    site.start()
    assert "approvals.max_chars is 10" in told(site, site.submit("go"))


def test_without_a_terminal_a_lone_run_says_which_command_answers(site):
    process = site.spawn("run", "go", "--id", "lone", "--quiet")
    assert any("swarm approve a" in line for line in process.stderr)
    site.cli("approve", "lone")
    assert (process.wait(60), ran(site)) == (0, 1)


def test_a_prompt_gives_way_to_an_answer_from_elsewhere(site):
    ours, theirs = pty.openpty()
    process = site.spawn("run", "go", "--id", "lone", stdin=theirs, stderr=theirs)
    await_prompt(ours)
    site.cli("approve", "lone")
    assert (process.wait(60), ran(site)) == (0, 1)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("prompt", "typed", "runs", "result"),
    [("split", "y", 1, "exit status 0"), ("go", "not now", 0, "not now"), ("wonder", "Blue", 0, "Blue")],
)
def test_a_terminal_is_asked_inline(site, model, prompt, typed, runs, result):
    site.start()
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")  # typed ahead, so it answers nothing
    process = site.spawn("run", prompt, stdin=theirs, stderr=theirs)
    await_prompt(ours)
    os.write(ours, f"{typed}\n".encode())
    assert (process.wait(60), ran(site)) == (0, runs)
    assert any(result in text for request in model.requests for text in request.results)
    os.close(ours)
    os.close(theirs)
