"""Kills, lost connections and refusals, against Dovecot and an SMTP server."""

import asyncio
import time
from email.utils import formatdate

import pytest

from swarm.config.load import load_config
from swarm.features.chat import doctor
from swarm.features.chat.platforms.base import AGAIN
from tests.features.attachments.support import read_attached
from tests.features.chat.mail.servers import PASSWORD, Gate, Smtp
from tests.features.chat.mail.support import ANN, text_of
from tests.features.chat.support import quiet, report
from tests.support.model import say
from tests.support.waiting import eventually


def asked(model):
    return sorted(request.task.rpartition("\n")[2] for request in model.requests)


def plain(gate):
    return {"host": "127.0.0.1", "port": gate.port, "tls": "none"}


def test_history_is_skipped_and_new_uids_neither_repeat_nor_lose_mail(site, model, post):
    post.inbox.put(post.letter("history", Date=formatdate(time.time() - 60)))
    post.start()
    post.inbox.put(post.letter("moved in", Date=formatdate(time.time() - 5 * 86_400)), days_ago=5)
    first = post.write("one")
    post.answer(1)
    quiet(site)
    site.stop()
    post.inbox.put(post.letter("two"))
    post.inbox.renumber()
    post.start()
    post.answer(2)
    post.inbox.put(first, post.letter("three"))
    post.answer(3)
    quiet(site)
    assert asked(model) == ["one", "three", "two"]


def test_a_kill_before_the_mark_leaves_one_run_and_a_seen_mail(site, model, dovecot, post):
    with Gate(dovecot, b" STORE ") as gate:
        post.start(own_process=True, imap=plain(gate))
        post.write("one")
        assert gate.held.wait(60) and len(site.ask("runs")) == 1 and post.inbox.unread() == 1
        site.kill()
    post.start()
    eventually(lambda: not post.inbox.unread())
    quiet(site)
    assert len(site.ask("runs")) == 1 and post.smtp.mails


def test_a_file_is_fetched_after_a_kill_although_its_uid_has_changed(site, model, dovecot, post):
    model.on("read this", read_attached, lambda request: say(request.last))
    with Gate(dovecot, b"BODY.PEEK[2]") as gate:
        post.start(own_process=True, imap=plain(gate))
        mail = post.letter("read this")
        mail.add_attachment("Rent: 900", filename="lease.txt")
        post.inbox.put(post.letter("", results=[]), mail)
        assert gate.held.wait(60)
        site.kill()
    post.inbox.renumber()
    post.start()
    assert "Rent: 900" in text_of(post.answer(1))


def test_a_kill_after_the_server_has_taken_a_mail_repeats_it_under_its_id(site, model, post):
    post.smtp.faults.append(("DATA", "hang"))
    post.start(own_process=True)
    post.write("hello")
    post.answer(1)
    site.kill()
    post.start()
    quiet(site)
    assert list(map(text_of, post.smtp.mails)) == ["ok", f"{AGAIN.text}ok"]
    assert len({each["Message-ID"] for each in post.smtp.mails}) == len(model.requests) == 1


def test_a_4xx_is_tried_again_a_5xx_is_given_up_and_a_lost_answer_is_in_doubt(site, post):
    post.smtp.faults += [("RCPT", "450 Greylisted"), ("DATA", "451 Try later")]
    post.start()
    post.write("one")
    assert text_of(post.answer(1)) == "ok" and not post.smtp.faults
    post.smtp.faults += [("RCPT", "550 No such user"), ("DATA", "554 Spam"), ("DATA", "drop")]
    for count in (1, 2):
        post.write("refused")
        eventually(lambda count=count: report(site, "email")["undelivered"] == count)
    post.write("dropped")
    assert text_of(post.answer(3)) == f"{AGAIN.text}ok"


def test_a_line_with_a_dot_does_not_end_a_mail(model, post):
    model.on("dots", say(text := "one\n.\n..\n.two"))
    post.start()
    post.write("dots")
    assert text_of(post.answer(1)) == text


def test_replies_wait_while_the_smtp_password_is_wrong(site, post):
    post.start(smtp=post.settings["smtp"] | {"password": "mistyped", "username": "other"})
    post.write("hello")
    eventually(lambda: post.smtp.logins.count("other") > 4)
    eventually(lambda: "CANNOT SEND: The SMTP server" in site.cli("status").stdout)
    post.configure()
    site.cli("reload")
    assert post.answer(1)["To"] == ANN and not report(site, "email")["undelivered"]


def test_idle_brings_mail_at_once_and_outlives_a_dropped_connection(site, dovecot, post):
    post.start(poll="1h", imap={"host": "127.0.0.1", "port": dovecot.port, "tls": "starttls"})
    (dropped,) = eventually(lambda: dovecot.sessions(post.inbox.address, "IDLE"))
    dropped.kill()
    eventually(lambda: set(dovecot.sessions(post.inbox.address, "IDLE")) - {dropped})
    post.write("hello")
    post.answer(1)
    site.stop()
    eventually(lambda: not dovecot.sessions(post.inbox.address))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, "email knows it as bot"),
        ({"ca_file": None}, "certificate verify failed"),
        ({"password": "mistyped"}, "refuses the login"),
        ({"folder": "Nowhere"}, "Nowhere"),
    ],
)
def test_doctor_tries_both_servers(site, dovecot, post, change, said):
    smtp = Smtp(dovecot, "implicit")
    post.configure(smtp=f"127.0.0.1:{smtp.port}", **change)
    finding = examine(site)
    smtp.stop()
    assert said in finding and PASSWORD not in finding and bool(smtp.logins) == ("knows" in said or "folder" in change)


def test_doctor_names_the_setting_to_mend(site, dovecot, post):
    post.write("hello")
    for change, said in [
        ({}, "knows it as"),
        ({"authserv_id": "mx.other.example"}, "start with 'mx.swarm.example'"),
        ({"imap": f"127.0.0.1:{dovecot.port}"}, "try `tls: starttls`"),
        ({"smtp": f"127.0.0.1:{post.smtp.port}"}, "try `tls: starttls`"),
        ({"ca_file": None}, "set `ca_file`"),
    ]:
        post.configure(**change)
        assert said in examine(site)


def test_a_server_that_offers_no_tls_is_not_given_the_password(site, dovecot, post):
    smtp = Smtp(dovecot, "none")
    post.configure(smtp=post.settings["smtp"] | {"port": smtp.port})
    finding = examine(site)
    smtp.stop()
    assert "STARTTLS" in finding and not smtp.logins


def examine(site):
    (finding,) = asyncio.run(doctor.examine(load_config(site.config), None))
    return f"{finding.detail} {finding.mend}"
