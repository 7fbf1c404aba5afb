import re
from datetime import datetime

import pytest

from swarm import Context, ModelError, tool
from swarm.testing import ScriptedModel, Simulation, call, context


def agent(**settings):
    return {"agents": {"main": settings}}


@pytest.mark.parametrize(
    ("effect", "cue", "made", "told"),
    [
        ("unsafe", {"after": "pay"}, 1, "Outcome unknown"),
        ("unsafe", {"before": "pay"}, 0, "Outcome unknown"),
        ("unsafe", {"request": 1}, 1, "paid"),
        ("unsafe", {"request": 2}, 1, "paid"),
        ("idempotent", {"after": "pay"}, 2, "paid"),
    ],
)
async def test_a_crash_loses_what_was_not_committed(effect, cue, made, told):
    keys = []

    @tool(effect=effect)
    def pay(context: Context) -> str:
        """Pay."""
        keys.append(context.key)
        return "paid"

    async with Simulation(model=ScriptedModel(call("pay"), lambda it: it.results[0]), tools=[pay]) as swarm:
        worker = swarm.node.harness.worker
        swarm.crash(**cue)
        assert (await swarm.run("Pay.")).output.startswith(told)
        assert swarm.node.harness.worker != worker
    assert len(keys) == made and len(set(keys)) <= 1


async def test_a_crash_among_parallel_calls_and_children_and_a_restart_while_asleep():
    model = ScriptedModel(call("delegate", task="errand"), "done")
    model.on("errand", call("list_files") + call("read_file", path="a"), call("sleep", seconds="1h"), "back")
    async with Simulation(agent(tools=["files", "wait", "delegate"]), model=model) as swarm:
        swarm.crash(after="list_files")
        id = await swarm.submit("Send somebody.")
        await swarm.advance("59m")
        await swarm.restart()
        assert (await swarm.show(id)).status == "waiting"
        await swarm.advance("1m")
        assert (await swarm.show(id)).output == "done"
    assert not model.unused


async def test_the_clock_stops_at_each_timer_and_the_model_is_told_the_time():
    model = ScriptedModel(*[call("sleep", seconds="1d")] * 2, call("shell", command="true"), "gave up", "hello")
    async with Simulation(agent(tools=["wait", "shell"], approvals={"expire": "1d"}), model=model) as swarm:
        id = await swarm.submit("Wait.")
        await swarm.advance("71h")
        assert (await swarm.show(id)).waiting_for.reason == "approval"
        await swarm.advance("2h")
        assert (await swarm.show(id)).output == "gave up"
        await swarm.run("Hello.")
    told = re.search(r"It is \w+ (\S+),", model.requests[-1].body["messages"][-1]["content"])[1]
    assert (datetime.fromisoformat(told).date() - datetime.now().date()).days in (3, 4)


async def test_a_deployed_configuration_needs_no_variable_and_its_folders_are_untouched(tmp_path):
    (file := tmp_path / "agents.yaml").write_text("""
store: ${DATABASE}
bus: ${BUS}
http: {token: "${TOKEN}"}
bridges: {telegram: {token: "${BOT}", allow: [1]}}
webhooks: {outgoing: {crm: {url: "${CRM}", secret: "${SECRET}"}}}
models: {default: {provider: anthropic, api_key: "${KEY}", price: {input: 1, output: 1}}}
agents:
  main: {workspace: work, triggers: {tickets: {subject: t, stream: T}}}
  colleague: {workspace: work}
  stranger: {workspace: other}
""")
    model = ScriptedModel(call("write_file", path="a", content="b"), {"ok": True})
    async with Simulation(file, model=model) as swarm:
        result = await swarm.run("Write.")
        assert result.output == '{"ok": true}' and result.usage.cost > 0
        assert (swarm.workspace("colleague") / "a").exists() and not (swarm.workspace("stranger") / "a").exists()
    assert list(tmp_path.iterdir()) == [file] and not swarm.folder.exists()
    assert model.requests[0].task == "Write." and "write_file" in model.requests[0].tools


async def test_failures_of_the_model_are_retried_and_a_failed_run_can_be_resumed():
    model = ScriptedModel(ModelError("transient", "busy"), "first")
    async with Simulation(model=model) as swarm:
        assert (await swarm.run("One.")).output == "first"
        failed = await swarm.run("Two.")
        assert failed.status == "failed" and "no turn left for request 3" in failed.reason
        model.on("Two", "second")
        await swarm.resume(failed.id)
        assert (await swarm.wait(failed.id, timeout=30)).output == "second"


async def test_a_crash_that_never_comes_and_an_assertion_in_a_turn_fail_the_test():
    def check(request):
        assert "shell" in request.tools

    async def simulate(turn, **cue):
        async with Simulation(model=ScriptedModel(turn)) as swarm:
            if cue:
                swarm.crash(**cue)
            await swarm.run("Hello.")

    with pytest.raises(AssertionError, match="never came: after='refnud'"):
        await simulate("Hi.", after="refnud")
    with pytest.raises(AssertionError, match="shell"):
        await simulate(check)


def test_a_tool_is_called_directly_with_a_context(tmp_path):
    @tool
    def note(context: Context, text: str) -> str:
        """Keep a note."""
        (context.workspace / context.run_id).write_text(text)
        return context.key

    assert note(context(tmp_path, id="t1"), "a") == note(context(id="t1"), "b") != note(context(), "c")
    assert (tmp_path / "t1").read_text() == "a"


async def test_waiting_for_a_run_that_only_the_test_can_move_says_what_to_do():
    model = ScriptedModel(call("delegate", task="errand"), call("shell", command="true"), "done")
    model.on("errand", call("wait_for", name="parcel"), call("sleep", seconds="1h"), "back")
    async with Simulation(agent(tools=["wait", "delegate", "shell"]), model=model) as swarm:
        with pytest.raises(AssertionError, match="the signal parcel: first call `signal`"):
            await swarm.run("Send somebody.", id="t1")
        await swarm.signal("t1", "parcel")
        with pytest.raises(AssertionError, match="its sleep: first call `advance`"):
            await swarm.wait("t1")
        await swarm.advance("1h")
        with pytest.raises(AssertionError, match="first call `approve`"):
            await swarm.wait("t1")
        await swarm.deny("t1")
        assert (await swarm.wait("t1")).output == "done"
