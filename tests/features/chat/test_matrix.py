"""Against a real Synapse."""

from urllib.parse import quote

import pytest
from aiohttp import web

from swarm.features.chat.platforms.matrix.adapter import _EVENTS
from tests.features.attachments.support import read_lease, send_back
from tests.features.chat.support import prompts, quiet, report
from tests.features.chat.synapse import User
from tests.support import documents
from tests.support.model import call, say
from tests.support.pictures import images_in, is_upright, photo
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow
_REACTIONS = quote('{"types":["m.reaction"]}')


def test_a_daemon_that_is_killed_mid_reply_answers_once(site, model, gate, matrix):
    parts = [letter * 15_000 for letter in "abc"]
    model.on("tell me", say("\n\n".join(parts)).after(gate))
    site.serve()
    matrix.ann.write(room := matrix.open(), "tell me")
    eventually(lambda: model.requests and True in matrix.gate.typing)
    matrix.gate.faults += [None, "hang"]
    gate.set()
    matrix.answers(room, 2)
    site.kill()  # Synapse has the second part, and the daemon cannot know
    site.start()
    quiet(site)
    assert [each["body"] for each in matrix.ann.heard(room, matrix.bot)] == parts
    assert matrix.gate.attempts == 4 and len(site.ask("runs")) == 1


def test_a_photo_and_a_pdf_go_in_and_through_two_kills_a_file_comes_back_once(site, model, gate, matrix):
    model.on("sign this", read_lease, lambda request: send_back(request).after(gate), say("Signed."))
    site.serve()
    matrix.ann.upload(room := matrix.open(), "IMG_1.jpg", photo(), "m.image", info={"mimetype": "image/jpeg"})
    matrix.answers(room, 1)
    matrix.ann.upload(room, "lease.pdf", pdf := documents.pdf("Rent: 900"), caption="sign this")
    eventually(lambda: len(model.requests) == 3)
    site.kill()  # while the model thinks
    matrix.gate.faults += [None, "hang"]
    gate.set()
    site.serve()
    matrix.answers(room, 3)
    site.kill()  # Synapse has the file, and the daemon cannot know
    site.serve()
    quiet(site)
    *texts, file = matrix.ann.heard(room, matrix.bot)
    assert [each["body"] for each in texts] == ["ok", "Signed."] and matrix.gate.attempts == 4
    assert (file["msgtype"], file["info"]["mimetype"], matrix.ann.download(file)) == ("m.file", "application/pdf", pdf)
    assert [is_upright(*images_in(request)) for request in model.requests] == [True] * 5
    assert model.requests[-1].results[0] == "[Page 1 of 1]\nRent: 900"


def test_history_is_skipped_at_the_first_sync_only(site, model, matrix, monkeypatch):
    monkeypatch.setattr("swarm.features.chat.platforms.matrix.adapter._PAGE", 3)
    monkeypatch.setitem(_EVENTS, "limit", 3)
    room = matrix.ann.room(matrix.bot)
    matrix.bot.call("POST", f"join/{room}", {})
    matrix.ann.write(room, "long ago")
    site.start()
    eventually(lambda: report(site)["connected"])
    matrix.ann.write(room, "!new")
    matrix.answers(room, 1)
    quiet(site)
    site.stop()
    matrix.ann.write(room, "meanwhile")
    for _ in range(7):  # more than a sync and a page hold
        matrix.ann.write(room, "noise", msgtype="m.notice")
    site.start()
    matrix.answers(room, 2)
    quiet(site)
    assert [each["body"] for each in matrix.ann.heard(room, matrix.bot)] == ["This is a new conversation.", "ok"]
    assert prompts(model) == ["meanwhile"]


def test_a_group_is_answered_when_mentioned_in_its_thread_and_without_pings(site, model, synapse, matrix):
    model.on("news", say("**Hi** @room <b>"))
    site.start()
    room = matrix.open(User(synapse, "bob"))
    root = matrix.ann.write(room, "just talk")
    matrix.ann.write(room, "odd", **{"m.mentions": {}, "m.relates_to": "x"})
    matrix.gate.faults.append(
        web.json_response({"errcode": "M_LIMIT_EXCEEDED", "error": "Slow", "retry_after_ms": 50}, status=429)
    )
    thread = {"rel_type": "m.thread", "event_id": root}
    matrix.ann.write(room, "any news?", **{"m.mentions": {"user_ids": [matrix.bot.id]}, "m.relates_to": thread})
    (answer,) = matrix.answers(room, 1)
    assert (answer["msgtype"], answer["m.mentions"], answer["m.relates_to"]["event_id"]) == ("m.notice", {}, root)
    assert answer["formatted_body"] == "<b>Hi</b> @room &lt;b&gt;" and len(model.requests) == 1


def test_files_are_taken(site, matrix):
    site.start()
    address = matrix.ann.call("POST", "upload", b"data", api="media")["content_uri"]
    matrix.ann.write(room := matrix.open(), "a.txt", msgtype="m.file", url=address)
    matrix.answers(room, 1)
    assert [path.read_bytes() for path in site.workspace.glob("attachments/*-a.txt")] == [b"data"]


def test_a_stranger_can_pair_in_private_but_not_draw_the_bot_into_a_room(site, synapse, matrix):
    site.start()
    eve = User(synapse, "eve")
    hall = eve.room(matrix.bot)
    eve.write(room := matrix.open(host=eve, is_direct=True), "hello")
    assert "swarm pair" in matrix.answers(room, 1, eve)[0]["body"] and matrix.bot.id not in eve.members(hall)
    (finding,) = [each for each in site.ask("daemon.doctor") if each["check"] == "bridge chat"]
    assert matrix.bot.id in finding["detail"]


def test_a_room_that_cannot_be_joined_holds_up_no_other(site, matrix):
    matrix.gate.dead_room = matrix.ann.room(matrix.bot)
    site.start()
    matrix.ann.write(room := matrix.open(), "hello")
    assert matrix.answers(room, 1)[0]["body"] == "ok" and matrix.bot.id not in matrix.ann.members(matrix.gate.dead_room)


def test_a_reply_brings_its_quote_and_a_thread_its_first_message(site, model, synapse, matrix):
    site.start()
    room = matrix.open(bob := User(synapse, "bob"))
    dinner, mention = bob.write(room, "Dinner on Friday"), {"m.mentions": {"user_ids": [matrix.bot.id]}}
    link = {"format": "org.matrix.custom.html", "formatted_body": '<a href="https://example.org/?a&amp;b">note</a> it'}
    matrix.ann.write(room, "note it", **mention, **link, **{"m.relates_to": {"m.in_reply_to": {"event_id": dinner}}})
    matrix.answers(room, 1)
    thread = {
        "rel_type": "m.thread",
        "event_id": dinner,
        "is_falling_back": True,
        "m.in_reply_to": {"event_id": dinner},
    }
    for count, relation in enumerate([thread, thread, {"m.in_reply_to": {"event_id": "$gone"}}], 2):
        matrix.ann.write(room, "when?", **mention, **{"m.relates_to": relation})
        matrix.answers(room, count)
    told = [request.task for request in model.requests]
    assert ["> Dinner on Friday" in each for each in told] == [True, True, False, False]
    assert "from bob" in told[0] and told[0].endswith("(note: https://example.org/?a&b)") and "no text" in told[3]


def test_progress_is_an_edit_and_a_message_during_a_run_gets_a_reaction(site, model, gate, matrix):
    model.on("dig", say("Gold.").after(gate))
    site.config.write_text(site.config.read_text().replace("platform:", "progress: 100ms\n    platform:"))
    site.start()
    matrix.ann.write(room := matrix.open(), "dig")
    assert matrix.answers(room, 1)[0]["body"].startswith("Working")
    steer = matrix.ann.write(room, "dig deeper")
    (reaction,) = eventually(
        lambda: matrix.ann.call("GET", f"rooms/{room}/messages?dir=b&filter={_REACTIONS}")["chunk"]
    )
    assert reaction["content"]["m.relates_to"]["event_id"] == steer
    gate.set()
    eventually(lambda: "Worked: 2 steps" in str(matrix.ann.heard(room, matrix.bot)[-1].get("m.new_content")))


def test_a_reaction_settles_the_request_that_it_is_on(site, model, matrix):
    bridge = {"platform": "matrix", "url": matrix.gate.url, "token": matrix.bot.token, "approvers": matrix.ann.id}
    site.configure({"tools": ["shell"]}, bridges={"chat": bridge})
    model.on("tidy", call("shell", command="echo x >> ran"), say("All tidy."))
    site.start()
    own = matrix.ann.write(room := matrix.open(), "tidy")

    def offered():
        events = matrix.ann.call("GET", f"rooms/{room}/messages?dir=f&limit=50&filter={_REACTIONS}")["chunk"]
        return events[1:] and [each["content"]["m.relates_to"] for each in events]

    yes, no = eventually(offered)
    assert (yes["key"], no["key"]) == ("👍", "👎")
    for reaction in no | {"event_id": own}, yes | {"key": "👍\ufe0f"}:
        matrix.ann.write(room, "", kind="m.reaction", **{"m.relates_to": reaction})
    assert matrix.answers(room, 3)[-1]["body"] == "All tidy." and (site.workspace / "ran").exists()
