"""Daemons with state folders of their own, on one PostgreSQL database."""

import asyncio
import re
import signal
from collections import Counter

import pytest

from swarm.core.entries import Reply, ToolResult
from swarm.store import outbox, results
from swarm.store.outbox import Destination
from tests.support.model import call, say
from tests.support.processes import alive, pid_in
from tests.support.waiting import eventually
from tests.support.wire import Wire

SHORT = {"lease_seconds": 3}
SHELL = {"tools": ["shell"], "permissions": {"shell": "allow"}}


def started(*sites):
    for site in sites:
        site.start()
    return sites


def on_loop(site, function, *arguments):
    async def apply():
        return function(*arguments)

    return site.inside(apply())


def holder(sites, id):
    return eventually(lambda: [site for site in sites if id in site.node.supervisor.live])[0]


def test_a_parent_delegates_to_a_child_on_another_host_and_run_shows_both(hosts, model, gate):
    model.on("boss", call("delegate", task="dig", agent="digger"), say("all done"))
    model.on("dig", say("found gold").after(gate))
    a, b = (hosts({"children": {"agents": ["digger"]}}, agents={"digger": {}}) for _ in range(2))
    a.serve("--agent", "main")
    b.serve("--agent", "digger")
    command = a.spawn("run", "boss", "--id", "t1")
    eventually(lambda: model.asked("dig") and a.show("t1")["status"] == "waiting")
    assert [(each["agents"], each["runs"]) for each in b.json("workers")] == [(["main"], 0), (["digger"], 1)]
    assert "1/256" in a.cli("workers").stdout
    gate.set()
    out, progress = command.communicate(timeout=60)
    assert (out, command.returncode) == ("all done\n", 0)
    assert re.findall("[●→○←]", progress) == list("●→●○←"), progress
    assert sum(isinstance(entry, ToolResult) for entry in a.entries("t1")) == 1


def test_an_unknown_agent_is_refused(site):
    assert "Did you mean 'main'?" in site.cli("serve", "--agent", "mian", code=2).stderr


def test_a_lone_run_and_commands_need_no_daemon(hosts):
    site = hosts()
    queued = site.cli("submit", "later").stdout.strip()
    assert site.json("run", "now")["output"] == "ok"
    assert site.json("show", queued)["status"] == "queued"
    assert site.json("cancel", queued)["status"] == "cancelled"
    assert site.json("workers") == []


def test_cancel_steer_and_approval_reach_a_run_on_another_host(hosts, model, gate):
    model.on("linger", say("first").after(gate), say("second"))
    model.on("risky", call("shell", command="echo x >> ran"), say("done"))
    sites = started(hosts({"tools": ["shell"]}), hosts({"tools": ["shell"]}))
    doomed, steered = sites[0].submit("linger"), sites[0].submit("linger")
    eventually(lambda: model.in_flight == 2)
    sites[holder(sites, doomed) is sites[0]].ask("cancel", id=doomed)
    assert [site.wait(doomed)["status"] for site in sites] == ["cancelled"] * 2
    sites[holder(sites, steered) is sites[0]].ask("steer", id=steered, text="and more")
    gate.set()
    assert sites[1].wait(steered)["output"] == "second"
    asking = sites[0].submit("risky")
    (request,) = eventually(lambda: sites[1].ask("approvals.list", id=asking))
    sites[0].stop()
    sites[1].cli("approve", request["id"])
    assert (sites[1].wait(asking)["output"], (sites[1].workspace / "ran").read_text()) == ("done", "x\n")


def test_a_session_runs_one_at_a_time_in_order_across_hosts(hosts, model):
    model.on("turn", say("ok").after(0.05))
    sites = started(hosts(), hosts())
    ids = [sites[number % 2].submit(f"turn {number}", session="s") for number in range(8)]
    sites[0].wait(ids[-1])
    assert model.most_in_flight == 1
    assert [request.task.split()[1] for request in model.requests] == list("01234567")


def test_a_daily_cap_holds_across_hosts(hosts, model):
    model.on("spend", say("ok", usage=(30_000, 10)))
    sites = started(*(hosts({"daily": {"tokens": 30_100}}) for _ in range(2)))
    sites[0].run("spend")
    sites[0].stop()
    id = sites[1].submit("spend")
    eventually(lambda: sites[1].read(results.find, id)["hold"] == "daily")
    assert len(model.requests) == 1


@pytest.mark.slow
def test_a_tree_cap_holds_across_hosts(hosts, model):
    model.on("boss", sum((call("delegate", task="dig", agent=name) for name in ("b", "c")), say("")), say("done"))
    model.on("dig", lambda request: call("write_file", path="hole", content="." * request.turn))
    top = {"agents": {"b": {}, "c": {}}, "limits": {"tree_iterations": 12}}
    sites = [hosts({"children": {"agents": ["b", "c"]}}, **top) for _ in range(3)]
    for site, agent in zip(sites, ("main", "b", "c"), strict=True):
        site.start(only=[agent])
    root = sites[0].run("boss")
    assert root["cause"] == "limits.tree_iterations"
    assert sum(run["iterations"] for run in sites[0].ask("runs")) == 12


@pytest.mark.slow
def test_a_heartbeats_check_runs_once_a_slot_on_a_host_that_serves_its_agent(hosts):
    def main(host):
        return {"heartbeat": {"every": "300ms", "prompt": "x", "check": f"echo {host} >> checks; sleep 0.1; exit 1"}}

    def slots():
        return len([tick for tick in other.ask("schedule.history") if tick["reason"] == "nothing changed"])

    other, first, second = (hosts(main(host), agents={"night": {}}) for host in ("other", "first", "second"))
    other.start(only=["night"])
    first.start()
    eventually(slots)
    second.start()
    before = slots()
    eventually(lambda: slots() >= before + 3)
    assert set((other.workspace / "checks").read_text().split()) == {"first"}
    first.stop()
    eventually(lambda: "second" in (other.workspace / "checks").read_text())


@pytest.mark.slow
def test_a_killed_hosts_run_moves_on_and_its_shell_command_is_not_run_again(hosts, model):
    model.on("work", call("shell", command="echo x >> ran; echo $$ > pid; exec sleep 60"), say("done"))
    a, b = hosts(SHELL, limits=SHORT), hosts(SHELL, limits=SHORT)
    a.serve()
    id = a.submit("work")
    pid = pid_in(a.workspace / "pid")
    b.start()
    a.kill()
    assert b.wait(id)["output"] == "done"
    told = model.requests[-1].results[0]
    assert "Outcome unknown" in told and "may run on" in told
    assert (b.workspace / "ran").read_text() == "x\n"
    assert len(b.ask("workers.list")) == 1
    a.start()
    eventually(lambda: not alive(pid))


@pytest.mark.slow
def test_a_run_that_is_out_of_time_when_it_moves_is_not_told_that_its_command_stopped(hosts, model):
    model.on("work", call("shell", command="echo $$ > pid; exec sleep 60").after(0.2))
    a, b = hosts(SHELL, limits=SHORT), hosts(SHELL | {"budget": {"seconds": 0.1}}, limits=SHORT)
    a.serve()
    id = a.submit("work")
    pid = pid_in(a.workspace / "pid")
    a.kill()
    b.start()
    assert b.wait(id)["status"] == "exhausted"
    (told,) = [entry.text for entry in b.entries(id) if isinstance(entry, ToolResult)]
    assert alive(pid) and "was stopped" not in told, told
    a.start()
    eventually(lambda: not alive(pid))


@pytest.mark.slow
def test_a_frozen_worker_cannot_commit_and_joins_again(hosts, model, gate):
    model.on("work", lambda _: say("late").after(gate) if len(model.requests) == 1 else say("in time"))
    a, b = hosts(limits=SHORT), hosts(limits=SHORT)
    a.serve()
    id = a.submit("work")
    eventually(lambda: model.in_flight)
    a.daemon.send_signal(signal.SIGSTOP)
    gate.set()
    b.start()
    assert b.wait(id)["output"] == "in time"
    b.stop()
    a.daemon.send_signal(signal.SIGCONT)
    assert a.run("again")["status"] == "completed"
    assert "Joining again" in a.log
    assert [entry.text for entry in a.entries(id) if isinstance(entry, Reply)] == ["in time"]


@pytest.mark.slow
def test_a_cut_off_worker_gives_up_its_duty_first_and_stops_its_runs_on_return(hosts, model, gate, postgres, database):
    def bridge(name):
        async def service():
            log.append(f"{name} up")
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.2)  # closing a connection takes a moment
                log.append(f"{name} down")

        return service

    model.on("work", lambda _: say("late").after(gate) if len(model.requests) == 1 else say("in time"))
    wire, log = Wire(postgres, database), []
    a, b = hosts(store=wire.url, limits=SHORT), hosts(limits=SHORT)
    a.start()
    on_loop(a, a.node.only_one, "bridge", bridge("a"), a.node.services)
    id = a.submit("work")
    eventually(lambda: model.in_flight and log)
    b.start()
    on_loop(b, b.node.only_one, "bridge", bridge("b"), b.node.services)
    wire.flowing.clear()
    assert b.wait(id)["output"] == "in time"
    eventually(lambda: "b up" in log)
    wire.flowing.set()
    eventually(lambda: not model.in_flight and len(b.ask("workers.list")) == 2)
    b.stop()
    eventually(lambda: log[-1] == "a up")
    assert log[-4:] == ["a down", "b up", "b down", "a up"]
    a.stop()
    wire.close()


def test_on_sqlite_the_only_host_runs_the_service(site):
    async def service():
        ran.append(True)

    ran = []
    site.start()
    on_loop(site, site.node.only_one, "bridge", service)
    eventually(lambda: ran)


def test_each_letter_is_sent_by_one_host_in_order(hosts):
    async def send(message):
        await asyncio.sleep(0.002)
        sent.append((message.address, int(message.payload)))

    async def post(site, number):
        await site.node.store.write(outbox.add, Destination("test", f"to{number % 4}"), "text", b"%d" % number)

    sites, sent = started(hosts(), hosts(), hosts()), []
    for site in sites:
        on_loop(site, site.node.relay, "test", send)
    for number in range(60):
        sites[number % 3].inside(post(sites[number % 3], number))
    eventually(lambda: not sites[0].read(outbox.due, "test", 1))
    assert sorted(sent, key=lambda each: each[0]) == sorted((f"to{number % 4}", number) for number in range(60))


@pytest.mark.slow
def test_an_outage_longer_than_the_lease_pauses_runs_and_is_nobodys_crash(hosts, model, gate, own_postgres):
    model.on("work", call("session_search", query="anything").after(gate), say("done"))
    url = own_postgres.create()
    sites = started(*(hosts(store=url, limits={"lease_seconds": 6}) for _ in range(2)))
    ids = [sites[0].submit(f"work {number}") for number in range(4)]
    eventually(lambda: model.in_flight == 4)
    own_postgres.stop(crash=True)
    gate.set()
    eventually(lambda: not any(site.node.membership.has_lease for site in sites))
    sites[0].inside(asyncio.sleep(1.5))  # the rest of the lease
    own_postgres.start()
    assert [sites[1].wait(id)["output"] for id in ids] == ["done"] * 4
    assert Counter(request.turn for request in model.asked("work")) == {0: 4, 1: 4}
    assert own_postgres.sql("SELECT max(epoch) FROM runs", url) == "2"  # one claim, and the ending
    for site in sites:
        site.stop()


def test_workers_divide_a_model_s_rate_among_them(hosts):
    def pace(site):
        return site.ask("daemon.status")["models"]["default"]["pace"]

    first, second = (hosts(models={"default": {"rate": {"requests": 1000}}}, limits={"lease_seconds": 3}) for _ in "ab")
    first.start()
    assert pace(first) == 970
    second.start()
    eventually(lambda: pace(first) == pace(second) == 485)
    second.stop()
    eventually(lambda: pace(first) == 970)
