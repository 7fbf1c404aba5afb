import pytest
from aiohttp import web

from tests.support.pictures import attachment
from tests.support.transcriber import Transcriber
from tests.support.waiting import free_port

NOTE = attachment("Voice message", b"Buy milk.", media_type="audio/ogg; codecs=opus")


@pytest.fixture
def transcriber(monkeypatch):
    monkeypatch.setattr("swarm.features.attachments.transcription.backoff", lambda *_, **__: 0)
    with Transcriber() as server:
        yield server


def told(site, **settings):
    site.configure(**settings)
    site.start()
    assert site.run("", attachments=[NOTE])["status"] == "completed"
    assert [path.read_bytes() for path in site.workspace.glob("attachments/*")] == [b"Buy milk."]
    return site.model.requests[0].last


def test_a_voice_note_becomes_text_in_spite_of_a_passing_fault(site, transcriber):
    transcriber.faults += [web.Response(status=429), "drop"]
    assert told(site, transcription=transcriber.settings(language="en")).endswith("these are its words:]\nBuy milk.")
    assert transcriber.posts[-1] == {"model": "whisper-1", "language": "en"} and transcriber.attempts == 3


def test_without_an_endpoint_the_model_is_to_say_so(site):
    assert "You cannot hear it: `transcription` is not configured. Say so" in told(site)


@pytest.mark.parametrize(
    ("keys", "fault", "why"),
    [
        ({"api_key": "sk-wrong-secret"}, None, "answered 401"),
        ({"timeout": 0.2}, "hang", "transcription.timeout (0.2 s)"),
        ({}, web.Response(text="<html>"), "has no `text`"),
        ({"base_url": f"http://127.0.0.1:{free_port()}"}, None, "cannot be reached"),
    ],
    ids=range(4),
)
def test_a_failure_costs_only_the_words(site, transcriber, keys, fault, why):
    transcriber.faults.append(fault)
    said = told(site, transcription=transcriber.settings(**keys))
    assert why in said and "-secret" not in said


def test_an_empty_recording_is_not_sent(site, transcriber):
    site.configure(transcription=transcriber.settings())
    site.start()
    site.run("", attachments=[attachment("a.ogg", b"")])
    assert "the file is empty" in site.model.requests[0].last and not transcriber.attempts
