import fcntl

from swarm.daemon.serve import only_daemon
from tests.support.model import call, say
from tests.support.processes import alive, pid_in
from tests.support.waiting import eventually

SHELL = {"tools": ["shell", "delegate"], "permissions": {"shell": "allow"}}


def test_a_command_that_ended_while_the_daemon_was_dead_gives_its_real_outcome(site, model):
    site.configure(SHELL)
    command = "echo $$ > pid; until [ -e go ]; do sleep 0.02; done; echo paid | tee -a ledger; exit 7"
    model.on("pay", call("shell", command=command), lambda request: say(request.last))
    site.serve()
    id = site.submit("pay")
    pid_in(site.workspace / "pid")
    site.kill()
    (site.workspace / "go").touch()
    eventually(lambda: list(site.home.spool.glob("*/*/status")))
    site.serve()
    assert "paid\n[exit status 7]" in site.wait(id)["output"]
    assert (site.workspace / "ledger").read_text() == "paid\n"


def test_a_command_that_is_still_running_is_stopped_and_its_outcome_is_unknown(site, model):
    site.configure(SHELL)
    model.on("pay", call("shell", command="echo so far; sleep 60 & echo $! >> pid; wait"), lambda r: say(r.last))
    site.serve()
    id = site.submit("pay")
    pid = pid_in(site.workspace / "pid")
    site.kill()
    site.serve()
    output = site.wait(id)["output"]
    assert output.startswith("Outcome unknown") and "so far" in output
    eventually(lambda: not alive(pid))
    assert pid_in(site.workspace / "pid") == pid


def test_a_killed_child_goes_on_with_its_budget_and_its_open_reservation_is_charged(site, model, gate):
    model.on("the parent", call("delegate", task="job"), say("done"))
    model.on("job", call("list_files"), say("ok").after(gate))
    site.serve()
    id = site.submit("the parent")
    eventually(lambda: len(model.asked("job")) == 2)
    site.kill()
    gate.set()
    site.serve()
    (child,) = map(site.show, site.wait(id)["children"])
    assert (child["status"], child["iterations"]) == ("completed", 2)
    assert child["usage"]["output_tokens"] == 20 + 8192
    assert len(model.asked("the parent")[-1].results) == 1


def test_a_live_swarm_run_is_left_alone_and_touches_no_other_work(site, model, gate):
    model.on("the parent", call("delegate", task="job"), say("done"))
    model.on("job", say("ok").after(gate))
    other = site.cli("submit", "other work").stdout.strip()
    lone = site.spawn("run", "the parent", "--id", "lone")
    eventually(lambda: model.asked("job"))
    assert site.json("show", other)["status"] == "queued"
    site.configure({"instructions": "I am the daemon."})
    site.start()
    assert site.wait(other)["status"] == "completed"
    gate.set()
    assert lone.communicate()[0] == "done\n"
    assert len(model.asked("job")) == 1
    assert "daemon" not in model.asked("the parent")[-1].system


def test_a_killed_swarm_run_goes_on_under_the_same_id(site, model, gate):
    model.on("go", call("list_files"), say("done").after(gate))
    lone = site.spawn("run", "go", "--id", "t1")
    eventually(lambda: len(model.requests) == 2)
    lone.kill()
    lone.wait()
    gate.set()
    assert site.json("run", "go", "--id", "t1")["iterations"] == 2
    assert [request.turn for request in model.requests] == [0, 1, 1]


def test_sigterm_lets_a_step_end_and_starts_no_other(site, model):
    site.configure(SHELL)
    command = "echo $$ > pid; until [ -e go ]; do sleep 0.02; done; echo paid"
    model.on("pay", call("shell", command=command), lambda request: say(request.last))
    daemon = site.serve()
    id = site.submit("pay")
    pid_in(site.workspace / "pid")
    daemon.terminate()
    eventually(lambda: "Stopping" in site.log)
    (site.workspace / "go").touch()
    assert daemon.wait(60) == 0
    assert len(model.requests) == 1
    site.start()
    assert site.wait(id)["output"] == "paid\n[exit status 0]"


def test_runs_are_handed_back_at_the_deadline_and_clean_stops_never_count(site, model, gate):
    site.configure(limits={"drain_seconds": 0.05, "recoveries": 1})
    model.on("go", say("done").after(gate))
    id = site.cli("submit", "go").stdout.strip()
    for stops in range(1, 4):
        site.serve()
        eventually(lambda: len(model.requests) == stops)  # noqa: B023
        site.stop()
    gate.set()
    site.start()
    assert site.wait(id)["status"] == "completed"


def test_a_restart_waits_for_the_fork_that_a_killed_daemon_left_holding_its_lock(site, monkeypatch):
    site.home.create()
    with site.home.daemon_lock.open("a") as inherited:
        fcntl.flock(inherited, fcntl.LOCK_EX)
        monkeypatch.setattr("swarm.daemon.serve.time.sleep", lambda _: inherited.close())
        with only_daemon(site.home):
            assert inherited.closed
