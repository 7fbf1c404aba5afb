import asyncio
import base64

import pytest

from swarm import Client
from swarm.core.errors import Conflict, NotFound, Refused
from swarm.models.replay import requests
from swarm.store import files, journal
from tests.features.http.support import Api
from tests.support.model import Raw, call, say
from tests.support.pictures import picture

WRITES = [call("write_file", path=name, content=name) for name in "ab"]


def fork(site, id, **fields):
    return site.wait(site.ask("forks.fork", id=id, **fields)["id"])


@pytest.mark.both_stores
def test_a_fork_goes_on_from_what_an_iteration_saw_under_todays_settings(site, model):
    model.on("write", *WRITES, say("done"))
    site.start()
    site.run("hello", session="s", user="ann")
    site.run("write", id="t1", session="s", user="ann")
    before, seen = (site.show("t1"), site.entries("t1")), model.asked("write")[1]
    site.stop()
    for name in "ab":
        (site.workspace / name).unlink()
    site.configure({"instructions": "Be brief.", "tools": ["files"]})
    made = site.cli("fork", "t1", "--iteration", 2, "--id", "f1")
    assert made.stdout == "f1\n" and "not rewound" in made.stderr
    site.start()
    result, first = site.wait("f1"), model.asked("write")[3]
    assert (result["output"], result["iterations"], result["user"], result["session"]) == ("done", 2, "ann", "f1")
    assert first.messages[1:] == seen.messages[1:] and "Be brief." in first.system and "memory" not in first.tools
    assert [path.name for path in site.workspace.iterdir()] == ["b"]
    assert (site.show("t1"), site.entries("t1")) == before
    assert [each.body for each in requests(site.entries("f1"))] == [each.raw for each in model.asked("write")[3:]]
    assert site.run("more", session="f1", user="ann")["status"] == "completed"
    assert model.requests[-1].messages[1:-2] == model.requests[-2].messages[1:]
    site.cli("trace", "f1")


def test_another_model_and_a_message_after_a_failed_request_and_a_fork_of_that(site, model):
    model.on("write", WRITES[0], Raw('{"error": {"message": "no"}}', 400))
    model.on("Stop there", say("stopped"))
    site.configure(models={"other": {"base_url": model.url, "model": "larger"}})
    site.start()
    assert site.run("write", id="t1")["status"] == "failed"
    for _ in range(2):
        assert fork(site, "t1", new_id="f1", model="other", message="Stop there.")["output"] == "stopped"
    (asked,) = model.asked("Stop there")
    assert asked.body["model"] == "larger" and len(asked.results) == 1
    assert fork(site, "f1")["output"] == "stopped"
    assert model.requests[-1].messages[1:] == asked.messages[1:] and model.requests[-1].body["model"] == "scripted"


def test_a_fork_recalls_outputs_from_before_its_start_and_none_from_after(site, model):
    for name in "ab":
        (site.workspace / name).write_text(f"{name}1\n" * 150 + "middle\n" + f"{name}2\n" * 150)
    model.on("read", call("read_file", path="a"), call("read_file", path="b"), say("done"))
    site.configure(limits={"tool_output_chars": 1000})
    site.start()
    site.run("read", id="t1")
    early, late = (each["tool_call_id"] for each in model.requests[-1].messages if each["role"] == "tool")
    model.on("Look", call("recall", id=early) + call("recall", id=late) + call("recall"), say("seen"))
    fork(site, "t1", iteration=2, message="Look again.")
    _, recalled, refused, listed = model.requests[-1].results
    assert "a1" in recalled and "b1" not in refused and f"{early} read_file" in listed


def test_what_cannot_be_forked_is_refused_and_leaves_nothing(site):
    site.start()
    site.run("hello", id="t1")
    site.run("hello", id="t2", session="taken")
    site.submit("hello", id="later", not_before="2099-01-01")
    for error, words, fields in [
        (NotFound, "no run", {"id": "none"}),
        (NotFound, "iterations 1 to 1", {"iteration": 2}),
        (NotFound, "asked no model", {"id": "later"}),
        (Refused, "iteration", {"iteration": 0}),
        (Refused, "Did you mean 'default'", {"model": "defualt"}),
        (Refused, "empty", {"message": " "}),
        (Refused, "letters", {"new_id": "a b"}),
        (Conflict, "another run", {"new_id": "t2"}),
        (Conflict, "session", {"new_id": "taken"}),
    ]:
        with pytest.raises(error, match=words):
            site.ask("forks.fork", **{"id": "t1"} | fields)
    assert len(site.ask("runs")) == 3


def test_the_route_keeps_to_a_tokens_rights_and_user(site):
    rights = {"ann": ["submit", "read"], "bob": ["submit", "read"], "blind": ["submit"]}
    users = {"ann": "ann", "bob": "bob", "blind": "ann"}
    tokens = {name: {"token": name * 12, "user": users[name], "can": can} for name, can in rights.items()}
    (api := Api(site)).start(http={"tokens": tokens})
    site.run("hello", id="t1", user="ann")
    site.run("hello", id="f1", user="bob")
    answers = {name: api.post("/v1/runs/t1/fork", {"iteration": 1, "id": "f1"}, token=name * 12) for name in rights}
    assert {name: each.status for name, each in answers.items()} == {"ann": 202, "bob": 404, "blind": 403}
    assert "not rewound" in answers["ann"].json["note"] and site.wait(answers["ann"].json["id"])["user"] == "ann"
    assert site.wait(asyncio.run(Client(site.home.path).fork("t1", 1)))["status"] == "completed"


def test_a_fork_keeps_its_images_and_its_untrusted_marks_when_the_original_is_removed(site, model):
    site.configure(models={"default": {"images": True}})
    site.start()
    site.run("look", id="t1", attachments=[{"name": "a.png", "data": base64.b64encode(picture()).decode()}])
    fork(site, "t1", new_id="f1")
    assert model.requests[1].body["messages"][1:] == model.requests[0].body["messages"][1:]
    assert site.read(journal.untrusted_sources, "f1") == ["attachment"]

    async def remove():
        await site.node.store.write(files.release, "t1")

    site.inside(remove())
    assert site.run("again", session="f1")["status"] == "completed"
    assert b"data:image" in model.requests[-1].raw
