from swarm.features.chat.replies import AGAIN
from tests.features.chat.slack_server import elements, error
from tests.features.chat.support import quiet, report
from tests.support.model import say
from tests.support.waiting import eventually


def test_a_mention_that_comes_three_times_is_stored_at_its_ack_and_answered_once(site, model, gate, slack, connect):
    model.on("a < b", say("Yes.").after(gate))
    connect(slack)
    slack.write("just talk", channel="C1")
    slack.write("<@UBOT> hello", channel="C1", bot_id="B1")
    slack.write("hello", user="UBOT")
    slack.write("<@UBOT> hello", channel="C1", type="app_mention", edited={"ts": "1"})
    event = slack.write("<@UBOT> is a &lt; b?", channel="C1")
    assert len(site.ask("runs")) == 1
    slack.deliver(event | {"type": "app_mention"})
    slack.deliver(event, retry_attempt=1, retry_reason="timeout")
    eventually(lambda: slack.reactions == {event["ts"]})
    gate.set()
    quiet(site)
    assert [(post.chat, post.text) for post in slack.posts] == [(f"C1/{event['ts']}", "Yes.")]
    assert len(model.requests) == 1 and not slack.reactions
    slack.next()
    assert "1 run," in slack.ask("<@UBOT> !usage", channel="C1", thread_ts=event["ts"])


def test_a_long_reply_is_split_and_nothing_in_it_pings(site, model, slack, connect):
    model.on("go", say(f"**Hi** <!channel> <@UANN> a_b_c\n\n{'& ' * 3000}\n\n```\nx = 1\n```\n\nThe end"))
    connect(slack)
    slack.write("go")
    posts = slack.until("The end")
    assert "".join(post.text for post in posts).count("&") == 3000
    assert elements(posts[0].sent)[0] == {"type": "text", "text": "Hi", "style": {"bold": True}}
    assert "<!channel> <@UANN> a_b_c" in elements(posts[0].sent)[1]["text"]
    assert "rich_text_preformatted" in str(posts[-1].sent)


def test_errors_are_waited_out_worked_around_or_given_up(site, slack, connect):
    connect(slack)
    slack.faults += [error("ratelimited", 429, **{"Retry-After": "0"}), error("invalid_blocks")]
    assert slack.ask("one") == "ok" and "blocks" not in slack.posts[0].sent
    slack.faults.append(error("channel_not_found"))
    slack.write("two")
    eventually(lambda: report(site)["undelivered"] == 1)
    slack.faults.append("drop")
    slack.write("three")
    quiet(site)
    assert slack.texts == ["ok", "ok", f"{AGAIN.text}ok"] and slack.attempts == 6


def test_a_disconnect_frame_brings_a_new_connection(site, slack, connect):
    connect(slack)
    slack.frame({"type": "disconnect", "reason": "refresh_requested"})
    eventually(lambda: len(slack.sockets) == 2)
    assert slack.ask("hello") == "ok"


def test_files_are_fetched_with_the_token_and_only_from_slack(site, slack, telegram, connect):
    connect(slack)
    slack.files["a"] = b"data"
    assert slack.ask("", subtype="file_share", files=[{"name": "a.txt", "url_private": f"{slack.url}/f/a"}]) == "ok"
    assert [path.read_bytes() for path in site.workspace.glob("attachments/*")] == [b"data"]
    assert "not kept on Slack" in slack.ask("", files=[{"name": "b.txt", "url_private": f"{telegram.url}/b"}])
