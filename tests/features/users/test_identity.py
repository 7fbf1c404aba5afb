"""One person is one user, whichever way they come, and a session is theirs alone."""

import pytest

from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from tests.features.chat.conftest import connect, telegram  # noqa: F401
from tests.features.chat.support import SHELL
from tests.features.chat.telegram_server import ANN, BOB, GROUP
from tests.support.model import call, say

pytestmark = pytest.mark.usefixtures("remembering")
USERS = {"ann": {"accounts": [f"chat:{ANN}", "ann@example.org"], "owner": True}}
TOOLS = {"tools": ["memory", "session_search", "schedule", "files"]}


@pytest.fixture
def remembering(model):
    for fact in ("tea", "rowing", "Oslo"):
        model.on(f"note {fact}", call("memory", action="add", text=f"Likes {fact}.", file="user"), say("noted"))
    model.on("search", call("session_search", query="note"), lambda request: say(request.last))


def told(site, model, prompt="hello", **task):
    site.run(prompt, **task)
    return model.requests[-1].raw.decode()


@pytest.mark.both_stores
def test_one_session_name_is_another_conversation_for_each_user(site, model):
    site.start()
    for user in ("ann", "bob", None):
        result = site.run(f"secret of {user}", session="s", user=user)
        assert (result["session"], result["user"]) == ("s", user)
    for user in ("ann", "bob", None):
        assert told(site, model, session="s", user=user).count("secret of") == 1
        assert f"secret of {user}" in model.requests[-1].raw.decode()


def test_a_run_s_id_continues_its_session_only_for_its_user(site, model):
    site.start()
    first = site.run("secret", user="ann")["id"]
    assert "secret" in told(site, model, session=first, user="ann")
    assert "secret" not in told(site, model, session=first, user="bob") + told(site, model, session=first)


@pytest.mark.both_stores
def test_joined_accounts_bring_what_each_had_stored(site, model, telegram, connect):  # noqa: F811
    model.on("remind", call("schedule", action="set", prompt="water the fern", every="1d"), say("set"))
    model.on("jobs", call("schedule", action="list"), lambda request: say(request.last))
    model.on("correct", call("memory", action="replace", old="Likes tea.", text="Likes mate.", file="user"), say("ok"))
    connect(telegram, TOOLS)
    assert (telegram.ask("note tea"), telegram.ask("remind")) == ("noted", "set")
    site.run("note rowing", session="terminal")
    site.run("note Oslo", user="ann@example.org", session="mail")
    site.stop()
    connect(telegram, TOOLS, {"users": USERS})

    assert site.run("hello")["user"] == "ann"
    assert all(f"Likes {fact}." in model.requests[-1].system for fact in ("tea", "rowing", "Oslo"))
    assert all(f"note {fact}" in site.run("search")["output"] for fact in ("tea", "rowing", "Oslo"))
    assert "water the fern" in site.run("jobs")["output"]
    assert "note rowing" in told(site, model, session="terminal")
    assert "note Oslo" in told(site, model, session="mail")
    site.run("correct")
    assert "Likes mate." in (seen := told(site, model)) and "Likes tea." not in seen
    assert "Likes" not in told(site, model, user="bob")
    assert "Nothing matches" in site.run("search", user="bob")["output"]


def test_the_owner_takes_over_no_session_that_other_sources_have_used(site, model):
    from swarm.core.task import Origin, Task

    site.start()
    site.wait(site.admit(Task(prompt="from the bus", session="s"), Origin("bus")))
    site.configure(users=USERS)
    site.ask("daemon.reload")
    assert "from the bus" not in told(site, model, "private", session="s")
    assert site.wait(site.admit(Task(prompt="again", session="s"), Origin("bus")))["user"] is None
    assert "from the bus" in (seen := model.requests[-1].raw.decode()) and "private" not in seen


@pytest.mark.parametrize(
    ("keys", "users", "expected"),
    [
        ({"deliver": f"chat:chat:{BOB}"}, {}, f"chat:{BOB}"),
        ({"deliver": f"chat:chat:{BOB}"}, USERS, f"chat:{BOB}"),
        ({"deliver": f"chat:chat:{ANN}"}, {"anne": {"accounts": f"chat:{ANN}"}}, "anne"),
        ({"deliver": f"chat:chat:{BOB}", "user": "cy"}, USERS, "cy"),
        ({"deliver": [f"chat:chat:{BOB}", f"chat:chat:{GROUP}"]}, {}, None),
        ({"deliver": f"chat:chat:{GROUP}"}, USERS, "ann"),
        ({}, USERS, "ann"),
        ({}, {}, None),
    ],
)
def test_whom_a_schedule_runs_as(site, telegram, connect, keys, users, expected):  # noqa: F811
    schedules = {"digest": {"prompt": "digest", "every": "1d", **keys}}
    connect(telegram, top={"users": users, "schedules": schedules}, allow=[ANN, BOB])
    telegram.ask("hello", user=BOB)
    site.ask("schedule.run", name="digest")
    assert site.wait(site.ask("runs", limit=1)[0]["id"])["user"] == expected


def test_the_owner_is_let_in_and_may_approve(site, model, telegram, connect):  # noqa: F811
    model.on("clean", call("shell", command="echo cleaned"), lambda request: say(request.last))
    connect(telegram, SHELL, {"users": USERS}, allow=[], approvers=[])
    assert "wants to call" in telegram.ask("clean")
    telegram.write("/approve")
    assert telegram.until("cleaned")


@pytest.mark.parametrize(
    ("users", "message"),
    [
        ({"a": {"owner": True}, "b": {"owner": True}}, "one owner, and that is a"),
        ({"a": {"accounts": ["t:1"]}, "b": {"accounts": " t:1"}}, "t:1 is already the user a"),
        ({"a": {"accounts": ["b"]}, "b": {}}, "b is already the user b"),
        ({"a": {"timezone": "Mars/Olympus"}}, "Mars/Olympus"),
        ({"a": {"accounts": [""]}}, "1 to 256 characters"),
    ],
)
def test_users_that_contradict_each_other_are_refused(site, users, message):
    site.configure(users=users)
    with pytest.raises(ConfigError, match=message):
        load_config(site.config)
