"""A user who is forgotten on one host."""

from tests.support.model import call, say
from tests.support.waiting import eventually


def test_every_host_deletes_their_memory_files_and_sets_none_aside(hosts, model):
    model.on("note", call("memory", action="add", text="zebrafish", file="user"), say("noted"))
    first, second = hosts(), hosts()
    first.start()
    second.start()
    first.run("note", user="ann")
    copy = second.home.path / "memory/shared/users/ann/USER.md"
    eventually(copy.exists)
    second.stop()
    first.cli("users", "forget", "ann")
    second.start()
    eventually(lambda: not copy.exists())
    assert not (second.home.path / "set-aside").exists()
    first.run("hello", user="ann")
    assert "zebrafish" not in model.requests[-1].system
