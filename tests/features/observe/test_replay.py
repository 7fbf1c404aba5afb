import hashlib
import sqlite3
from contextlib import closing
from itertools import count

import pytest

from swarm.core.entries import encode
from swarm.core.errors import NotFound, Refused, SwarmError
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually

LOOK = call("list_files", path=".")


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_every_request_replays_byte_for_byte_over_children_compression_and_a_kill(site, strict, gate, provider):
    turns = count()

    def parent(request):
        turn = next(turns)
        if turn in (2, 14):
            return call("delegate", task=f"errand {turn}")
        if turn == 4:
            return call("memory", action="add", text="Pages are long.")
        if turn == 10:
            return say("never heard").after(gate)
        return say("done") if turn > 20 else call("read_file", path=f"{turn}.txt") + say("é, so " * 250)

    def configure(instructions):
        default = {"base_url": strict.url, "provider": provider, "context_window": 8000}
        site.configure({"instructions": instructions}, models={"default": default})

    for number in range(21):
        (site.workspace / f"{number}.txt").write_text(f"page {number}\n" * 200)
    strict.thinks = True
    strict.on("Survey", parent)
    strict.on("errand", LOOK, say("ran"))
    configure("Be brief.")
    site.serve()
    id = site.submit("Survey the pages")
    eventually(lambda: len(strict.asked("Survey")) == 11)
    site.kill()
    configure("Be thorough.")
    site.start()
    result = site.wait(id)
    assert result["status"] == "completed" and strict.asked("summary")
    site.stop()
    configure("Be gone.")
    site.start()

    def replayed(run):
        found = [site.ask("observe.replay", id=run, iteration=n + 1) for n in range(site.show(run)["iterations"])]
        assert all(each["exact"] for each in found)
        return [each["body"].encode() for each in found]

    sent = [request.raw for request in strict.asked("Survey")]
    del sent[10]  # the kill cut it short
    assert replayed(id) == sent
    assert [body for child in result["children"] for body in replayed(child)] == [
        request.raw for request in strict.asked("errand")
    ]
    passes = [step for step in site.ask("observe.trace", id=id)["children"] if step["kind"] == "compression"]
    assert sum(len(each["children"]) for each in passes) == len(strict.asked("summary"))
    site.stop()
    assert site.cli("replay", id, "--iteration", 12, "--json").stdout.encode() == sent[11]
    shown = site.cli("replay", id, "--iteration", 2)
    assert hashlib.sha256(sent[1]).hexdigest() in shown.stderr
    assert all(text in shown.stdout for text in ("── system\n  Be brief.", "  page 0\n", 'read_file {"path": "0.txt"}'))


def test_iterations_count_within_a_run_and_on_through_a_resume(site, model):
    site.configure({"budget": {"iterations": 2}})
    model.on("second", LOOK, call("list_files", path="./"))
    site.start()
    first, second = (site.run(prompt, session="s")["id"] for prompt in ("first", "second"))
    site.ask("resume", id=second)
    site.wait(second)
    sent = [request.raw.decode() for request in model.requests]
    assert site.ask("observe.replay", id=first)["body"] == sent[0]
    bodies = [site.ask("observe.replay", id=second, iteration=number)["body"] for number in (1, 2, 3, 4, None)]
    assert bodies == [sent[1], sent[2], sent[4], sent[5], sent[5]]
    assert site.ask("observe.replay", id=second, closing=True)["body"] == sent[6]
    with pytest.raises(NotFound, match="iterations 1 to 4"):
        site.ask("observe.replay", id=second, iteration=5)
    with pytest.raises(NotFound, match="no closing report"):
        site.ask("observe.replay", id=first, closing=True)


def test_the_journal_grows_with_the_iterations_and_not_with_the_requests(site, model):
    def size(iterations):
        model.on("go", *(call("list_files", path=f"{n:02}") + say("so " * 200) for n in range(iterations)), say("done"))
        result = site.run("go")
        assert result["iterations"] == iterations + 1
        return sum(len(encode(entry)[1]) for entry in site.entries(result["id"]))

    for number in range(40):
        (site.workspace / f"{number:02}").mkdir()
    site.start()
    assert size(40) < 4 * size(10)


def test_a_journal_that_was_edited_is_found_out(site):
    site.start()
    id = site.run("say hello")["id"]
    site.stop()
    with closing(sqlite3.connect(site.home.database)) as database, database:
        database.execute("UPDATE journal SET body = CAST(replace(body, 'hello', 'howdy') AS BLOB)")
    assert "lacks the recorded hash" in site.cli("replay", id, "--json", code=1).stderr


def test_another_model_gets_the_same_conversation_and_no_tool_runs(site, model, strict):
    other = {"provider": "anthropic", "base_url": strict.url, "model": "rival", "price": {"input": 1, "output": 1}}
    site.configure(models={"other": other})
    model.on("go", LOOK, say("nothing there"))
    strict.on("go", call("write_file", path="made", content="x"))
    site.start()
    id = site.run("go")["id"]
    before = site.entries(id)
    site.ask("observe.replay", id=id, iteration=2, model="default")
    assert model.requests[-1].raw == model.requests[1].raw
    with pytest.raises(Refused, match="Did you mean 'other'"):
        site.ask("observe.replay", id=id, model="othre")
    site.stop()
    shown = site.cli("replay", id, "--iteration", 2, "--model", "other").stdout
    assert all(text in shown for text in ("reply of default", "nothing there", "reply of other", "write_file"))
    assert strict.requests[0].results == model.requests[1].results
    assert not (site.workspace / "made").exists() and site.entries(id) == before
    site.start()
    assert [row["cost"] > 0 for row in site.ask("usage") if row["source"] == "replay"] == [True]
    strict.on("go", Raw("no", 401))
    with pytest.raises(SwarmError, match="401"):
        site.ask("observe.replay", id=id, model="other")


def test_a_rejected_request_is_a_failed_iteration_that_can_be_replayed(site, model):
    model.on("parent", call("delegate", task="child"), say("done"))
    model.on("child", *(call("list_files", path="./" * n + ".") for n in range(10)), Raw("no good", status=400))
    site.start()
    (child,) = site.run("parent")["children"]
    last = site.ask("observe.trace", id=child)["children"][-1]
    assert (last["name"], last["fault"]) == ("iteration 11", "request")
    assert [(step["kind"], step["output"]) for step in last["children"]] == [("model", "status 400: no good")]
    assert "iteration 11 ✗ failed" in site.cli("trace", child).stdout
    assert site.cli("replay", child, "--iteration", 11, "--json").stdout.encode() == model.asked("child")[-1].raw
    assert "failure of default (request)\n  status 400: no good" in site.cli("replay", child).stdout
    model.on("child", say("better"))
    assert site.ask("observe.replay", id=child, model="default")["other"]["text"] == "better"


def test_a_resumed_run_makes_its_failed_iteration_anew(site, model):
    model.on("go", Raw("no good", status=400))
    site.start()
    id = site.run("go")["id"]
    model.on("go", say("done"))
    site.ask("resume", id=id)
    site.wait(id)
    failed, _, passed = site.ask("observe.trace", id=id)["children"]
    assert (failed["fault"], passed.get("fault"), passed["iteration"]) == ("request", None, 1) and failed[
        "id"
    ] != passed["id"]
    assert site.ask("observe.replay", id=id, iteration=1)["reply"]["text"] == "done"
