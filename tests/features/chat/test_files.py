"""Images and voice notes that come in, and files that go out."""

import pytest

from tests.features.chat.support import quiet
from tests.features.chat.telegram_server import error
from tests.support.model import call, say
from tests.support.pictures import images_in, is_upright, photo, picture
from tests.support.transcriber import Transcriber
from tests.support.waiting import eventually

SEES = {"models": {"default": {"images": True}}}
REPORT = "report.bin", bytes(range(256)) * 100


@pytest.fixture(params=["telegram", "slack", "discord"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def sending(site, model):
    (site.workspace / REPORT[0]).write_bytes(REPORT[1])
    model.on("the report", call("send_file", path=REPORT[0]), say("Here."))


def post_file(server, name, data, media_type):
    """With no text, as each platform delivers it."""
    server.files["f"], url, size = data, f"{server.url}/f/f", len(data)
    match server.settings()["platform"]:
        case "telegram":
            file = {"file_id": "f", "file_unique_id": "f", "file_size": size}
            voice, sizes = file | {"duration": 1, "mime_type": media_type}, [file | {"width": 1, "height": 1}]
            server.write(None, **{"photo": sizes} if "image" in media_type else {"voice": voice})
        case "slack":
            file = {"name": name, "size": size, "mimetype": media_type, "url_private_download": url}
            server.write("", subtype="file_share", files=[file])
        case "discord":
            file = {"id": "1", "filename": name, "size": size, "url": url, "proxy_url": url, "content_type": media_type}
            server.write("", attachments=[file])


def test_a_photo_is_seen_and_a_voice_note_heard(model, server, connect):
    with Transcriber() as transcriber:
        connect(server, top=SEES | {"transcription": transcriber.settings()})
        post_file(server, "image", photo((400, 300)), "image/jpeg")
        assert server.next().text == "ok" and is_upright(*images_in(model.requests[0]))
        post_file(server, "clip.webm", b"Buy milk.", "audio/webm")
        assert server.next().text == "ok" and model.requests[1].last.endswith("\nBuy milk.")


def test_without_transcription_the_user_is_told(telegram, connect):
    connect(telegram)
    post_file(telegram, "", b"Buy milk.", "audio/ogg")
    assert telegram.next().text == "I cannot listen to voice.ogg: `transcription` is not configured."


def test_a_photo_steers_a_run_or_answers_its_question(site, model, gate, telegram, connect):
    model.on("check", call("list_files").after(gate), call("ask_user", question="Which?"), say("Seen."))
    connect(telegram, {"tools": ["files", "ask_user"]}, SEES)
    telegram.write("check")
    eventually(lambda: model.requests)
    telegram.upload("a.png", picture("red"))
    eventually(lambda: site.read(lambda tx: tx.value("SELECT unread FROM runs")))
    gate.set()
    assert "Which?" in telegram.next().text
    telegram.upload("b.png", picture("blue"))
    assert telegram.next().text == "Seen." and [len(images_in(each)) for each in model.requests] == [0, 1, 2]


def test_a_file_follows_the_answer(sending, server, connect):
    connect(server)
    assert server.ask("the report") == "Here."
    assert (post := server.next()).file == REPORT and post.chat == server.posts[0].chat


def test_an_upload_in_doubt_is_treated_as_text_is(site, sending, server, connect):
    connect(server)
    server.faults += [None, "hang"]
    server.write("the report")
    eventually(lambda: len(server.posts) == 2)
    site.stop()
    site.start()
    quiet(site)
    again = [] if server.settings()["platform"] == "discord" else ["(Sent again: this may have reached you already.)"]
    assert server.texts == ["Here.", "", *again] and server.posts[-1].file == REPORT


def test_images_go_as_photos_if_they_can_and_a_refused_file_stops_no_other(site, model, telegram, connect):
    files = {"empty.txt": b"", "chart.png": picture(), "strip.png": picture(size=(900, 10))}
    for name, data in files.items():
        (site.workspace / name).write_bytes(data)
    model.on("charts", *(call("send_file", path=name) for name in files), say("[SILENT]"))
    connect(telegram)
    assert telegram.ask("charts").startswith(
        "I could not send empty.txt: Telegram: File must be non-empty. `swarm show"
    )
    assert "photo" in telegram.next().sent and telegram.next().file == ("strip.png", files["strip.png"])


def test_a_file_that_never_gets_through_frees_its_chat(sending, telegram, connect):
    connect(telegram, in_doubt="repeat")
    telegram.faults += [None, *(error(502, "Bad Gateway") for _ in range(9))]
    telegram.write("the report")
    assert [post.file for post in telegram.until("I could not send report.bin")] == [None, None]


def test_a_slack_app_without_the_scope_says_so(sending, slack, connect):
    slack.may_upload = False
    connect(slack)
    slack.write("the report")
    assert len(slack.until("lacks the scope files:write")) == 2


def test_a_resumed_run_does_not_send_its_file_again(site, sending, telegram, connect):
    connect(telegram, {"budget": {"iterations": 1}})
    assert "ran out of budget" in telegram.ask("the report") and telegram.next().file == REPORT
    telegram.write("/continue")
    eventually(lambda: sum("ran out of budget" in text for text in telegram.texts) == 2)
    quiet(site)
    assert [post.file for post in telegram.posts if post.file] == [REPORT]
