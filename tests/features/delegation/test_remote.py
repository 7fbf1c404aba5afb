"""One swarm delegates to another over A2A."""

import json

import pytest

from swarm.core.entries import Untrusted
from swarm.features.delegation.remote import Answer, read_answer
from tests.features.http.support import TOKEN, Api
from tests.support.model import call, say
from tests.support.site import Site
from tests.support.waiting import eventually, free_port


@pytest.fixture
def far(tmp_path, model):
    api = Api(Site(tmp_path / "far", model))
    api.start({"tools": ["send_file", "ask_user"]})
    yield api
    api.site.close()


def configure(site, far, **settings):
    shop = {"url": f"{far.url}/a2a/main", "token": TOKEN, "description": "Knows the stock."} | settings
    site.configure({"children": {"agents": "shop"}}, a2a={"shop": shop})
    site.model.on("split", call("delegate", task="stock", agent="shop"), say("Done."))


def answer(model):
    return json.loads(model.asked("split")[-1].results[0])


@pytest.mark.both_stores
@pytest.mark.parametrize("knows_task", [True, False])
def test_through_a_kill_there_is_one_remote_task_and_one_untrusted_result(site, far, model, gate, knows_task):
    model.on("stock", say("Seven.").after(gate))
    configure(site, far)
    site.serve()
    id = site.submit("split")
    eventually(lambda: site.read(lambda tx: tx.value("SELECT 1 FROM facts WHERE name LIKE 'a2a:%'")))
    eventually(lambda: site.show(id)["status"] == "waiting")
    site.kill()
    if not knows_task:  # as if the kill had come just before the remote agent's first answer
        site.execute("DELETE FROM facts WHERE name LIKE 'a2a:%'")
    gate.set()
    site.serve()
    assert site.wait(id)["output"] == "Done." and answer(model)["output"] == "Seven."
    assert len(far.site.ask("runs")) == 1 and Untrusted("a2a:shop") in site.entries(id)
    assert b"shop: Knows the stock." in model.requests[0].raw and site.ask("observe.trace", id=id)


def test_a_run_without_a_daemon_gets_the_answer_and_its_file(site, far, model):
    (far.site.workspace / "list.txt").write_text("seven")
    model.on("stock", call("send_file", path="list.txt"), say("Sent."))
    configure(site, far)
    assert site.json("run", "split")["status"] == "completed"
    assert [path.read_text() for path in site.workspace.glob("attachments/*list.txt")] == ["seven"]


def test_a_cancel_reaches_the_remote_task_and_a_question_comes_back(site, far, model, gate):
    model.on("stock", say("Seven.").after(gate))
    configure(site, far)
    site.start()
    id = site.submit("split")
    eventually(lambda: model.asked("stock"))
    site.ask("cancel", id=id)
    eventually(lambda: far.site.ask("runs", status="cancelled"))
    model.on("stock", call("ask_user", question="Which colour?"))
    site.run("split")
    assert "Which colour?" in answer(model)["reason"] and len(far.site.ask("runs", status="cancelled")) == 2


def test_what_goes_wrong_is_the_calls_error(site, far, model, gate):
    model.on("stock", say("Seven.").after(gate))
    site.start()
    for settings, words in [
        ({"token": "wrong-0c9a77e2b6"}, "HTTP 401"),
        ({"url": f"http://127.0.0.1:{free_port()}", "outage_seconds": 0.1}, "cannot be reached"),
        ({"headers": {"X-Forwarded-Proto": "https"}}, "not where its `url` is"),
        ({"timeout": 0.1}, "`timeout`"),
    ]:
        configure(site, far, **settings)
        site.ask("daemon.reload")
        assert site.run("split")["status"] == "completed" and words in answer(model)["reason"]


def test_a_circle_of_swarms_ends(far, model):
    model.on("pass", call("delegate", task="pass", agent="peer"), say("Done."))
    far.configure({"children": {"agents": "peer"}}, a2a={"peer": {"url": far.url, "token": TOKEN}})
    far.site.ask("daemon.reload")
    assert far.site.run("pass")["output"] == "Done." and len(far.site.ask("runs")) == 3
    assert "children.depth is 2" in model.requests[3].last


def test_a_recorded_case_reaches_no_remote_agent(site, far, model):
    configure(site, far)
    recorded = [{"tool": "delegate", "arguments": {"task": "stock", "agent": "shop"}, "result": "Recorded."}]
    (site.folder / "cases.yaml").write_text(
        json.dumps({"cases": [{"name": "a", "task": "split", "recorded": recorded}]})
    )
    site.cli("eval", "cases.yaml")
    assert model.requests[-1].results == ["Recorded."] and far.site.ask("runs") == []


def test_other_agents_answer_in_other_ways():
    said = {"role": "ROLE_AGENT", "parts": [{"text": "Seven."}, {"data": {"n": 7}}]}
    done = {"id": "t", "status": {"state": "TASK_STATE_COMPLETED"}}
    for result in (
        {"message": said},
        {"task": done | {"history": [said]}},
        {"task": done | {"status": done["status"] | {"message": said}}},
    ):
        assert read_answer(result)[2] == Answer("completed", None, 'Seven.\n{"n": 7}')
    assert read_answer({"task": done | {"status": {"state": "TASK_STATE_AUTH_REQUIRED"}}})[2] is None


def test_one_in_the_background_is_remembered_through_a_compression(site, far, model, gate):
    shop = {"url": f"{far.url}/a2a/main", "token": TOKEN}
    main = {"tools": ["delegate", "files"], "children": {"agents": "shop"}}
    site.configure(main, a2a={"shop": shop}, models={"default": {"context_window": 6000}})
    filling = (call("list_files", path=f"{n}") + say("so " * 900) for n in range(7))
    turns = iter([call("delegate", task="stock", agent="shop", background=True), *filling])
    model.on("split", lambda request: next(turns, say("early")) if request.tools else say("A summary."))
    model.on("stock", lambda request: say("Seven.").after(gate) if request.tools else say("A summary."))
    site.start()
    id = site.submit("split")
    eventually(lambda: site.show(id)["status"] == "waiting")
    assert "have not answered yet:\n- c" in model.asked("split")[-1].messages[1]["content"]
