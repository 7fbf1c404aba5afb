"""Driven by OpenAI's own SDK."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from swarm.core.entries import Untrusted
from swarm.core.errors import Refused
from swarm.features.completions.chat import read_chat
from swarm.features.observe import transcript
from swarm.store import journal
from tests.features.http.support import TOKEN, Api
from tests.support.model import Raw, call, say
from tests.support.pictures import picture
from tests.support.waiting import eventually

NARROW = "narrow-0c9a77e2b6aa"


@pytest.fixture
def api(site):
    return Api(site)


def sdk(api, token=TOKEN, retries=0):
    return openai.OpenAI(base_url=f"{api.url}/v1", api_key=token, max_retries=retries, timeout=60)


def user(content):
    return {"role": "user", "content": content}


class Chat:
    """Keeps a history, as a front end does."""

    def __init__(self, client, *messages, **options):
        self.client, self.messages, self.options = client, list(messages), {"model": "main"} | options

    def say(self, content, **options):
        self.messages.append(user(content))
        reply = self.client.chat.completions.create(messages=self.messages, **self.options | options)
        if options.get("stream"):
            self.chunks = list(reply)
            text = "".join(each.choices[0].delta.content or "" for each in self.chunks if each.choices)
        else:
            self.last, text = reply, reply.choices[0].message.content
        self.messages.append({"role": "assistant", "content": text})
        return text


def sessions(site):
    return [run["session"] for run in reversed(site.ask("runs"))]


def test_an_agent_is_a_model_and_a_chat_is_a_session(api, model, site):
    model.on("look", say("Let me see.") + call("list_files"), say("Nothing there.", usage=(70, 5)))
    model.on("more", say("No more.", usage=(100, 7)))
    api.start(agents={"other": {}})
    client = sdk(api)
    assert [each.id for each in client.models.list()] == ["main", client.models.retrieve("other").id]
    chat = Chat(client, {"role": "system", "content": "Be terse."}, temperature=0.3, user="ann")
    text = chat.say("look", stream=True, stream_options={"include_usage": True})
    assert text.endswith("Nothing there.") and text.count("Nothing there.") == 1
    *deltas, last, usage = chat.chunks
    assert "main uses list_files\n" in [getattr(each.choices[0].delta, "reasoning_content", "") for each in deltas]
    assert (last.choices[0].finish_reason, usage.usage.completion_tokens) == ("stop", 15)
    assert chat.say("more") == "No more." and chat.last.usage.total_tokens == 107
    assert len(set(sessions(site))) == 1 and site.ask("runs")[0]["user"] == "ann"
    assert model.requests[-1].results and str(model.requests[-1].messages).count("Be terse.") == 1
    chat.messages[0]["content"] = "Be wordy."
    chat.say("again")
    assert len(set(sessions(site))) == 1 and "Be wordy." in model.requests[-1].last


@pytest.mark.both_stores
def test_an_edited_or_regenerated_history_starts_a_session_with_its_texts_and_marks(api, model, site):
    model.on("first", call("list_files"), say("One."))
    api.start({"untrusted": {"sources": "tool:list_files"}})
    chat = Chat(sdk(api))
    chat.say("first"), chat.say("second")
    for again in ("second", "edited"):
        del chat.messages[2:]
        chat.say(again)
        roles, texts = zip(*((each["role"], each["content"]) for each in model.requests[-1].messages[1:]), strict=True)
        assert roles == ("user", "assistant", "user") and texts[:2] == ("first", "One.") and texts[2].endswith(again)
    chat.say("third")
    a, b, c, d, e = sessions(site)
    assert a == b and d == e and len({a, c, d}) == 3
    assert Untrusted("tool:list_files") in site.entries(d)
    assert "One." in str(list(transcript.messages(site.read(journal.lines_of_run, d))))


@pytest.mark.parametrize("turns", [[say("Hello.")], [call("list_files"), say("Hello.")]], ids=["plain", "tools"])
def test_two_chats_that_open_alike_share_nothing(api, model, site, turns):
    model.on("hi", *turns)
    model.on("I am", say("Noted."))
    api.start()
    ann, bob = Chat(sdk(api)), Chat(sdk(api))
    ann.say("hi"), bob.say("hi"), bob.say("I am Bob"), ann.say("I am Ann"), bob.say("I am still Bob")
    _, _, bobs, anns, again = sessions(site)
    assert bobs == again != anns and not any(each.results for each in model.asked("I am"))
    assert "Bob" not in str(model.requests[-2].messages) and "Ann" not in str(model.requests[-1].messages)


def test_images_and_schemas(api, model):
    class Colour(BaseModel):
        name: str

    model.on("colour", say("red"), say('{"name": "red"}'))
    model.on("satisfy", say('{"name": "red"}'))
    api.start(models={"default": {"images": True}})
    image = {"url": f"data:image/png;base64,{base64.b64encode(picture()).decode()}"}
    parts = [{"type": "text", "text": "colour"}, {"type": "image_url", "image_url": image}]
    with sdk(api).chat.completions.stream(model="main", messages=[user(parts)], response_format=Colour) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == Colour(name="red")
    assert b"data:image/" in model.requests[0].raw
    Chat(sdk(api), user(parts), {"role": "assistant", "content": "Blue."}).say("Sure?")
    assert b"data:image/" in model.requests[-1].raw and "[Attached: image-1.png]" in str(model.requests[-1].messages)


def test_the_sdk_retries_through_a_kill_and_gets_the_one_run(api, model, site, gate):
    model.on("slow", call("list_files"), say("Done.").after(gate))
    api.configure()
    site.serve()
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(Chat(sdk(api, retries=12)).say, "slow")
        eventually(lambda: len(model.requests) == 2)
        site.kill()
        gate.set()
        site.serve()
        assert reply.result() == "Done."
    assert len(site.ask("runs")) == 1 and [each.turn for each in model.requests] == [0, 1, 1]


@pytest.mark.both_stores
def test_a_caller_that_hangs_up_loses_nothing_and_a_key_makes_one_run(api, model, site, gate):
    model.on("slow", say("Done.").after(gate))
    api.start()
    key, body = {"Idempotency-Key": "k1"}, {"model": "main", "messages": [user("slow")], "stream": True}
    with api.open("POST", "/v1/chat/completions", body, key) as response:
        assert b": alive\n" in response
    gate.set()
    for headers in (key, {"X-Stainless-Retry-Count": "1"}):
        assert Chat(sdk(api)).say("slow", extra_headers=headers) == "Done." and len(site.ask("runs")) == 1
    with pytest.raises(openai.ConflictError, match="other messages"):
        Chat(sdk(api)).say("other", extra_headers=key)


def test_a_title_starts_no_run_and_counts_toward_the_caps(api, model, site):
    model.on("title", say("A title", usage=(3000, 5)))
    api.start({"daily": {"tokens": 9000}})
    assert Chat(sdk(api)).say("### Task:\nGenerate a concise title") == "A title"
    assert Chat(sdk(api)).say("title", extra_headers={"X-OpenWebUI-Task": "title_generation"}) == "A title"
    assert Chat(sdk(api), model="main:plain").say("title", stream=True) == "A title"
    assert site.ask("runs") == [] and not any(each.tools for each in model.requests)
    with pytest.raises(openai.RateLimitError, match=r"daily\.tokens"):
        Chat(sdk(api), model="main:plain").say("title")


@pytest.mark.parametrize(("word", "is_run"), [("Yes, please", True), ("no", False), ("yes, but elsewhere", False)])
def test_the_next_message_settles_an_approval_and_a_question(api, model, site, word, is_run):
    model.on("risky", call("shell", command="touch made"), call("ask_user", question="Which?"), say("Done."))
    api.start({"tools": ["shell", "ask_user"]})
    chat = Chat(sdk(api))
    assert "touch made" in chat.say("risky", stream=True)
    assert "> Which?" in chat.say(word)
    assert chat.say("The blue one") == "Done." and model.requests[-1].results[-1] == "The blue one"
    assert (site.workspace / "made").exists() == is_run and len(site.ask("runs")) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_carries_its_runs_warnings(api, model, stream):
    model.on("risky", call("shell", command="touch made"), say("Done."))
    api.start({"tools": ["shell"]})
    create = sdk(api).chat.completions.create
    asking = create(model="main", messages=[user("risky")]).choices[0].message.content
    history = [user("risky"), {"role": "assistant", "content": asking}, user("no")]
    reply = create(model="main", messages=history, stream=stream)
    last = list(reply)[-1] if stream else reply
    assert [each["kind"] for each in last.warnings] == ["approval_denied"]


def test_a_token_without_the_right_settles_nothing_and_keeps_its_user(api, model, site):
    model.on("risky", call("shell", command="touch made"), say("Done."))
    tokens = {"ann": {"token": NARROW, "user": "ann", "agents": "main"}}
    api.start({"tools": ["shell"]}, http={"tokens": tokens}, agents={"other": {}})
    chat = Chat(client := sdk(api, NARROW), user="bob")
    assert "may not approve" in chat.say("risky") and "may not approve" in chat.say("yes")
    (request,) = site.ask("approvals.list")
    site.ask("approvals.approve", id=request["id"])
    assert chat.say("ok") == "Done." and [run["user"] for run in site.ask("runs")] == ["ann"]
    assert [each.id for each in client.models.list()] == ["main"]
    for name in ("other", "other:plain"):
        with pytest.raises(openai.NotFoundError):
            Chat(client, model=name).say("hello")


@pytest.mark.both_stores
def test_a_named_chat_has_one_live_branch_and_outlasts_a_sliding_window(api, model, site):
    model.on("risky", call("shell", command="echo once >> made"), say("Done."))
    api.start({"tools": ["shell"]})
    Chat(sdk(api), extra_headers={"X-Swarm-Chat": "other"}).say("risky")
    for text in ("risky", "risky", "risky, edited"):
        (chat := Chat(sdk(api), extra_headers={"X-Swarm-Chat": "c1"})).say(text)
    assert len(site.ask("approvals.list")) == 2
    del chat.messages[:1]
    assert chat.say("yes") == "Done." and (site.workspace / "made").read_text() == "once\n"
    del chat.messages[:1]
    chat.say("more")
    chat.messages[0]["content"] = "changed"
    chat.say("again")
    *_, before, after, edited = sessions(site)
    assert before == after != edited
    eventually(lambda: [run["status"] for run in site.ask("runs")][-3:] == ["cancelled", "cancelled", "waiting"])


def test_to_submit_is_enough_to_decline_and_to_answer(api, model, site):
    (site.workspace / "a.txt").write_text("one")
    asking = call("shell", command="touch made"), call("ask_user", question="Which?")
    model.on("risky", *asking, call("send_file", path="a.txt"), say("Done."))
    api.start({"tools": ["shell", "ask_user", "send_file"]}, http={"tokens": {"a": {"token": NARROW, "can": "submit"}}})
    chat = Chat(sdk(api, NARROW))
    assert "may not approve" in chat.say("risky") and "> Which?" in chat.say("No, thanks.")
    assert f"[File a.txt: {api.url}/v1/runs/" in chat.say("Blue") and "Blue" in model.requests[-1].results
    assert not (site.workspace / "made").exists()


def test_with_a_response_format_a_request_is_a_refusal(api, model):
    class Count(BaseModel):
        n: int

    model.on("risky", call("shell", command="true"), call("ask_user", question="Which?"), say('{"n": 1}'))
    api.start({"tools": ["shell", "ask_user"]})
    completions, messages = sdk(api).chat.completions, [user("risky")]
    options = {"model": "main", "messages": messages, "response_format": Count}
    messages += [asked := completions.parse(**options).choices[0].message, user("yes")]
    assert "needs an approval" in asked.refusal
    with completions.stream(**options) as stream:
        messages += [asked := stream.get_final_completion().choices[0].message, user("Blue")]
    assert "> Which?" in asked.refusal and completions.parse(**options).choices[0].message.parsed == Count(n=1)


def test_errors_are_the_protocols_own(api, model, site):
    model.on("broken", Raw(json.dumps({"error": {"message": "no"}}), 400))
    model.on("endless", call("list_files"))
    api.start({"budget": {"iterations": 1}})
    with pytest.raises(openai.AuthenticationError) as raised:
        sdk(api, "wrong").models.list()
    assert raised.value.code == "invalid_api_key"
    for options in ({"n": 2}, {"response_format": {"type": "xml"}}, {"user": 7}):
        with pytest.raises(openai.BadRequestError):
            Chat(sdk(api)).say("hello", **options)
    for content in (" ", 7, [{"type": "video"}], [{"type": "image_url", "image_url": {"url": "data:;base64,!"}}]):
        with pytest.raises(openai.BadRequestError):
            Chat(sdk(api)).say(content)
    assert site.ask("runs") == []
    for stream in (False, True):
        with pytest.raises(openai.APIError, match="failed"):
            Chat(sdk(api, retries=2)).say("broken", stream=stream)
    assert (chat := Chat(sdk(api))).say("endless") and chat.last.choices[0].finish_reason == "length"
    assert len(site.ask("runs")) == 3


_VALUES = st.none() | st.integers() | st.sampled_from(["", "a", "data:image/png;base64,AAAA", "data:,"])
_INNER = _VALUES | st.dictionaries(st.sampled_from(["url", "data", "format", "file_data", "filename"]), _VALUES)
_PARTS = st.builds(
    lambda k, v: {"type": k, k: v}, st.sampled_from(["text", "image_url", "input_audio", "file"]), _INNER
)
_ROLES = st.sampled_from(["user", "assistant", "system", "tool", None])


@given(st.lists(st.fixed_dictionaries({"role": _ROLES, "content": _VALUES | st.lists(_PARTS, max_size=2)}), max_size=5))
def test_any_messages_are_refused_or_alternate(messages):
    try:
        chat = read_chat([*messages, user("last")], "")
    except Refused:
        return
    assert [turn.role for turn in chat.history] == ["user", "assistant"] * (len(chat.history) // 2)
    assert all(chat.history_texts) and chat.latest.text.endswith("last")
