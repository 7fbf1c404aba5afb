"""Who is let in, and how often."""

import re

import pytest

from swarm.config.bridges import Pairing
from swarm.config.load import load_config
from swarm.core.errors import ConfigError, NotFound, Refused
from swarm.features.chat import pairings
from tests.features.chat.support import quiet
from tests.features.chat.telegram_server import BOB, BOT, EVE, GROUP
from tests.support.model import say
from tests.support.site import toolbox_of


@pytest.mark.both_stores
def test_a_stranger_reaches_the_agent_only_while_paired(site, model, telegram, connect):
    connect(telegram, allow=[])
    code = re.search(r"swarm pair (\S+)", telegram.ask("let me in", user=EVE))[1]
    telegram.write("/status", user=EVE)
    telegram.upload("x.txt", b"x", user=EVE)
    telegram.settle()
    assert not model.requests and not list(site.workspace.iterdir())
    assert [each["user"] for each in site.ask("chat.pairings")] == ["chat:666"]
    assert code.replace("-", "") not in str(site.ask("chat.pairings"))
    assert site.cli("pair", f" {code.lower()}").stdout == "Paired chat:666 (User666).\n"
    assert "You are in" in telegram.next().text
    assert telegram.ask("hello", user=EVE) == "ok"
    with pytest.raises(NotFound):
        site.ask("chat.pair", code=code)
    site.ask("chat.unpair", user="chat:666")
    assert "I do not know you" in telegram.ask("hello", user=EVE)
    assert len(model.requests) == 1


def test_pair_lists_and_revokes_while_the_daemon_is_down(site, telegram, connect):
    connect(telegram)
    code = telegram.ask("hi", user=EVE).split()[-1]
    site.stop()
    assert site.json("pair", code)["paired"]
    assert re.search(r"chat:666 +User666 +paired", site.cli("pair").stdout)
    assert "Revoked" in site.cli("pair", "--revoke", "chat:666").stdout


async def test_codes_expire_and_are_limited(store):
    def offer(user, limits):
        return store.write(pairings.offer, "chat", user, "", user, limits)

    brief = Pairing(expire=1e-6, codes_per_day=2)
    first, second, third = [await offer("eve", brief) for _ in range(3)]
    assert first != second and third is None
    assert await store.write(pairings.confirm, second, brief) is None
    limits = Pairing(pending=2, wrong_codes=3)
    codes = [await offer(user, limits) for user in "aabc"]
    assert [bool(code) for code in codes] == [True, False, True, False]
    for _ in range(2):
        assert await store.write(pairings.confirm, "AAAA-AAAA", limits) is None
    with pytest.raises(Refused, match=r"pairing\.wrong_codes is 3"):
        await store.write(pairings.confirm, codes[0], limits)


def test_bots_strangers_and_group_talk_get_no_answer(site, model, telegram, connect):
    connect(telegram, pairing=False)
    telegram.write("hello", user=EVE)
    telegram.write("@swarm_bot hello", user=EVE, chat=GROUP)
    telegram.write("hello", bot=True)
    telegram.write("write to help@swarm_bot.example", chat=GROUP)
    telegram.write("@Swarm_Bot what time is it?", chat=GROUP)
    assert telegram.next().chat == str(GROUP)
    own = {"message_id": 1, "date": 1, "chat": {"id": GROUP, "type": "supergroup"}, "from": BOT}
    assert telegram.ask("and the date?", user=BOB, chat=GROUP, reply_to_message=own) == "ok"
    assert "2 runs" in telegram.ask("/usage@swarm_bot", chat=GROUP)
    said = [request.task.splitlines()[-1] for request in model.requests]
    assert said == ["User1 says: what time is it?", "User2 says: and the date?"]
    assert len(telegram.posts) == 3


def test_a_user_over_the_rate_is_told_once_and_can_still_stop(site, model, gate, telegram, connect):
    model.on("slow", say("late").after(gate))
    connect(telegram, rate={"messages": 1, "per": "1h"})
    telegram.write("slow")
    assert telegram.ask("/stop") == "Stopped."
    for text in ("two", "three", "four"):
        telegram.upload("a.txt", b"x", caption=text)
    assert "rate.messages is 1" in telegram.next().text
    assert telegram.ask("hello", user=BOB) == "ok"
    quiet(site)
    assert len(telegram.posts) == 3 and not telegram.downloads


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ({"bridges": {"telegram": {}}}, "telegram needs `token`"),
        ({"bridges": {"slack": {"token": "t"}}}, "slack needs `app_token`"),
        ({"bridges": {"telegarm": {}}}, "Did you mean 'telegram'"),
        ({"bridges": {"telegram": {"token": "t", "allow": "*"}}}, "no way to let everybody in"),
        ({"bridges": {"telegram": {"token": "t", "routes": {5: "mian"}}}}, "Did you mean 'main'"),
        ({"bridges": {"matrix": {"token": "t", "url": "example.org"}}}, "whole address"),
        ({"bridges": {name: {"platform": "Telegram", "token": "t"} for name in "ab"}}, "has the token of a"),
        ({"alerts": "chat:nowhere:1"}, "no bridge named 'nowhere'"),
    ],
)
def test_a_wrong_setting_is_named(site, top, message):
    site.configure(**top)
    with pytest.raises(ConfigError, match=message):
        toolbox_of(load_config(site.config))
