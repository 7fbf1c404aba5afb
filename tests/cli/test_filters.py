from datetime import UTC, datetime, timedelta

import pytest

from swarm.daemon.ops import bulk
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually


def statuses(site):
    return {run["id"]: run["status"] for run in site.json("runs")}


@pytest.mark.both_stores
def test_resume_takes_the_runs_that_pass_every_filter(site, model):
    site.configure(agents={"other": {}})
    model.on("key", Raw("no", 401))
    model.on("bad", Raw("no", 400))
    site.start()
    for id, prompt, agent in [
        ("old", "key", "main"),
        ("new", "key", "main"),
        ("theirs", "key", "other"),
        ("bad", "bad", "main"),
        ("good", "hello", "main"),
    ]:
        site.run(prompt, agent, id=id)
    site.stop()
    site.execute("UPDATE runs SET finished = finished - 7200 WHERE id = 'old'")
    before, hour_ago = statuses(site), datetime.now(UTC) - timedelta(hours=1)
    for words, expected in [
        ("--all", "old new theirs bad"),
        ("--cause key", "old new theirs"),
        ("--agent main --since 1H", "new bad"),
        (f"--since {hour_ago:%Y-%m-%dT%H:%MZ} --cause key", "new theirs"),
        ("--cause key --cause request --agent main", "old new bad"),
        ("--agent nobody", ""),
    ]:
        assert site.cli("resume", *words.split(), "--dry-run").stdout.split() == expected.split(), words
    assert "has the cause kye. They have: key, request." in site.cli("resume", "--cause", "kye").stderr
    assert statuses(site) == before
    done = site.cli("resume", "--agent", "main", "--cause", "key")
    assert (done.stdout, done.stderr) == ("old\nnew\n", "2 runs resumed.\n")
    assert statuses(site) == before | {"old": "queued", "new": "queued"}


@pytest.mark.both_stores
def test_a_session_is_resumed_in_order_and_a_damaged_run_is_passed_over(site, model, monkeypatch):
    monkeypatch.setattr(bulk, "_BATCH", 2)
    for id in "abcde":
        site.cli("submit", f"task {id}", "--id", id, "--session", "s")
    site.execute("UPDATE runs SET status = 'failed', finished = 1, ready = NULL, hold = NULL, counted = 0")
    site.execute("UPDATE tasks SET task = ? WHERE run = 'c'", b"{")
    site.start()
    done = site.ask("bulk.resume")
    assert (done["runs"], list(done["skipped"])) == (list("abde"), ["c"])
    assert site.wait("e")["status"] == "completed"
    assert [request.task for request in model.requests] == [f"task {id}" for id in "abde"]


@pytest.mark.both_stores
def test_cancel_ends_a_backlog_and_starts_none_of_it(site, model, gate, monkeypatch):
    monkeypatch.setattr(bulk, "_BATCH", 3)
    site.configure({"tools": ["shell"]}, agents={"other": {}})
    model.on("hold", say("done").after(gate))
    model.on("ask", call("shell", command="true"), say("done"))
    site.start()
    ids = [site.submit("hold", "other", session="s") for _ in range(10)]
    asking, working = site.submit("ask", "main"), site.submit("hold", "main")
    eventually(lambda: site.show(asking)["status"] == "waiting" and len(model.requests) == 3)
    assert site.json("cancel", "--cause", "approval", "--dry-run")["runs"] == [asking]
    assert site.json("cancel", "--agent", "other") == {"runs": ids[::-1], "skipped": {}, "hint": None}
    assert {site.wait(id)["status"] for id in ids} == {"cancelled"}
    assert (site.show(asking)["status"], site.show(working)["status"], len(model.requests)) == ("waiting", "running", 3)


def test_a_user_s_runs_are_selected_under_all_their_accounts(site):
    for id, user in [("old", "t:1"), ("new", "ann"), ("other", "bob")]:
        site.cli("submit", "hello", "--id", id, "--user", user)
    site.configure(users={"ann": {"accounts": ["t:1", "t:2"]}})
    for name in ("ann", "t:2"):
        assert site.json("cancel", "--user", name, "--dry-run") == {"runs": ["new", "old"], "skipped": {}, "hint": None}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "or --agent"),
        (["--dry-run"], "or --agent"),
        (["t1", "--all"], "or else filters"),
        (["t1", "--dry-run"], "or else filters"),
        (["--agent", ""], "agent"),  # as from a variable that is not set
        (["--since", ""], "is no time"),
        (["--since", "5"], "is no time"),
        (["--since", "lately"], "is no time"),
        (["--cause", "key"], "what it waits for"),
        (["--all", "--bus", "nats://127.0.0.1:1"], "A filter does not work over the bus"),
    ],
)
def test_an_unclear_request_cancels_nothing(site, words, message):
    site.cli("submit", "hello", "--id", "t1")
    assert message in site.cli("cancel", *words, code=2).stderr
    assert statuses(site) == {"t1": "queued"}
