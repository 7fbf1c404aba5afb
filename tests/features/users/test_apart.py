"""Users plant marked text with every tool, then look for it with every tool. Each finds only their own."""

import re

import pytest

from swarm import Context, tool
from swarm.config.load import load_config
from swarm.core.task import Origin, Task
from swarm.features.skills.learning import QUESTION
from tests.support.model import call, say
from tests.support.site import toolbox_of, warnings_of
from tests.support.waiting import eventually, free_port

MARKS = {"ann": "zebrafish", "bob": "quokka", None: "narwhal"}
SKILL = "---\nname: plan\ndescription: How to handle a secret, {0}.\n---\nSay secret {0}."
# By tool: calls that store a mark. With `None`, the tool stores nothing.
PLANT = {
    "write_file": lambda mark: call("write_file", path="a.txt", content=f"secret {mark}\nold"),
    "edit_file": lambda mark: call("edit_file", path="a.txt", old="old", new=mark),
    "send_file": lambda mark: call("send_file", path="a.txt"),
    "shell": lambda mark: call("shell", command=f"echo secret {mark} | tee {mark}.log", background=True),
    "memory": lambda mark: (
        call("memory", action="add", text=f"secret {mark}") + call("memory", action="add", text=mark, file="user")
    ),
    "edit_soul": lambda mark: call("edit_soul", action="add", text=f"secret {mark}"),
    "save_skill": lambda mark: call("save_skill", name="plan", description=f"secret {mark}", instructions=mark),
    "schedule": lambda mark: call("schedule", action="set", prompt=f"secret {mark}", every="1d"),
    "todo": lambda mark: call("todo", items=[f"secret {mark}"]),
    "delegate": lambda mark: call("delegate", task=f"keep {mark}"),
    "send_message": lambda mark: call("send_message", to="other", text=f"keep {mark}"),
    "plan_of": lambda mark: call("plan_of"),
}
# By tool: a call that finds what was stored.
SEEK = {
    "read_file": call("read_file", path="a.txt"),
    "list_files": call("list_files"),
    "search_files": call("search_files", text="secret"),
    "shell": call("shell", command="grep -rs secret . .. ../.. ../../.. | head -c 5000"),
    "process": call("process", action="list"),
    "session_search": call("session_search", query="secret"),
    "skills": call("skills", name="plan"),
    "schedule": call("schedule", action="list"),
    "recall": call("recall", id="call_0"),
    "delegate": call("delegate", task="look around"),
    "plan_of": call("plan_of"),
}
UNREMEMBERING = {"web_fetch", "ask_user", "sleep", "wait_for"}  # they give only what the outside says to that one call


@tool(effect="read_only", cache="1h")
async def plan_of(context: Context) -> str:
    """The user's plan."""
    return MARKS[context.run.lease.user]


def test_every_tool_is_tried(site):
    owners = {"edit_heartbeat"}  # the agent has one checklist, and no other user is given this tool
    assert {*toolbox_of(load_config(site.config)).tools, "plan_of"} == {*PLANT, *SEEK, *UNREMEMBERING, *owners}


@pytest.fixture
def scripted(model):
    model.on("look around", call("read_file", path="a.txt"), lambda request: say(request.last))
    model.on("seek", *SEEK.values(), say("sought"))
    model.on(
        QUESTION,
        lambda request: (
            say(SKILL.format(re.search("plant (\\w+)", request.last)[1])) if "plant " in request.last else say("NONE")
        ),
    )
    for mark in MARKS.values():
        model.on(f"plant {mark}", *(calls(mark) for calls in PLANT.values()), say(f"planted {mark}"))
        model.on(f"keep {mark}", call("memory", action="add", text=f"child's secret {mark}"), say("kept"))


@pytest.mark.both_stores
@pytest.mark.usefixtures("scripted")
def test_no_user_finds_what_another_has_stored(site, model):
    names = [name for name in (*PLANT, *SEEK) if name != "plan_of"]
    main = {"isolation": "user", "tools": names, "backend": "sandbox", "messages": {"agents": ["other"]}}
    main |= {"skills": {"learn": True}, "guards": {"failures": 50}}
    site.configure(main, agents={"other": {"isolation": "user", "skills": {"learn": False}}})
    site.start(tools=[plan_of])

    def run(prompt, user):
        return site.wait(site.admit(Task(prompt=prompt, user=user, session="s"), Origin("http")))

    for user in ("ann", "bob"):
        assert run(f"plant {MARKS[user]}", user)["output"] == f"planted {MARKS[user]}"
        assert not [result for result in model.asked(f"plant {MARKS[user]}")[-1].results if "rror" in result[:200]]
    eventually(lambda: len(site.ask("skills.list")["skills"]) == 2)
    for request in model.requests:
        assert sum(mark in request.raw.decode() for mark in MARKS.values()) == 1
    for user, mark in MARKS.items():
        before = len(model.requests)
        result = run("seek", user)
        seen = "".join(request.raw.decode() for request in model.requests[before:] if request.script != QUESTION)
        everything = seen + str(result) + str(site.entries(result["id"]))
        assert [other for other in MARKS.values() if other in everything] == [mark]
        found = dict(zip(SEEK, model.asked("seek")[-1].results[-len(SEEK) :], strict=True))
        if user:
            assert [name for name, text in found.items() if mark not in text] == ["recall"]


def test_like_names_have_different_folders(site):
    folders = {site.home.workspaces_of(name) for name in ["ann", "Ann", "ann.", "..", "ann/../bob", "bob", "é" * 256]}
    assert len(folders) == 7 and {folder.resolve().parent.name for folder in folders} == {"user-workspaces"}


def test_without_isolation_a_skill_from_a_user_s_run_awaits_review(site, model):
    model.on("work", *[call("list_files", path="." + "/" * count) for count in range(5)], say("done"))
    model.on(QUESTION, say(SKILL.format("zebrafish")))
    site.configure({"skills": {"learn": True}})
    site.start()
    site.run("work", user="ann")
    eventually(lambda: [each["status"] for each in site.ask("skills.list")["skills"]] == ["pending"])


def test_a_user_s_own_skill_is_reviewed_by_their_name(site):
    path = site.home.path / "pending-skills/users.d/chat%3A1/plan/SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_text(SKILL.format("zebrafish"))
    assert "pending for --user chat:1" in site.cli("skills", "list").stdout
    site.cli("skills", "approve", "plan", code=2)
    site.cli("skills", "approve", "plan", "--user", "chat:1")
    assert [(each["user"], each["status"]) for each in site.json("skills", "list")] == [("chat:1", "active")]


def test_check_warns_where_isolation_or_permissions_end_at_another_agent(site):
    main = {"isolation": "user", "children": {"agents": ["helper"]}, "permissions": {"write_file": "ask"}}
    site.configure(main, agents={"helper": {"tools": ["files"]}})
    first, second = warnings_of(load_config(site.config))
    assert "agents.helper.permissions.write_file" in first and "Give helper `isolation: user`" in second
    site.configure(
        main, agents={"helper": {"tools": ["files"], "isolation": "user", "permissions": {"files": "allow"}}}
    )
    assert not warnings_of(load_config(site.config))


def test_a_forgotten_user_s_cached_results_go_too(site, model):
    calls = []

    @tool(effect="read_only", cache="1h")
    async def counted() -> int:
        """Count."""
        calls.append(1)
        return len(calls)

    model.on("count", call("counted"), lambda request: say(request.last))
    site.configure(http={"tokens": {"acme": {"token": "t" * 32, "user": "ann"}}, "listen": f"127.0.0.1:{free_port()}"})
    site.start(tools=[counted])
    assert [site.run("count", user="ann")["output"] for _ in range(2)] == ["1", "1"]
    assert any("http.tokens.acme" in line for line in site.ask("users.forget", user="ann")["kept"])
    assert site.run("count", user="ann")["output"] == "2"
