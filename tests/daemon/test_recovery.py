import psutil

from tests.support.model import call, say
from tests.support.waiting import eventually

SHELL = {"tools": ["shell", "delegate"], "permissions": {"shell": "allow"}}


def pid_in(path):
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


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
