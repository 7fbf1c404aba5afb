"""What the dashboard's pages for memory, skills, the queue, schedules and status ask for, and who may."""

import codecs
import random

import pytest

from swarm.features import FEATURES
from swarm.features.memory.notes import Notes
from swarm.features.skills.comparing import compare
from swarm.features.skills.versions import Version
from tests.features.http.support import TOKEN
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually

LATER = "2099-01-01T00:00Z"


def operate(api, operation, /, token=TOKEN, status=200, **fields):
    reply = api.post(f"/dashboard/operations/{operation}", fields, token=token)
    assert reply.status == status, reply.body
    return reply.json


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (codecs.BOM_UTF8 + b"- a\r\n- b\r\n", codecs.BOM_UTF8 + b"- a\r\n- \xc3\xa9\r\n"),
        ("- a\n- b\n".encode("utf-16"), "- a\n- é\n".encode("utf-16")),
        (b"- caf\xe9\n- caf\xe8\r\n- b", b"- caf\xe9\n- caf\xe8\r\n- \xc3\xa9\n"),
    ],
)
def test_an_edit_of_the_text_keeps_the_bytes_of_other_lines(before, after):
    notes = Notes(before)
    notes.rewrite(notes.text.replace("- b", "- é"))
    assert bytes(notes) == after


def test_a_rewritten_file_reads_as_the_text():
    chance = random.Random(7)
    for _ in range(300):
        old, new = ("\n".join(chance.choices(["- a", "- b", "", "# c"], k=chance.randrange(8))) for _ in range(2))
        (notes := Notes(old.replace("\n", "\r\n").encode())).rewrite(new)
        assert notes.text.splitlines() == new.splitlines()


@pytest.mark.both_stores
def test_memory_is_corrected_without_losing_an_agents_change_or_passing_its_cap(api, site, model):
    model.on("note", call("memory", action="add", text="Tea at five"), say("done"))
    model.on("mine", call("memory", action="add", text="Likes figs", file="user"), say("done"))
    model.on("fix", call("memory", action="replace", old="One", text="Uno"), say("done"))
    api.start({"memory": {"max_chars": 40}}, users={"ann": {"owner": True}})

    def text(**which):
        return operate(api, "memory.show", **which)["text"]

    assert operate(api, "memory.rewrite", base="", text="- One\n- Two\n") is True
    base = operate(api, "memory.show")["content"]
    site.run("note"), site.run("fix"), site.run("mine", user="mail:bob@a.example")
    assert "- One" in operate(api, "memory.rewrite", base=base, text="- 1\n- Two\n", status=409)["message"]
    too_long = operate(api, "memory.rewrite", base=base, text=f"- One\n- {'x' * 20}\n", status=413)
    assert too_long["message"] == "MEMORY.md would have 43 characters, and memory.max_chars is 40. Shorten it."
    operate(api, "memory.rewrite", base=base, text="- One\n- 2\n")
    assert text() == "- Uno\n- 2\n- Tea at five\n"
    operate(api, "memory.remove", entry="Tea", status=409)
    operate(api, "memory.remove", entry="Uno")
    removal, edit, *_ = operate(api, "memory.log")
    assert (removal["action"], removal["diff"], removal["run"]) == ("remove", "-- Uno", None)
    operate(api, "memory.revert", id=edit["id"])
    assert text() == "- Two\n- Tea at five\n"

    listed = operate(api, "memory.users")
    assert listed == {"users": ["ann", "mail:bob@a.example"], "owner": "ann", "files": ["user"]}
    bobs = {"file": "user", "user": listed["users"][1]}
    assert text(**bobs) == "- Likes figs\n" and text(file="user") == ""
    operate(api, "memory.remove", entry="Likes figs", **bobs)
    assert text(**bobs) == ""

    (site.workspace / "SOUL.md").write_text("x" * 50_010)  # a file that is over its limit can still shrink
    soul = operate(api, "memory.show", file="soul")
    operate(api, "memory.rewrite", file="soul", base=soul["content"], text="y" * 50_020, status=413)
    operate(api, "memory.rewrite", file="soul", base=soul["content"], text="y" * 50_005)
    assert text(file="soul") == "y" * 50_005 + "\n"


def test_a_comparison_holds_both_versions_whole():
    chance = random.Random(3)
    for _ in range(200):
        old, new = (chance.choices("abc", k=chance.randrange(1, 9)) for _ in range(2))
        (file,) = compare(Version({"SKILL.md": "\n".join(new).encode()}, {"SKILL.md": "\n".join(old).encode()}, True))
        for lines, without in ((old, "added"), (new, "removed")):
            assert "\n".join(text for kind, text in file["lines"] if kind != without).split("\n") == lines


@pytest.mark.parametrize(("is_whole", "fate"), [(True, "removed"), (False, "unchanged")])
def test_a_comparison_lists_every_file_and_leaves_out_only_what_is_large_or_no_text(is_whole, fate):
    files = {"SKILL.md": b"a", "big.txt": b"x" * 300_000, "logo.png": bytes(range(256)), "z.sh": b"ls"}
    version = Version(files, {"SKILL.md": b"a", "old.md": b"o"}, is_whole)
    shown = {each["name"]: (each["change"], each["lines"]) for each in compare(version)}
    assert list(shown)[:2] == ["SKILL.md", "z.sh"] and shown.pop("old.md")[0] == fate
    assert shown == {
        "SKILL.md": ("unchanged", [("same", "a")]),
        "z.sh": ("new", [("added", "ls")]),
        "big.txt": ("new", None),
        "logo.png": ("new", None),
    }
    assert [each["lines"] for each in compare(version, "big.txt")] == [[("added", "x" * 300_000)]]


@pytest.mark.both_stores
def test_the_queue_and_the_grants_keep_to_a_tokens_user_and_agents(api, site, model, gate):
    model.on("risky", call("shell", command="true"), call("shell", command="false"), say("done"))
    model.on("slow", say("done").after(gate))
    bounds = {"ann": {"user": "ann"}, "desk": {"agents": "other"}}
    tokens = {name: {"token": f"{name}-5c1e9b77e2b6a0", "can": "admin"} | each for name, each in bounds.items()}
    ann, desk = (each["token"] for each in tokens.values())
    api.start({"tools": ["shell"]}, agents={"other": {"concurrent": 1}}, http={"tokens": tokens})
    asking = site.submit("risky", user="bob")
    site.ask("approvals.approve", id=eventually(lambda: site.ask("approvals.list"))[0]["id"], grant="always")
    site.submit("slow", "other")
    eventually(lambda: model.in_flight and site.ask("approvals.list") and site.show(asking)["status"] == "waiting")
    behind = site.submit("next", "other", priority=-1)
    later = [site.submit(f"task {n}", user="ann", not_before=LATER, priority=n // 25 * 5) for n in range(26)]
    eventually(lambda: site.show(behind)["waiting_for"]["reason"] == "busy_agent")

    def ids(**fields):
        return [run["id"] for run in operate(api, "queue.show", **fields)["runs"]]

    queue = operate(api, "queue.show")
    reasons = {each["reason"]: each["runs"] for each in queue["reasons"]}
    assert reasons == {"not_before": 26, "approval": 1, "busy_agent": 1}
    assert queue["reasons"][0]["until"] == queue["runs"][0]["waiting_for"]["until"] == 4070908800
    assert (queue["total"], queue["has_more"], queue["runs"][0]["prompt"]) == (28, True, "task 25")
    assert queue["priorities"] == [[5, 1], [0, 26], [-1, 1]] and queue["agents"] == [["main", 27], ["other", 1]]
    assert sorted(queue["users"]) == [["", 1], ["ann", 26], ["bob", 1]]
    assert ids() + ids(page=1) == [later[25], asking, *later[:25], behind]
    assert ids(reason="busy_agent") == ids(agent="other") == ids(priority=-1) == ids(token=desk) == [behind]
    assert ids(user="bob") == ids(reason="approval", priority=0) == [asking]
    assert ids(reason="sleep") == ids(token=ann, user="bob") == ids(token=desk, agent="main") == []
    own = operate(api, "queue.show", token=ann)
    assert (own["total"], own["users"], own["agents"], len(own["reasons"])) == (26, [["ann", 26]], [["main", 26]], 1)
    operate(api, "queue.show", user="a\0b", status=400)

    (grant,) = operate(api, "approvals.grants")
    for token in (ann, desk):
        assert operate(api, "approvals.grants", token=token) == []
        operate(api, "approvals.revoke", token=token, id=grant["id"], status=404)
    assert operate(api, "approvals.grants") == [grant]


@pytest.mark.both_stores
def test_a_schedule_tells_its_zone_hours_and_back_off_and_pages_its_history(api, site, model):
    model.on("beat", Raw('{"error": {"message": "no"}}', 400))
    beat = {"cron": "0 * 29 2 *", "active_hours": "08:00-22:00", "prompt": "- beat", "failures": {"after": 3}}
    api.start({"heartbeat": beat}, timezone="Asia/Kolkata")
    runs = [site.wait(operate(api, "schedule.run", name="heartbeat:main")["id"])["id"] for _ in range(3)]
    eventually(lambda: operate(api, "schedule.list")[0]["backoff_until"])
    (row,) = operate(api, "schedule.list")
    assert (row["zone"], row["active_hours"], row["next"][4:]) == (
        "Asia/Kolkata",
        "08:00-22:00",
        "-02-29T08:00:00+05:30",
    )
    assert operate(api, "schedule.tasks") == {"heartbeat:main": {"prompt": "- beat", "user": None}}
    first = operate(api, "schedule.history", limit=2)
    rest = operate(api, "schedule.history", name="heartbeat:main", before=first[-1]["id"])
    assert [tick["run"] for tick in first + rest] == runs[::-1]
    assert operate(api, "schedule.history", before=rest[-1]["id"]) == []


def test_the_operations_of_an_absent_feature_are_not_offered(api, site):
    api.configure()
    absent = ("memory", "skills", "schedules", "fleet", "bus", "chat", "alerts")
    site.start(features=[each for each in FEATURES if each.package.rpartition(".")[2] not in absent])
    areas = {name.rpartition(".")[0] for name in operate(api, "dashboard.pulse")["operations"]}
    assert areas >= {"", "daemon", "queue", "approvals"} and not areas & {"memory", "skills", "schedule", "workers"}
