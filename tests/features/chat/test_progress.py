"""What a chat shows while a run works, and what a message does to that run."""

import pytest

from tests.features.chat.support import SHELL, quiet
from tests.support.model import call, say
from tests.support.waiting import eventually


@pytest.fixture(params=["telegram", "slack", "discord"])
def server(request, monkeypatch):
    monkeypatch.setattr("swarm.features.chat.bridge._TYPING_SECONDS", 0.2)
    return request.getfixturevalue(request.param)


def test_long_work_shows_as_one_line_that_is_edited_also_after_a_restart(site, model, gate, server, connect):
    model.on("dig", call("list_files", path="."), say("Gold.").after(gate))
    connect(server, progress="100ms")
    server.write("dig")
    assert server.next().text.startswith("Working")
    eventually(lambda: "files (1 step" in str([server.texts, server.edits]))
    site.stop()
    site.start()
    gate.set()
    eventually(lambda: server.edits and server.edits[-1][1] == "Worked: 2 steps, under 1 min.")
    quiet(site)
    assert server.texts[1:] == ["Gold."] and len({id for id, _ in server.edits}) == 1


def test_a_correction_is_acknowledged_and_holds_the_call_back(site, model, gate, server, connect):
    model.on("tidy", call("shell", command="rm keep").after(gate))
    model.on("do not delete", say("I left it."))
    (site.workspace / "keep").touch()
    connect(server, SHELL)
    server.write("tidy")
    eventually(lambda: model.requests)
    before = len(server.reacted)
    server.write("No, do not delete anything")
    eventually(lambda: {reaction for _, reaction in server.reacted[before:]} & {"👀", "writing_hand"})
    gate.set()
    quiet(site)
    assert server.texts == ["I left it."]  # and no request for approval
    assert model.requests[-1].results[0].startswith("Not run") and (site.workspace / "keep").exists()


def test_where_no_reaction_gets_through_words_acknowledge(site, model, gate, telegram, connect, monkeypatch):
    monkeypatch.delattr("swarm.features.chat.platforms.telegram.Telegram.acknowledge")
    model.on("paint it", say("Red.").after(gate))
    connect(telegram)
    telegram.write("paint it")
    eventually(lambda: model.requests)
    assert telegram.ask("no, blue").startswith("Got that.")
