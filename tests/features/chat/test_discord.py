import time

from swarm.store import kv
from tests.features.chat.discord_server import ANN, BOT, CHANNEL, PRIVATE, answer
from tests.features.chat.support import prompts, quiet, report
from tests.support.model import say
from tests.support.waiting import eventually


def test_2001_characters_are_split_and_nothing_pings(site, model, gate, discord, connect):
    model.on("long", say("x" * 2001).after(gate))
    model.on("ping", say("@everyone <@11> **bold** a_b_c ||x||"))
    connect(discord)
    discord.write("long")
    eventually(lambda: discord.typing == [PRIVATE])
    gate.set()
    assert discord.next().text + discord.next().text == "x" * 2001
    assert discord.ask("ping") == r"@everyone \<@11\> **bold** a\_b\_c \|\|x\|\|"
    assert all(post.sent["allowed_mentions"]["parse"] == [] for post in discord.posts)


def test_a_channel_is_answered_when_it_mentions_the_bot_and_only_once(site, model, discord, connect):
    connect(discord)
    discord.write("just talk", channel=CHANNEL)
    discord.write(f"<@{BOT}> hello", channel=CHANNEL, bot=True)
    discord.deliver(discord.write(f"<@{BOT}> hello", channel=CHANNEL))
    assert discord.next().chat == CHANNEL
    assert "1 run," in discord.ask(f"<@{BOT}> /usage", channel=CHANNEL)
    assert prompts(model) == ["user11 says: hello"]


def test_a_400_is_recorded_and_not_repeated_and_a_nonce_removes_a_duplicate(site, discord, connect):
    connect(discord)
    discord.faults.append(answer({"message": "Invalid Form Body", "code": 50035}, 400))
    discord.write("one")
    eventually(lambda: report(site)["undelivered"] == 1)
    assert discord.attempts == 1
    discord.faults += [answer({"retry_after": 0.05, "global": False}, 429, Via="1.1 google"), "drop"]
    discord.ask("two")
    quiet(site)
    assert (discord.texts, discord.attempts) == (["ok"], 4)


def test_a_session_is_resumed_and_what_came_during_a_restart_is_fetched(site, model, discord, connect):
    connect(discord)
    discord.ask("one")
    discord.run(discord.socket.send_json({"op": 7, "d": None}))
    eventually(lambda: discord.resumes == 1)
    discord.files["a"] = b"data"
    file = {"id": "1", "filename": "a.txt", "size": 4, "url": f"{discord.url}/f/a", "proxy_url": ""}
    discord.ask("two", attachments=[file])
    quiet(site)
    site.stop()
    discord.message("three")
    site.start()
    assert discord.next().text == "ok"
    assert prompts(model) == ["one", "two", "three"] and discord.logins == 2
    assert [path.read_bytes() for path in site.workspace.glob("attachments/*")] == [b"data"]


def test_what_a_stranger_said_is_not_fetched_again_once_they_are_in(site, model, discord, connect):
    connect(discord)
    discord.ask(f"<@{BOT}> one", channel=CHANNEL)
    discord.write(f"<@{BOT}> wipe it all", channel=CHANNEL, user="12")
    discord.ask("two")
    quiet(site)
    site.stop()
    discord.message("three")
    connect(discord, allow=[ANN, "12"])
    discord.next()
    quiet(site)
    assert prompts(model) == ["user11 says: one", "two", "three"]


def test_a_fatal_close_is_final_until_a_reload(site, discord, connect, caplog):
    discord.close_code = 4004
    connect(discord)
    eventually(lambda: caplog.text.count("Discord refuses this bot") > 1)
    assert discord.logins == 1
    discord.close_code = None
    site.ask("daemon.reload")
    assert discord.ask("hello") == "ok"


def test_a_crash_loop_cannot_use_up_the_days_logins(site, discord, connect, caplog):
    connect(discord)
    discord.ask("hello")
    assert site.read(kv.get, "chat:cursor:chat")["logins"] > time.time() + 60

    async def spend():
        await site.node.store.write(kv.put, "chat:cursor:chat", {"logins": time.time() + 900, "chats": {}})

    site.inside(spend())
    site.stop()
    site.start()
    eventually(lambda: "before logging in to Discord again" in caplog.text)
    assert discord.logins == 1
