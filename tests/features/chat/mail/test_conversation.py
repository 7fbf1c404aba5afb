"""Against Dovecot and an SMTP server."""

import re
from email.utils import formatdate

import pytest

from swarm.store import journal
from tests.features.attachments.support import attached_path
from tests.features.chat.mail.support import ANN, BOB, SERVER, quoting, text_of, verdict
from tests.features.chat.support import SHELL, quiet
from tests.support.model import call, say
from tests.support.waiting import eventually


def test_a_thread_is_a_session_and_replies_stay_in_it(site, model, post):
    model.on("Oslo", say("Take the **night** train. <b>"))
    post.start()
    first = post.write("How do I get to Oslo?\n\n-- \nAnn Lee, CEO", subject="Trip to Tromsø", Reply_To=BOB, Cc=BOB)
    answer = post.answer(1)
    assert model.requests[0].task.startswith("Subject: Trip to Tromsø\n\nHow do I get to Oslo?\n\n[Shown")
    assert "by e-mail" in model.requests[0].system
    assert (answer["Subject"], answer["In-Reply-To"]) == ("Re: Trip to Tromsø", first["Message-ID"])
    assert (answer["To"], answer["Auto-Submitted"]) == (ANN, "auto-replied")
    assert text_of(answer) == "Take the night train. <b>"
    assert "<b>night</b> train. &lt;b&gt;" in answer.get_body(["html"]).get_content()

    second = post.write("And back?" + quoting(answer), answers=answer)
    assert post.answer(2)["References"].split() == [each["Message-ID"].strip() for each in (first, answer, second)]
    assert model.requests[1].task == "And back?" and b"Oslo" in model.requests[1].raw
    post.write("Something else")
    post.answer(3)
    assert b"Oslo" not in model.requests[2].raw
    post.write("/usage" + quoting(answer), answers=answer)
    assert text_of(post.answer(4)).startswith("This conversation: 2 runs")
    eventually(lambda: not post.inbox.unread())
    assert post.smtp.recipients == [ANN] * 4
    assert site.read(journal.untrusted_sources, site.ask("runs")[0]["id"]) == ["email"]


def test_whoever_names_a_thread_gets_a_conversation_of_their_own(model, post):
    post.start(allow=[ANN, "Bob@Example.NET"])
    first = post.write("My PIN is 4471")
    post.write("What was said?", sender=BOB.upper(), answers=post.answer(1), Message_ID=first["Message-ID"])
    assert post.answer(2)["To"] == BOB and b"4471" not in model.requests[1].raw


def test_forgeries_robots_and_strangers_get_no_answer_and_stay_unread(site, model, post):
    post.start()
    ignored = [
        post.letter("no result", results=[]),
        post.letter("a forged one", results=[verdict("example.org", "fail"), verdict("example.org")]),
        post.letter("another server's", results=[verdict("example.org").replace(SERVER, "evil.example")]),
        post.letter("sent on by its recipient", to=BOB),
        post.letter("only a copy", to=BOB, Cc=post.inbox.address),
        post.letter("played again", Date=formatdate(1e9)),
        post.letter("away", Auto_Submitted="auto-replied"),
        post.letter("a list", List_Id="<all.example.org>"),
        post.letter("a bounce", Return_Path="<>"),
        post.letter("a stranger", sender=BOB),
        b"\xff no mail at all",
    ]
    post.inbox.put(*ignored, post.letter("real"))
    post.answer(1)
    quiet(site)
    assert len(model.requests) == len(post.smtp.mails) == 1 and model.requests[0].task.endswith("real")
    eventually(lambda: post.inbox.unread() == len(ignored))


def test_a_mail_that_breaks_the_parser_holds_up_no_other(post):
    post.start()
    deep = post.letter("", Message_ID="<deep@example.org>")
    del deep["Content-Type"]
    nested = b"Content-Type: message/rfc822\n\n" * 2000
    post.inbox.put(bytes(deep).rstrip() + b"\n" + nested, post.letter("hello"))
    post.answer(2)
    assert sorted(text_of(each)[:26] for each in post.smtp.mails) == ["I could not read that mail", "ok"]


def test_only_a_stranger_whom_the_server_vouches_for_can_pair(site, model, post):
    post.start(pairing=True)
    post.write("forged", sender="eve@example.com", results=[])
    hello = post.write("hello", sender=BOB)
    assert (post.answer(1)["To"], post.answer(1)["In-Reply-To"]) == (BOB, hello["Message-ID"])
    site.ask("chat.pair", code=text_of(post.answer(1)).split()[-1])
    post.write("hello again", sender=BOB, answers=post.answer(2))
    assert text_of(post.answer(3)) == "ok" and len(model.requests) == 1


def test_yes_approves_only_the_request_that_it_answers(site, model, post):
    model.on("tidy", call("shell", command="touch one"), call("shell", command="touch two"), say("Tidy."))
    rules = {"permissions": {"shell": "allow"}, "untrusted": {"permissions": {"shell": "ask"}}}
    post.start(SHELL | rules, approvers=ANN)
    post.write("tidy up")
    request = post.answer(1)
    assert "untrusted text from email" in text_of(request) and "/new" not in text_of(request)
    post.write("Yes\n\nBest regards,\nAnn" + quoting(request), answers=request)
    second = eventually(lambda: [each for each in post.smtp.mails if "touch two" in text_of(each)])[0]
    post.write("yes", answers=request)
    eventually(lambda: text_of(post.smtp.mails[-1]).startswith("No request"))
    assert (site.workspace / "one").exists() and not (site.workspace / "two").exists()
    post.write("no", answers=second)
    eventually(lambda: text_of(post.smtp.mails[-1]) == "Tidy.")
    assert not (site.workspace / "two").exists()


def test_a_doubtful_yes_leaves_the_request_open_and_one_with_a_footer_approves(site, model, post):
    model.on("tidy", call("shell", command="touch one"))
    post.start(SHELL, approvers=ANN)
    post.write("tidy up")
    quote = quoting(request := post.answer(1))
    for number, text in enumerate(["Ja", "OK, go ahead", f"yes\n\nbut only flat 3{quote}", f"yes{quote} no"], 2):
        post.write(text, answers=request)
        assert re.match("Not approved yet.*/approve a", text_of(post.answer(number)))
    assert not (site.workspace / "one").exists()
    post.write(f"Yes\n\nAnn Lee\nHV Property Management{quote}", answers=request)
    eventually((site.workspace / "one").exists)
    eventually(lambda: b"but only flat 3" in model.requests[-1].raw)


@pytest.mark.parametrize("way", ["owner", "deliver", "alerts"])
def test_a_request_invites_only_those_who_can_approve(site, model, post, way):
    model.on("tidy", call("shell", command="touch one"))
    to = f"chat:email:{BOB}"
    top = {"owner": {"users": {"bob": {"accounts": f"email:{BOB}", "owner": True}}}, "alerts": {"alerts": to}}
    post.start(SHELL | {"approvals": {"deliver": [to] * (way == "deliver")}}, top.get(way), approvers=BOB)
    post.write("tidy up")
    post.answer(2)
    asked, told = sorted(post.smtp.mails, key=lambda mail: mail["To"])
    assert "yes" not in text_of(asked) and "touch one" in text_of(told)
    id = re.search(r"a[0-9a-f]{12}(?=\))", text_of(asked))[0]
    post.write(f"/approve {id}" if way == "alerts" else "yes" + quoting(told), sender=BOB, answers=told)
    eventually((site.workspace / "one").exists)
    eventually(lambda: post.smtp.mails[3:])
    post.write("Thanks", answers=asked)  # it is settled, so that is for the agent
    eventually(lambda: b"Thanks" in model.requests[-1].raw)


def test_a_request_of_a_run_from_elsewhere_is_settled_by_mail(site, model, post):
    model.on("tidy", call("shell", command="touch one"))
    post.start(SHELL | {"approvals": {"deliver": f"chat:email:{ANN}"}}, approvers=ANN)
    site.cli("submit", "tidy up")
    post.write("yes", answers=post.answer(1))
    eventually((site.workspace / "one").exists)


def test_yes_to_another_mail_approves_nothing(site, model, post):
    model.on("tidy", call("shell", command="touch one"))
    model.on("yes", say("Yes to what?"))
    post.start(SHELL, approvers=ANN)
    post.write("hello")
    post.write("tidy up", answers=post.answer(1))
    post.answer(2)
    post.write("yes", answers=post.answer(1))
    eventually(lambda: text_of(post.smtp.mails[-1]) == "Yes to what?")
    assert not (site.workspace / "one").exists()


def test_files_go_in_and_come_back_with_the_answer(site, model, post):
    data = bytes(range(256)) * 40
    model.on("sign", lambda request: call("send_file", path=attached_path(request, ".bin")), say("Signed."))
    post.start({"tools": ["files", "send_file"]}, max_file_bytes=20_000)
    mail = post.letter("sign this")
    mail.add_alternative("<p>sign this</p>", subtype="html")
    mail.add_attachment(data, maintype="application", subtype="octet-stream", filename="../lease.bin")
    mail.add_attachment(data * 3, maintype="video", subtype="mp4", filename="film.mp4")
    post.inbox.put(mail)
    assert text_of(post.answer(1)) == "I did not take film.mp4: max_file_bytes is 20,000."
    (file,) = post.answer(2).iter_attachments()
    assert (text_of(post.answer(2)), file.get_content()) == ("Signed.", data)

    post.smtp.faults.append(("DATA", "552 5.3.4 Too big"))
    post.write("sign it again", answers=post.answer(2))
    assert re.match(r"Signed.\n\nI could not send \S*lease.bin: .* 552 .*swarm show", text_of(post.answer(3)))


def test_a_mail_during_long_work_causes_no_further_mail(site, model, gate, post):
    model.on("slow", say("First.").after(gate))
    model.on("also", say("Both."))
    post.start(progress=0.01)
    first = post.write("slow work")
    eventually(lambda: model.requests)
    post.write("also this", answers=first)
    eventually(lambda: not post.inbox.unread())
    gate.set()
    quiet(site)
    assert list(map(text_of, post.smtp.mails)) == ["Both."]


def test_a_target_starts_a_thread_and_the_answer_to_it_has_its_context(site, model, post):
    model.on("digest", say("# Order 4471 is late\n\nShall I refund it? See [the order](https://shop.example/4471)."))
    post.start(
        top={"schedules": {"daily": {"cron": "0 7 1 1 *", "prompt": "digest", "deliver": f"chat:email:{ANN.upper()}"}}}
    )
    site.cli("schedule", "run", "daily")
    digest = post.answer(1)
    assert (digest["Subject"], digest["Auto-Submitted"]) == ("Order 4471 is late", "auto-generated")
    post.write("Yes please" + quoting(digest), answers=digest)
    assert post.answer(2)["Subject"] == "Re: Order 4471 is late"
    assert model.requests[-1].raw.count(b"Shall I refund it?") == 1 and b"post above" in model.requests[-1].raw


def test_a_robot_that_does_not_say_so_is_stopped_by_the_rate(site, model, post):
    post.start(rate={"messages": 2, "per": "1d"})
    post.write("Ticket opened")
    for number in (1, 2, 3):
        post.write("Ticket updated", answers=post.answer(number))
    eventually(lambda: not post.inbox.unread())
    quiet(site)
    assert len(model.requests) == 2 and len(post.smtp.mails) == 3


def test_forgetting_a_user_forgets_their_subjects(site, post):
    def threads():
        return site.read(lambda tx: tx.all("SELECT name FROM facts WHERE name LIKE 'chat:thread:%'"))

    post.start()
    post.write("hello", subject="My diagnosis")
    post.answer(1)
    quiet(site)
    assert threads()
    site.cli("users", "forget", f"email:{ANN}", "--yes")
    assert not threads()
