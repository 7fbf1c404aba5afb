import pytest

from tests.features.chat.mail.servers import PASSWORD, Dovecot, Inbox, Smtp
from tests.features.chat.mail.support import ANN, SERVER, letter
from tests.features.chat.support import report
from tests.support.waiting import eventually


@pytest.fixture(scope="session")
def dovecot():
    server = Dovecot()
    yield server
    server.stop()


class Post:
    """An account with both its servers, and a bridge to them that lets Ann in."""

    def __init__(self, site, dovecot):
        self.site, self.inbox, self.smtp = site, Inbox(dovecot), Smtp(dovecot)
        self.settings = {
            "address": self.inbox.address,
            "password": PASSWORD,
            "imap": f"127.0.0.1:{dovecot.tls_port}",
            "smtp": {"host": "127.0.0.1", "port": self.smtp.port, "tls": "starttls"},
            "ca_file": str(dovecot.ca_file),
            "authserv_id": SERVER,
            "allow": ANN,
            "poll": 0.05,
        }

    def configure(self, main=None, top=None, **keys):
        self.site.configure(main, bridges={"email": self.settings | keys}, **top or {})

    def start(self, main=None, top=None, own_process=False, **keys):
        self.configure(main, top, **keys)
        self.site.serve() if own_process else self.site.start()
        eventually(lambda: report(self.site, "email")["connected"])

    def letter(self, text, **fields):
        return letter(text, **{"to": self.inbox.address} | fields)

    def write(self, text, **fields):
        self.inbox.put(mail := self.letter(text, **fields))
        return mail

    def answer(self, number):
        """The mail of that number that the bridge sends, counted from 1."""
        return eventually(lambda: self.smtp.mails[number - 1 :])[0]


@pytest.fixture
def post(site, dovecot):
    post = Post(site, dovecot)
    yield post
    site.close()
    post.smtp.stop()
