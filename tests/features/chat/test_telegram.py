import pytest

from swarm.features.chat.replies import AGAIN
from tests.features.chat.support import quiet
from tests.features.chat.telegram_server import error
from tests.support.model import say
from tests.support.waiting import eventually


def test_emoji_are_split_by_utf16_units_and_markup_is_balanced_in_each_part(site, model, telegram, connect):
    code = "\n".join(f"if a < {n} && b:" for n in range(400))
    model.on("go", say(f"{'😀' * 5000}\n\n**<a@example.com>** 1 < 2 <b> @channel\n\n```python\n{code}\n```\nThe end"))
    connect(telegram)
    telegram.write("go")
    posts = telegram.until("The end")
    text, html = "\n".join(post.text for post in posts), [post.sent["text"] for post in posts]
    assert text.count("😀") == 5000 and code in text and "a@example.com 1 < 2 <b> @\u2060channel" in text
    assert {'<pre><code class="language-python">' in each for each in html if "if a" in each} == {True}


def test_markup_that_is_refused_goes_as_plain_text(site, model, telegram, connect):
    model.on("go", say("**See** [this](https://example.com)"))
    connect(telegram)
    telegram.faults.append(error(400, "Bad Request: can't parse entities"))
    assert telegram.ask("go") == "See this (https://example.com)"
    assert "parse_mode" not in telegram.posts[0].sent


def test_an_update_that_a_restart_left_unconfirmed_is_answered_once(site, model, telegram, connect):
    telegram.confirms = False
    connect(telegram)
    telegram.ask("/new")
    telegram.ask("hello")
    quiet(site)
    site.stop()
    telegram.confirms = True
    site.start()
    telegram.settle()
    quiet(site)
    assert (len(telegram.posts), len(model.requests)) == (2, 1)


def test_update_ids_that_start_anew_are_taken(site, telegram, connect):
    connect(telegram)
    telegram.ask("one")
    telegram.settle()
    telegram.poll_seconds = 0.05
    eventually(lambda: telegram.empty_polls)
    telegram.updates.append(telegram.write("two", hold=True) | {"update_id": 3})
    assert telegram.next().text == "ok"


@pytest.mark.parametrize(("policy", "texts"), [("repeat", ["ok", f"{AGAIN.text}ok"]), ("skip", ["ok"])])
def test_a_send_in_doubt_follows_the_policy(site, telegram, connect, policy, texts):
    connect(telegram, in_doubt=policy)
    telegram.faults.append("drop")
    telegram.ask("hello")
    quiet(site)
    assert telegram.texts == texts


def test_a_restart_goes_on_from_the_part_that_was_being_sent(site, model, telegram, connect):
    model.on("go", say("\n\n".join(letter * 3000 for letter in "abc")))
    connect(telegram)
    telegram.faults += [None, "hang"]
    telegram.write("go")
    eventually(lambda: len(telegram.posts) == 2)
    site.stop()
    site.start()
    quiet(site)
    assert telegram.texts == ["a" * 3000, "b" * 3000, AGAIN.text + "b" * 3000, "c" * 3000]


def test_a_rate_limit_is_waited_out_and_an_upgraded_group_is_followed(site, telegram, connect):
    connect(telegram)
    telegram.faults += [error(429, "Too Many Requests", retry_after=1), error(400, "upgraded", migrate_to_chat_id=-5)]
    assert telegram.ask("hello") == "ok"
    assert (telegram.posts[0].chat, telegram.attempts) == ("-5", 3)
