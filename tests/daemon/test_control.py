import asyncio
import signal

import pytest

import swarm
from swarm.core.entries import ToolResult
from swarm.core.task import Origin
from swarm.store import admission, outbox
from tests.support.model import Raw, call, say
from tests.support.processes import alive, pid_in
from tests.support.waiting import eventually

SHELL = {"tools": ["shell", "delegate"], "permissions": {"shell": "allow"}}


def busy(request):
    return call("list_files", path="./" * request.turn + ".")


def test_cancel_stops_the_whole_subtree_and_leaves_other_trees_alone(site, model):
    site.configure(SHELL, limits={"concurrent_runs": 1})
    model.on("the parent", call("delegate", task="middle") + call("delegate", task="middle too"))
    model.on("middle", call("delegate", task="leaf"))
    model.on("leaf", call("shell", command="sleep 600 & echo $! > pid; wait"))
    site.start()
    id = site.submit("the parent")
    pid = pid_in(site.workspace / "pid")
    other = site.submit("other work")
    assert site.json("cancel", id)["status"] == "cancelled"
    assert site.wait(other)["status"] == "completed"
    assert [run["status"] for run in site.ask("runs") if run["id"] != other] == ["cancelled"] * 5
    assert not alive(pid)


@pytest.mark.parametrize(
    "turn", [call("shell", command="echo 1 > pid; sleep 600"), call("delegate", task="nested")], ids=["tool", "child"]
)
def test_after_a_cancel_the_session_is_usable_and_the_open_call_has_an_unknown_outcome(site, model, turn):
    site.configure(SHELL)
    model.on("first", turn)
    model.on("nested", call("shell", command="echo 1 > pid; sleep 600"))
    model.on("second", say("fine"))
    site.start()
    id = site.submit("first", session="s")
    pid_in(site.workspace / "pid")
    site.ask("cancel", id=id)
    assert site.run("second", session="s")["output"] == "fine"
    (result,) = model.asked("second")[0].results
    assert result.startswith("Outcome unknown")


def test_a_cancelled_parent_keeps_the_answer_of_a_child_that_had_finished(site, model, gate):
    async def dawdle_once_woken(run):
        if run.conversation.turn and run.lease.id == "t1":
            gate.set()
            await asyncio.Event().wait()

    model.on("the parent", call("delegate", task="job"))
    model.on("job", say("it is paid"))
    site.start()
    site.node.harness.hooks.provide_tools.append(dawdle_once_woken)
    site.submit("the parent", id="t1")
    eventually(gate.is_set)
    assert site.ask("cancel", id="t1")["status"] == "cancelled"
    (result,) = [entry for entry in site.entries("t1") if isinstance(entry, ToolResult)]
    assert "it is paid" in result.text


def test_cancel_drops_a_model_stream(site, model, gate):
    model.on("go", say("never").after(gate))
    site.start()
    id = site.submit("go")
    eventually(lambda: model.in_flight)
    assert site.ask("cancel", id=id)["status"] == "cancelled"
    eventually(lambda: not model.in_flight)
    site.cli("wait", id, code=4)


def test_cancel_without_a_daemon_stops_what_a_killed_one_left_running(site, model):
    site.configure(SHELL)
    model.on("go", call("shell", command="sleep 600 & echo $! > pid; wait"))
    site.serve()
    id = site.submit("go")
    pid = pid_in(site.workspace / "pid")
    site.kill()
    assert site.json("cancel", id)["status"] == "cancelled"
    eventually(lambda: not alive(pid))


@pytest.mark.parametrize("daemon", [True, False])
def test_ctrl_c_cancels_swarm_run(site, model, gate, daemon):
    model.on("go", say("never").after(gate))
    if daemon:
        site.start()
    command = site.spawn("run", "go", "--id", "t1")
    eventually(lambda: model.in_flight)
    command.send_signal(signal.SIGINT)
    assert command.wait(60) == 4
    assert site.json("show", "t1")["status"] == "cancelled"


def test_resume_gives_a_fresh_allowance_at_the_sessions_tail_and_a_new_result(site, model):
    site.configure({"budget": {"iterations": 3}}, limits={"tree_iterations": 3})
    model.on("long job", busy)
    model.on("short job", say("done"))
    assert site.json("run", "long job", "--id", "t1", "--session", "s", code=3)["iterations"] == 3
    site.json("run", "short job", "--session", "s")
    assert site.json("resume", "t1", "--iterations", 2)["status"] == "queued"
    result = site.json("run", "long job", "--id", "t1", code=3)
    assert (result["iterations"], result["reason"]) == (5, "budget.iterations (2) is used up")
    assert b"short job" in model.asked("long job")[-1].raw
    assert [message.address for message in site.read(outbox.due, "result", 10)].count("t1") == 2


def test_a_failed_run_resumes_and_its_two_user_messages_go_out_as_one(site, model):
    model.on("go", Raw('{"error": {"message": "no"}}', 400))
    site.start()
    id = site.run("go")["id"]
    model.on("go", say("done"))
    site.ask("resume", id=id)
    assert site.wait(id)["output"] == "done"


def test_only_an_exhausted_or_failed_top_level_run_resumes(site, model):
    model.on("the parent", call("delegate", task="job", iterations=1), say("done"))
    model.on("job", busy)
    site.start()
    result = site.run("the parent")
    assert "is completed" in site.cli("resume", result["id"], code=2).stderr
    assert "is a child" in site.cli("resume", result["children"][0], code=2).stderr


def test_a_steer_during_the_last_reply_earns_another_turn_and_a_later_one_is_refused(site, model, gate):
    model.on("go", say("first answer").after(gate))
    model.on("in French", say("voilà"))
    site.start()
    id = site.submit("go")
    eventually(lambda: model.in_flight)
    site.cli("steer", id, "in French")
    gate.set()
    assert site.wait(id)["output"] == "voilà"
    assert "Too late" in site.cli("steer", id, "in German", code=2).stderr


def test_a_steer_for_a_parked_parent_follows_its_childs_result(site, model, gate):
    model.on("the parent", call("delegate", task="job"))
    model.on("job", say("ok").after(gate))
    model.on("hurry", say("done"))
    site.start()
    id = site.submit("the parent")
    eventually(lambda: model.in_flight and model.asked("job"))
    site.ask("steer", id=id, text="hurry")
    gate.set()
    site.wait(id)
    assert [message["role"] for message in model.asked("hurry")[0].messages[-2:]] == ["tool", "user"]
    assert sum(isinstance(entry, ToolResult) for entry in site.entries(id)) == 1


def test_a_steer_during_the_closing_report_is_refused(site, model, gate):
    model.on("go", busy, say("report").after(gate))
    site.start()
    id = site.submit("go", budget={"iterations": 1})
    eventually(lambda: len(model.requests) == 2)
    with pytest.raises(swarm.Refused, match="Too late"):
        site.ask("steer", id=id, text="wait")


def test_a_sessions_runs_go_one_at_a_time_in_arrival_order(site, model):
    model.on("job", say("ok", delay=0.01))
    site.start()
    site.wait([site.submit(f"job {n}", session="s") for n in range(10)][-1])
    assert [request.task.split()[1] for request in model.requests] == list("0123456789")
    assert model.most_in_flight == 1


def test_a_run_that_raises_fails_alone(site, model):
    async def briefing(run):
        return str(1 / ("bad" not in run.lease.task.prompt))

    site.start()
    site.node.harness.hooks.instructions.append(briefing)
    bad, good = site.run("bad", session="s"), site.run("good", session="s")
    assert (bad["status"], good["status"]) == ("failed", "completed")
    assert "ZeroDivisionError" in bad["reason"]


def test_the_python_client_submits_awaits_and_controls(site, model, gate):
    model.on("slow", say("never").after(gate))

    async def program():
        async with swarm.Client(site.home.path, site.config) as client:
            early = await client.submit(swarm.Task(prompt="hello", session="s"))
            waiting = asyncio.create_task(client.wait(early))
            await asyncio.to_thread(site.start)
            assert (await waiting).output == "ok"
            assert (await client.run("hello", budget=swarm.Budget(iterations=1))).usage.output_tokens == 10
            slow = await client.submit("slow")
            with pytest.raises(TimeoutError):
                await client.wait(slow, timeout=0.05)
            await client.steer(slow, "faster")
            assert (await client.cancel(slow)).status == "cancelled"
            with pytest.raises(swarm.Refused):
                await client.resume(slow)
            assert (await client.runs())[0].id == slow

    asyncio.run(program())


def test_ctrl_c_cancels_swarm_run_after_the_daemon_has_gone(site, model):
    site.configure(SHELL)
    model.on("go", call("shell", command="sleep 600 & echo $! > pid; wait"))
    site.serve()
    command = site.spawn("run", "go", "--quiet")
    pid = pid_in(site.workspace / "pid")
    site.kill()
    assert "went away" in command.stderr.readline()
    command.send_signal(signal.SIGINT)
    assert command.wait(30) == 4
    assert not alive(pid)


def test_the_next_task_of_a_session_is_told_that_the_one_before_was_cancelled(site, model, gate):
    model.on("delete it all", say("never").after(gate))
    model.on("hello", say("hi"))
    site.start()
    id = site.submit("delete it all", session="s")
    eventually(lambda: model.in_flight)
    site.ask("cancel", id=id)
    for _ in range(2):
        site.run("hello", session="s")
    assert ["was cancelled" in request.last for request in model.asked("hello")] == [True, False]


def test_a_cancellation_that_a_library_leaks_fails_the_run(site):
    async def briefing(run):
        raise asyncio.CancelledError

    site.start()
    site.node.harness.hooks.instructions.append(briefing)
    assert site.ask("wait", id=site.submit("go"), timeout=10)["status"] == "failed"


def test_a_task_whose_model_has_been_removed_says_so(site):
    async def store_it():
        await site.node.store.write(
            admission.admit, "main", swarm.Task(id="t1", prompt="go"), Origin("cli", model="old")
        )

    site.start()
    site.inside(store_it())
    assert "the model 'old', which is no longer under `models`" in site.wait("t1")["reason"]
