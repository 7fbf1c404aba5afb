"""Settling requests for approval with words and buttons."""

import json

import pytest

from swarm.config.load import load_config
from swarm.features.chat import queries
from swarm.store import outbox
from tests.features.approvals.test_approvals import ran
from tests.features.chat import discord_server
from tests.features.chat.support import SHELL, quiet
from tests.features.chat.telegram_server import ANN, BOB, BOT, GROUP
from tests.support.model import call, say
from tests.support.site import warnings_of
from tests.support.waiting import eventually

RUN = call("shell", command="echo x >> ran")
MANY = {"messages": 100}


@pytest.fixture(autouse=True)
def scripts(model):
    model.on("tidy", RUN, say("All tidy."))
    model.on("twice", RUN, call("shell", command="echo y >> ran"), say("All tidy."))


def request(server, text="tidy", **how):
    server.write(text, **how)
    return server.until("wants to call")[-1]


def as_reply(post):
    chat = {"id": ANN, "type": "private"}
    return {"reply_to_message": {"message_id": 1, "date": 1, "chat": chat, "from": BOT, "text": post.text}}


def test_yes_and_no_settle_the_request_and_are_words_like_any_other_without_one(site, model, telegram, connect):
    connect(telegram, SHELL, approvers=[ANN], rate=MANY)
    for word, runs in ("No.", 0), ("Yes, please!", 1):
        request(telegram)
        telegram.write(word)
        telegram.until("All tidy")
        assert ran(site) == runs
    request(telegram, user=BOB)
    assert "Only an approver" in telegram.ask("yes", user=BOB)
    telegram.write("yes")
    eventually(lambda: model.requests[-1].task == "yes")
    assert ran(site) == 1


@pytest.mark.parametrize(
    ("reply_to", "answer"), [("none", "Withdrawn"), ("post", "Withdrawn"), ("request", "Approved")]
)
def test_a_yes_after_another_post_approves_only_as_a_reply_to_the_request(site, telegram, connect, reply_to, answer):
    connect(telegram, SHELL, approvers=[ANN], busy="queue")
    asked = request(telegram)

    async def post():
        await site.node.store.write(outbox.add, queries.destination("chat", str(ANN)), "text", b"Shall I refund it?")

    site.inside(post())
    other = telegram.until("refund")[-1]
    assert answer in telegram.ask("yes", **{"none": {}, "post": as_reply(other), "request": as_reply(asked)}[reply_to])
    quiet(site)
    assert ran(site) == (answer == "Approved")


@pytest.mark.both_stores
@pytest.mark.parametrize("busy", ["steer", "queue"])
def test_a_correction_withdraws_the_request_and_is_read(site, model, telegram, connect, busy):
    connect(telegram, SHELL, approvers=[ANN], busy=busy)
    asked = request(telegram)
    assert "Withdrawn" in telegram.ask("No, not that one!")
    quiet(site)
    told = model.requests[-1].raw.decode()
    assert "so it is withdrawn" in told and "No, not that one!" in told and len(site.ask("runs")) == 1
    telegram.write("yes", **as_reply(asked))
    telegram.until("No request")
    telegram.ask("yes")
    quiet(site)
    assert ran(site) == 0


def test_a_child_whose_request_is_withdrawn_reads_the_correction_too(site, model, telegram, connect):
    model.on("hand over", call("delegate", task="tidy"), say("Handed."))
    connect(telegram, SHELL, approvers=[ANN])
    request(telegram, "hand over")
    assert "Withdrawn" in telegram.ask("Leave it be")
    quiet(site)
    assert ["Leave it be" in each.raw.decode() for each in model.requests] == [False, False, True, True]
    assert ran(site) == 0


def test_in_a_group_another_members_message_leaves_a_request_standing(site, telegram, connect):
    connect(telegram, SHELL)
    request(telegram, "@swarm_bot tidy", chat=GROUP)
    assert "once shell is settled" in telegram.ask("@swarm_bot hello", chat=GROUP, user=BOB)
    assert "Withdrawn" in telegram.ask("@swarm_bot not that", chat=GROUP)


def test_a_vague_assent_leaves_the_request_open(site, telegram, connect):
    connect(telegram, SHELL, approvers=[ANN])
    request(telegram)
    assert "Not approved yet" in telegram.ask("OK, go ahead") and ran(site) == 0
    assert "Approved" in telegram.ask("yes")


def test_the_owner_is_sent_the_request_of_somebody_who_cannot_approve(site, telegram, connect):
    connect(telegram, SHELL, {"users": {"bob": {"accounts": f"chat:{BOB}", "owner": True}}})
    telegram.ask("/status", user=BOB)
    telegram.write("tidy")
    told = eventually(lambda: [post for post in telegram.posts if post.chat == str(BOB) and '"yes"' in post.text])
    telegram.write("yes", user=BOB)
    eventually(lambda: ran(site))
    assert len(told) == 1 and f"For chat:{ANN}" in told[0].text


def test_a_decision_gets_past_the_rate_limit(site, telegram, connect):
    connect(telegram, SHELL, approvers=[ANN], rate={"messages": 1})
    request(telegram)
    assert "too fast" in telegram.ask("/approve a000000000000")
    assert "Approved" in telegram.ask("yes")


def test_a_request_shows_the_call_then_why_it_is_asked_then_one_line(site, model, telegram, connect):
    model.on("remind", call("schedule", action="set", prompt="Tea", after="1h"))
    connect(
        telegram,
        {"tools": ["schedule"], "untrusted": {"permissions": {"schedule": "ask"}}},
        {"timezone": "Asia/Tokyo"},
        approvers=[ANN],
    )
    asked = request(telegram, "remind", forward_origin={"type": "hidden_user", "sender_user_name": "Mal", "date": 1})
    *_, last_argument, reason, how = asked.text.splitlines()
    assert "null" not in asked.text and '"1h"' in last_argument and reason.endswith("(/new) ends that.")
    assert how.startswith('Say "yes" or "no". (request a') and "Asked" in asked.sent["text"].partition("</pre>")[2]
    assert "First sent Thu 1970-01-01 09:00 JST" in model.requests[0].task


@pytest.mark.parametrize("word", ["/approve", "yes"])
def test_an_approval_that_is_sent_twice_approves_one_call(site, telegram, connect, monkeypatch, word):
    monkeypatch.setattr("swarm.features.chat.decisions.READING_SECONDS", 300)
    connect(telegram, SHELL, approvers=[ANN])
    request(telegram, "twice")
    request(telegram, word)
    assert "too soon" in telegram.ask(word) and ran(site) == 1
    monkeypatch.setattr("swarm.features.chat.decisions.READING_SECONDS", 0)
    telegram.write(word)
    eventually(lambda: ran(site) == 2)


def test_grants_are_given_listed_and_revoked_in_the_users_own_chat(site, telegram, connect, monkeypatch):
    monkeypatch.setattr("swarm.features.chat.decisions.READING_SECONDS", 0)
    connect(telegram, SHELL, approvers=[ANN], rate=MANY)
    for word in "session", "Always":
        request(telegram)
        telegram.write(word)
        telegram.until("All tidy")
        assert telegram.ask("tidy") == "All tidy."
        telegram.ask("/new")
    (grant,) = site.ask("approvals.grants")
    assert telegram.ask("/grants", user=BOB) == "There are no grants."
    assert "/revoke ID" in telegram.ask("/revoke")
    assert "no grant" in telegram.ask(f"/revoke {grant['id']}", user=BOB)
    assert "echo x" in telegram.ask("/grants") and "Revoked" in telegram.ask(f"/revoke {grant['id']}")
    assert request(telegram) and ran(site) == 4


def test_telegrams_buttons(site, telegram, connect):
    connect(telegram, SHELL, approvers=[ANN])
    (buttons,) = json.loads(request(telegram).sent["reply_markup"])["inline_keyboard"]
    assert [each["text"] for each in buttons] == ["Approve", "This session", "Always", "Deny"]
    for _ in range(2):
        number, sender = next(telegram.numbers), {"id": ANN, "is_bot": False, "first_name": "Ann"}
        message = {"message_id": 1, "date": 1, "chat": {"id": ANN, "type": "private"}}
        press = {"id": str(number), "from": sender, "chat_instance": "1", "message": message}
        telegram.updates.append({"update_id": number, "callback_query": press | {"data": buttons[2]["callback_data"]}})
    telegram.until("No request")
    quiet(site)
    assert ran(site) == 1 and len(site.ask("approvals.grants")) == 1


def test_slacks_buttons_in_a_thread(site, slack, connect):
    connect(slack, SHELL, approvers=["UANN"])
    asked = request(slack, "<@UBOT> tidy", channel="CROOM")
    button = asked.sent["blocks"][-1]["elements"][0]
    press = {"type": "block_actions", "user": {"id": "UANN"}, "channel": {"id": "CROOM"}}
    press |= {
        "message": {"ts": "2.1", "thread_ts": asked.sent["thread_ts"]},
        "actions": [button | {"action_ts": "3.1"}],
    }
    slack.deliver(None, type="interactive", payload=press)
    assert {post.chat for post in slack.until("All tidy")} == {asked.chat} and ran(site) == 1


def test_discords_buttons(site, discord, connect):
    connect(discord, SHELL, approvers=[discord_server.ANN])
    (row,) = request(discord).sent["components"]
    discord.press(row["components"][0]["custom_id"])
    discord.until("All tidy")
    assert ran(site) == 1


def test_check_warns_of_a_bridge_on_which_nobody_can_approve(site, telegram):
    def warns(main, users=None, **keys):
        site.configure(main, bridges={"chat": telegram.settings(**keys)}, users=users or {})
        return any("can approve" in each for each in warnings_of(load_config(site.config)))

    assert warns(SHELL) and warns({"untrusted": {"permissions": {"memory": "ask"}}}) and not warns({})
    assert warns(SHELL, {"ann": {"owner": True}}) and not warns(SHELL, approvers=[ANN])
    assert not warns(SHELL, {"ann": {"owner": True, "accounts": ["chat:1"]}})
