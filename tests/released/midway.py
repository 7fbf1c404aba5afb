"""The runs that a recorded store holds midway, and how each is taken to its end."""

from tests.support.model import call, say
from tests.support.waiting import eventually

_COMMON = {
    "workspace": "work",
    "skills": {"learn": False},
    "tools": ["files", "shell", "delegate", "todo"],
    "permissions": {"shell": "allow", "write_file": "ask"},
    "approvals": {"expire": "36500d"},
}
_NODES = {
    "count": {"tool": "shell", "arguments": {"command": "echo 3"}, "next": "judge"},
    "judge": {"agent": "main", "prompt": "[colour]", "next": [{"when": {"colour": "red"}, "to": "gate"}]},
    "gate": {"tool": "write_file", "arguments": {"path": "gate.txt", "content": "{{task}}"}, "next": "last"},
    "last": {"tool": "shell", "arguments": {"command": "echo {{results.count}} {{results.judge.colour}}"}},
}
AGENTS = {
    "in-plan": _COMMON | {"strategy": "plan", "plan": {"replans": 1}},
    "in-graph": _COMMON | {"strategy": "graph", "graph": {"nodes": _NODES}},
    "in-verify": _COMMON | {"verify": {"command": "false", "attempts": 2}},
    "in-files": _COMMON,
}


def prepare(site, model):
    steps = [
        {"id": "count", "tool": "shell", "arguments": {"command": "seq 20000"}},
        {"id": "judge", "tool": "delegate", "arguments": {"task": "[colour]"}},
        {"id": "gate", "tool": "write_file", "arguments": {"path": "plan.txt", "content": "{{results.judge.colour}}"}},
        {
            "id": "copy",
            "tool": "edit_file",
            "arguments": {"path": "plan.txt", "old": "red", "new": "{{results.count}}"},
        },
    ]
    bad_plan, asking = call("run_plan", steps=[]), call("write_file", path="seen.txt", content="ours")
    echo = lambda request: say("\n".join(request.results[-2:]))  # noqa: E731
    model.on("[colour]", say('{"colour": "red"}'))
    model.on("[in-plan]", bad_plan, call("run_plan", steps=steps), bad_plan, echo)
    model.on(
        "[in-verify]", say("First."), say("Critique."), call("write_file", path="v.txt", content="v"), say("Second.")
    )
    model.on(
        "[in-files]", call("todo", items=["[ ] write"]), call("read_file", path="seen.txt"), asking, call("todo"), echo
    )
    (site.workspace / "seen.txt").write_text("as it was read")


def reach(site):
    for name in AGENTS:
        site.submit(f"[{name}]", name, id=name)
    eventually(lambda: len(site.ask("approvals.list")) == len(AGENTS))


def finish(site):
    (site.workspace / "seen.txt").write_text("theirs")
    for name in AGENTS:
        site.ask("approvals.approve", id=name)
    plan, graph, verify, files = map(site.wait, AGENTS)
    assert "No more plans" in plan["output"]
    assert (site.workspace / "plan.txt").read_text() == "\n".join(str(n + 1) for n in range(20000))
    assert (graph["output"], len(graph["children"])) == ("3 red", 1)
    assert (verify["status"], verify["output"], verify["iterations"]) == ("failed", "Second.", 3)
    assert "has changed" in files["output"] and files["output"].endswith("- [ ] write")
    assert (site.workspace / "seen.txt").read_text() == "theirs"
