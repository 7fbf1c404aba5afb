"""Each strategy's task is killed at its first step, another at its second, and so on until one gets through."""

import os
import signal
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest

from swarm.core.entries import Message, Ordered, Reply, ToolResult
from tests.crash.trial import _journals, named
from tests.features.strategies.support import lines, plan, step
from tests.support.model import call, say
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

# A kill before a commit loses the most work. One just after it differs only in an effect that has yet to begin.
MOMENTS = ["before", "after"] if os.environ.get("SWARM_SOAK_KILLS") else ["before"]
PLAIN = {"workspace": "work", "skills": {"learn": False}, "tools": ["pay", "book", "delegate"]}


def pay(name, *then):
    edge = {"status": ["completed", "failed"], "to": list(then)}
    return {"tool": "pay", "arguments": {"name": "{{task}}-" + name}, "next": edge}


NODES = {
    "left": pay("left", "join"),
    "right": {"agent": "main", "prompt": "errand {{task}}-child", "next": "join"},
    "join": pay("join", "lap") | {"join": True},
    "lap": {"tool": "book", "arguments": {"name": "{{task}}"}, "next": "lap", "visits": 2},
}
AGENTS = {
    "plan": PLAIN | {"strategy": "plan"},
    "verify": PLAIN | {"verify": {"command": "false", "attempts": 2}},
    "graph": PLAIN | {"strategy": "graph", "graph": {"nodes": NODES, "start": ["left", "right"]}},
    "messages": PLAIN | {"tools": ["send_message", "delegate", "pay"], "messages": {"agents": ["main"]}},
}
# The status, the children, and the effects of each task.
EXPECTED = {
    "plan": ("completed", 1, {"a", "b", "child", "last"}),
    "verify": ("failed", 0, {"1", "2"}),
    "graph": ("exhausted", 1, {"left", "child", "join"}),
    "messages": ("completed", 2, {"child", "peer"}),
}


def script(model):
    def planned(name, _):
        first = [step(each, "pay", [], name=f"{name}-{each}") for each in "ab"]
        child = step("child", "delegate", [], task=f"errand {name}-child")
        return plan(*first, child, step("last", "pay", name=name + "-{{results.child}}"))

    def sent(name, _):
        child = call("delegate", task=f"errand {name}-child", background=True)
        return child + call("send_message", to="main", text=f"errand {name}-peer")

    attempts = [named(lambda name, _, n=n: call("pay", name=f"{name}-{n}")) for n in (1, 2)]
    model.on("do-plan", named(planned), say("done"))
    model.on("do-verify", attempts[0], say("done"), say("critique"), attempts[1], say("done"))
    model.on("do-messages", named(sent), say("done"))
    model.on("errand", named(lambda name, _: call("pay", name=name)), say("last"))


def survives(trial, strategy, id):
    """Whether the task ended before the daemon did."""
    with suppress(OSError):
        trial.site.run(id if strategy == "graph" else f"do-{strategy} {id}", strategy, id=id)
        return True
    assert trial.died() == -signal.SIGKILL
    return False


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("strategy", AGENTS)
def test_a_kill_at_each_step_loses_and_repeats_nothing(site, model, trials, strategy, moment):
    trial, ids = trials(nursery="tests.crash.numbered", agents=AGENTS), []
    script(model)
    for number in count(1):
        trial.start([f"t{number}#{number}", moment])
        eventually(site.is_up)
        if ids:
            site.wait(ids[-1])
        ids.append(f"t{number}")
        if survives(trial, strategy, ids[-1]):
            break
    assert len(ids) > 8
    effects = Counter(lines(site, "ledger"))
    assert set(effects.values()) == {1}
    runs = {run["id"]: run for run in site.ask("runs", limit=10**9)}
    journals = site.read(_journals, list(runs))
    status, children, wanted = EXPECTED[strategy]
    for id in ids:
        run, own = runs[id], journals[id]
        assert (run["status"], [runs[each]["status"] for each in run["children"]]) == (status, ["completed"] * children)
        entries = [entry for each in (id, *run["children"]) for entry in journals[each]]
        results = [entry for entry in entries if isinstance(entry, ToolResult)]
        assert all(each.text.split()[1] in effects for each in results if each.text.startswith("paid "))
        if not any(each.fault == "unknown" for each in results):
            assert {name for name in effects if name.startswith(f"{id}-")} == {f"{id}-{name}" for name in wanted}
        calls = [each.id for entry in own if isinstance(entry, Reply | Ordered) for each in entry.calls]
        calls += run["children"] if strategy == "messages" else []
        assert sorted(calls) == sorted(entry.call for entry in own if isinstance(entry, ToolResult))
        replies = Counter(entry.purpose for entry in own if isinstance(entry, Reply))
        assert replies["turn"] == run["iterations"]
        if strategy == "plan":
            assert replies == {"turn": 2}
        elif strategy == "verify":
            assert replies == {"turn": 4, "critique": 1} and sum(isinstance(each, Message) for each in own) == 3
        elif strategy == "graph":
            assert len({line for line in lines(site, "keys") if line.split()[0] == id}) == 2
