"""What a trigger makes of a message, and triggers on the user's own streams."""

import json
from unittest.mock import AsyncMock

import pytest

from swarm.config.triggers import Trigger
from swarm.features.bus import firings
from swarm.store import results
from tests.support.model import call, say
from tests.support.waiting import eventually

TICKETS = {"subject": "tickets.>", "stream": "TICKETS", "prompt": "ticket {{payload.n}}"}


class Desk:
    """A company's own stream."""

    def __init__(self, server):
        self.peer = server.peer()

    def create(self):
        self.peer.run(self.peer.jetstream.add_stream(name="TICKETS", subjects=["tickets.>"], max_age=86_400))
        return self

    def file(self, numbers, subject="tickets.new", **fields):
        for n in numbers:
            self.peer.run(self.peer.jetstream.publish(subject, json.dumps({"n": n} | fields).encode()))

    @property
    def unread(self):
        info = self.peer.run(self.peer.jetstream.consumer_info("TICKETS", "swarm_main_t"))
        return info.num_pending + info.num_ack_pending


@pytest.fixture
def desk(nats_server):
    return Desk(nats_server).create()


@pytest.fixture
def start(site, nats_server):
    def start(trigger, **top):
        site.configure({"triggers": {"t": trigger}}, bus={"url": nats_server.url, "ack_seconds": 0.5}, **top)
        site.start()
        return nats_server.peer()

    return start


def prompts(site, count):
    """Of the runs, oldest first, once there are this many."""
    runs = eventually(lambda: len(found := site.ask("runs", limit=1000)) >= count and found)
    return [site.read(results.task_of, run["id"])[0].prompt for run in reversed(runs)]


def alerts(site):
    return [each["text"] for each in site.ask("daemon.status")["alerts"]]


def test_a_stream_makes_one_run_for_each_message_and_is_left_as_it_was(site, desk, start):
    before = desk.peer.stream("TICKETS").config
    desk.file(range(40))
    start(TICKETS)
    prompts(site, 40)
    site.stop()
    desk.file(range(40, 70))
    site.start()
    assert sorted(prompts(site, 70)) == sorted(f"ticket {n}" for n in range(70))
    eventually(lambda: desk.unread == 0)
    after = desk.peer.stream("TICKETS")
    assert (after.config, after.state.messages) == (before, 70)


@pytest.mark.both_stores
def test_a_consumer_that_was_deleted_is_made_anew_and_repeats_no_run(site, desk, start, monkeypatch):
    monkeypatch.setattr("swarm.bus.jetstream._PULL_SECONDS", 0.2)
    desk.file([1, 2])
    start(TICKETS)
    prompts(site, 2)
    desk.peer.run(desk.peer.jetstream.delete_consumer("TICKETS", "swarm_main_t"))
    desk.file([3])
    assert prompts(site, 3) == ["ticket 1", "ticket 2", "ticket 3"]


def test_a_full_queue_leaves_messages_in_the_stream(site, model, desk, start, gate):
    model.on("ticket", say("done").after(gate))
    desk.file(range(20))
    start(TICKETS, limits={"queued_tasks": 3, "concurrent_runs": 1})
    prompts(site, 4)
    eventually(lambda: desk.unread == 16)
    gate.set()
    assert prompts(site, 20) == [f"ticket {n}" for n in range(20)]


@pytest.mark.both_stores
def test_a_streams_limits_put_messages_off_and_drop_none(site, desk, start):
    desk.file(range(5), "tickets.loud")
    desk.file([9], "tickets.quiet")
    start(TICKETS | {"max_runs_per_subject": 2, "max_runs": 50})
    assert prompts(site, 3) == ["ticket 0", "ticket 1", "ticket 9"]
    site.config.write_text(site.config.read_text().replace("max_runs: 50", "max_runs: 50\n        per: 0.2"))
    site.ask("daemon.reload")
    assert prompts(site, 6)[3:] == ["ticket 2", "ticket 3", "ticket 4"]
    assert site.ask("daemon.status")["bus"]["dropped_by_triggers"] == 0


def test_a_stream_waits_at_max_runs(site, desk, start):
    desk.file(range(9))
    start(TICKETS | {"max_runs": 2})
    eventually(lambda: len(site.ask("runs", status="completed")) == 2 and desk.unread == 7)
    assert len(site.ask("runs")) == 2


def test_messages_that_are_about_to_become_runs_count_toward_max_runs(site, desk, start, monkeypatch):
    monkeypatch.setattr(firings, "next_due", AsyncMock(return_value=None))
    desk.file(range(2))
    start(TICKETS | {"max_runs": 3})
    eventually(lambda: site.read(firings.room, "main", "t", Trigger(**TICKETS, max_runs=3), 100) == 1)
    assert site.ask("runs") == []


def test_a_missing_stream_raises_an_alert_and_holds_up_nothing_else(site, nats_server, start, monkeypatch):
    monkeypatch.setattr("swarm.features.bus.triggers._RETRY_SECONDS", 0.1)
    peer = start(TICKETS)
    assert "There is no stream TICKETS" in eventually(lambda: alerts(site))[0]
    assert "There is no stream TICKETS" in site.cli("status").stdout
    peer.publish("swarm.task.main", b"a task")
    prompts(site, 1)
    Desk(nats_server).create().file([1])
    assert prompts(site, 2) == ["a task", "ticket 1"]


def test_a_consumer_can_start_with_what_is_new_and_follows_a_changed_subject(site, desk, start):
    desk.file([0], "tickets.a")
    start(TICKETS | {"subject": "tickets.a", "start": "new"})
    desk.file([1], "tickets.a")
    prompts(site, 1)
    site.config.write_text(site.config.read_text().replace("tickets.a", "tickets.b"))
    site.ask("daemon.reload")
    desk.file([2], "tickets.a")
    desk.file([3], "tickets.b")
    assert prompts(site, 2) == ["ticket 1", "ticket 3"]


@pytest.mark.both_stores
def test_a_message_is_filtered_and_names_its_run_user_and_session(site, model, start):
    model.on("ticket", call("list_files"))
    names = {"id": "ticket-{{payload.n}}", "user": "{{payload.who}}", "session": "order {{payload.order}}"}
    rest = {"when": {"kind": "refund", "sum": {"above": 10}}, "budget": {"iterations": 1}, "deliver": "ops.done"}
    peer = start({"subject": "tickets.>", "prompt": "ticket {{payload.n}}"} | names | rest)
    done, dead = peer.listen("ops.done"), peer.listen("swarm.dead")
    good = {"kind": "refund", "sum": 11, "who": "ann", "order": 7}
    for changes in ({"n": 0, "kind": "praise"}, {"n": 0, "sum": 10}, {"n": 1}, {"n": 1, "who": "bob"}):
        peer.publish("tickets.new", good | changes)
    for changes in ({"n": 2, "who": None}, {"n": "a/b", "order": None}):
        peer.publish("tickets.new", good | changes)
    eventually(lambda: len(done) == 2)
    first, other = sorted(done, key=lambda each: each["id"])
    assert (first["id"], first["user"], first["cause"]) == ("ticket-1", "ann", "budget.iterations")
    assert first["session"].endswith("order 7") and other["session"].endswith(other["id"])
    assert other["id"].startswith("ticket-a_b-") and len(site.ask("runs")) == 2
    assert any("It has no user" in each["reason"] for each in eventually(lambda: len(dead) == 2 and dead))
    told = " ".join(eventually(lambda: len(found := alerts(site)) == 2 and found))
    assert "swarm dead list" in told and "nothing for `session: order {{payload.order}}`" in told
    assert site.wait(site.ask("bus.retry", id=dead[0]["dead_letter"])["id"])["cause"] == "budget.iterations"


def test_a_retried_letter_keeps_its_id_so_the_corrected_message_makes_no_second_run(site, start):
    peer = start({"subject": "in", "id": "order-{{payload.n}}", "when": {"sum": {"above": 0}}})
    peer.publish("in", {"n": 7, "sum": "5"})
    (letter,) = eventually(lambda: site.ask("bus.dead"))
    assert site.ask("bus.retry", id=letter["id"])["id"] == "order-7"
    peer.publish("in", {"n": 7, "sum": 5})
    (letter,) = eventually(lambda: site.ask("bus.dead"))
    assert letter["error"] == "conflict" and len(site.ask("runs")) == 1


def test_a_message_cannot_enter_a_session_of_swarms_own_or_pass_for_another_run(site, start):
    peer = start({"subject": "in", "id": "{{payload.id}}", "session": "{{payload.session}}"})
    site.run("mine", id="taken")
    peer.publish("in", {"id": "a", "session": "chat:telegram:1:1"})
    peer.publish("in", {"id": "taken", "session": "s"})
    letters = eventually(lambda: len(found := site.ask("bus.dead")) == 2 and found)
    assert {each["error"] for each in letters} == {"refused", "conflict"} and len(site.ask("runs")) == 1


@pytest.mark.both_stores
def test_a_loud_subject_leaves_room_for_the_others_and_its_drops_raise_one_alert(site, start):
    peer = start({"subject": "home.*", "prompt": "{{subject}} {{payload}}", "max_runs": 5, "max_runs_per_subject": 2})
    for _ in range(200):
        peer.publish("home.kitchen", b"21")
    peer.publish("home.garage", b"140")
    assert prompts(site, 3) == ["home.kitchen 21"] * 2 + ["home.garage 140"]
    (alert,) = eventually(lambda: alerts(site))
    assert "'home.kitchen'" in alert and "max_runs_per_subject is 2" in alert
    assert site.ask("daemon.status")["bus"]["dropped_by_triggers"] == 198


def test_the_counts_of_subjects_that_fell_quiet_are_forgotten(site, start):
    peer = start({"subject": "home.*", "max_runs_per_subject": 1, "per": "1ms"})
    for n in range(6):
        peer.publish(f"home.{n}", b"x")
        prompts(site, n + 1)
    assert site.read(lambda tx: tx.value("SELECT count(*) FROM facts WHERE name LIKE 'trigger:main:t:%'")) == 2


def test_a_retained_message_that_is_asked_for_runs_once(site, mosquitto):
    site.configure(
        {"triggers": {"t": {"subject": "door", "prompt": "{{payload}}", "retained": True}}}, bus=mosquitto.url
    )
    mosquitto.pub("door", "-r", "-m", "open")
    for count, state in enumerate(["shut", "ajar"], 1):
        site.start()
        prompts(site, count)
        mosquitto.pub("door", "-r", "-m", state)
        prompts(site, count + 1)
        site.stop()
    site.start()
    mosquitto.pub("door", "-r", "-n")
    mosquitto.pub("door", "-m", "last")
    assert prompts(site, 4) == ["open", "shut", "ajar", "last"]


def test_another_users_message_with_a_known_id_is_kept_as_a_dead_letter(site, start):
    peer = start({"subject": "tickets.>", "id": "t-{{payload.n}}", "user": "{{payload.user}}"})
    for user in ("ann", "ann", "bob"):
        peer.publish("tickets.new", {"n": 1, "user": user})
    (letter,) = eventually(lambda: site.ask("bus.dead"))
    assert "another user" in letter["reason"]
    assert [run["user"] for run in eventually(lambda: site.ask("runs"))] == ["ann"]


def test_a_broken_message_is_a_dead_letter_and_a_filtered_one_is_not(site, desk, start):
    good = {"kind": "new", "order": {"sum": 500}}
    for payload in (b'{"n": 1, ', b"\xff", b'"text"'):
        desk.peer.run(desk.peer.jetstream.publish("tickets.new", payload))
    for changes in ({"order": {"sum": "500"}}, {"order": {"sum": float("nan")}}, {"kind": ["new"]}):
        desk.file([2], **good | changes)
    desk.file([None, ""], **good)
    desk.peer.run(desk.peer.jetstream.publish("tickets.new", json.dumps(good).encode()))
    for changes in ({"order": {"sum": 5}}, {"order": {}}, {"kind": None}, {"kind": "old", "order": {"sum": "500"}}):
        desk.file([None], **good | changes)
    desk.file([0], **good)
    start(TICKETS | {"id": "t-{{payload.n}}", "when": {"kind": "new", "order.sum": {"at_least": 100}}})
    assert prompts(site, 1) == ["ticket 0"]
    reasons = " ".join(each["reason"] for each in site.ask("bus.dead"))
    counts = {"needs a JSON object": 3, "a number in order.sum": 2, "text in kind": 1, "It has no id": 3, "no run": 9}
    assert {words: reasons.count(words) for words in counts} == counts
