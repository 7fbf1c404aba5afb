"""Real mail servers on loopback: Dovecot for IMAP and aiosmtpd for SMTP, both with TLS and a login."""

import asyncio
import email
import email.policy
import grp
import imaplib
import os
import pwd
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.waiting import eventually, free_port, program

PASSWORD = "s3cret mail-word"
_CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap
listen = 127.0.0.1
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
mail_location = maildir:~
mail_fsync = never
mailbox_idle_check_interval = 1s
auth_failure_delay = 0
verbose_proctitle = yes
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
  default_fields = uid={user} gid={group} home={folder}/mail/%u
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""
ACCOUNTS = [f"bot{number}@swarm.example" for number in range(200)]


class Dovecot:
    """It refuses to keep mail as root, and `nobody` cannot reach pytest's folders."""

    def __init__(self):
        command, self.folder = program("dovecot"), Path(tempfile.mkdtemp(prefix="dovecot"))
        user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        self._owner = user.pw_uid, user.pw_gid
        self.port, self.tls_port, self.accounts = free_port(), free_port(), iter(ACCOUNTS)
        authority, self.ca_file = trustme.CA(), self.folder / "ca.pem"
        self.certificate = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(self.ca_file)
        self.certificate.private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        names = {"user": user.pw_name, "group": grp.getgrgid(user.pw_gid).gr_name}
        (self.folder / "conf").write_text(_CONFIG.format(**names, **vars(self)))
        (self.folder / "users").write_text("".join(f"{each}:{{PLAIN}}{PASSWORD}::::::\n" for each in ACCOUNTS))
        os.chown(self.folder, *self._owner)
        as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        self.process = subprocess.Popen([command, "-F", "-c", self.folder / "conf"], **as_user)
        eventually(lambda: self.process.poll() is not None or self._answers())
        assert self.process.poll() is None

    def _answers(self):
        with suppress(OSError), imaplib.IMAP4("127.0.0.1", self.port):
            return True
        return False

    def sessions(self, address, doing=""):
        """The processes that serve an account."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                found += [child] if address in (title := " ".join(child.cmdline())) and doing in title else []
        return found

    def stop(self):
        for process in [*psutil.Process(self.process.pid).children(), self.process]:
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class Inbox:
    """An account, as the receiving server and its owner's own mail program get at it."""

    def __init__(self, dovecot):
        self.dovecot, self.address = dovecot, next(dovecot.accounts)
        self.maildir = dovecot.folder / "mail" / self.address

    @contextmanager
    def _client(self):
        with imaplib.IMAP4("127.0.0.1", self.dovecot.port) as client:
            client.login(self.address, PASSWORD)
            yield client

    def put(self, *mails, days_ago=0):
        at = imaplib.Time2Internaldate(time.time() - days_ago * 86_400)
        with self._client() as client:
            for mail in mails:
                assert client.append("INBOX", None, at, bytes(mail))[0] == "OK"

    def unread(self):
        with self._client() as client:
            client.select(readonly=True)
            return len(client.search(None, "UNSEEN")[1][0].split())

    def renumber(self):
        """As after a move to another server: the UIDs are new, and nothing is marked as seen."""
        eventually(lambda: not self.dovecot.sessions(self.address))
        for path in (*self.maildir.glob("dovecot.*index*"), self.maildir / "dovecot-uidlist"):
            path.unlink()
        for path in (self.maildir / "cur").iterdir():
            path.rename(self.maildir / "new" / path.name.partition(":")[0])


class Smtp:
    """`faults` befall the next mails: an answer to ("RCPT", …) or ("DATA", …), or after taking one "hang" or "drop"."""

    def __init__(self, dovecot, tls="starttls"):
        self.mails, self.recipients, self.faults, self.port = [], [], deque(), free_port()
        dovecot.certificate.configure_cert(context := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
        security = {
            "starttls": {"tls_context": context, "require_starttls": True, "auth_required": True},
            "implicit": {"ssl_context": context, "auth_require_tls": False},
            "none": {"auth_require_tls": False},
        }[tls]
        self.logins = []
        self._controller = Controller(
            self,
            "127.0.0.1",
            self.port,
            server_hostname="smtp.example",
            ready_timeout=60,
            authenticator=self._log_in,
            **security,
        )
        self._controller.start()

    def _log_in(self, server, session, envelope, mechanism, login):
        self.logins.append(login.login.decode())
        return AuthResult(success=login.password == PASSWORD.encode(), handled=False)

    def _fault(self, step):
        return self.faults.popleft()[1] if self.faults and self.faults[0][0] == step else None

    async def handle_RCPT(self, server, session, envelope, address, options):
        if answer := self._fault("RCPT"):
            return answer
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if (fault := self._fault("DATA")) and fault[0].isdigit():
            return fault
        self.recipients += envelope.rcpt_tos
        self.mails.append(
            email.message_from_bytes(envelope.content.replace(b"\r\n", b"\n"), policy=email.policy.default)
        )
        if fault == "drop":
            server.transport.abort()
        if fault:
            await asyncio.Event().wait()
        return "250 OK"

    def stop(self):
        self._controller.stop()


class Gate:
    """Passes plain IMAP on to Dovecot, but for the first command that has `word`, after which it is silent."""

    def __init__(self, dovecot, word):
        self._behind, self._word, self.held = dovecot.port, word, threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._behind))
                threading.Thread(target=self._pass, args=(near, far, self._word), daemon=True).start()
                threading.Thread(target=self._pass, args=(far, near, None), daemon=True).start()

    def _pass(self, source, sink, word):
        with suppress(OSError), source:
            while data := source.recv(65536):
                if word and word in data and not self.held.is_set():
                    self.held.set()
                else:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
