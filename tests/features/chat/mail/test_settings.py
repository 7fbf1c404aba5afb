import pytest

from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from tests.features.chat.mail.support import ANN, BOT
from tests.support.site import warnings_of

KEYS = {"address": BOT, "password": "app password", "imap": "imap.gmail.com", "smtp": "smtp.gmail.com", "allow": ANN}


def loaded(site, top=None, **keys):
    site.configure(bridges={"email": KEYS | keys}, **top or {})
    return load_config(site.config)


def test_the_defaults_are_closed(site):
    config = loaded(site)
    bridge = config.bridges["email"]
    assert (bridge.imap.port_and_tls("imap"), bridge.smtp.port_and_tls("smtp")) == (
        (993, "implicit"),
        (587, "starttls"),
    )
    assert bridge.trusted_server == "mx.google.com" and not bridge.pairing and bridge.rate.per == 86_400
    assert "app password" in config.secrets() and not warnings_of(config)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"imap": "mail.example.org"}, "lets nobody in until it has an `authserv_id`"),
        ({"verify_sender": False}, "anybody can write under the address of a user"),
        ({"smtp": {"host": "mail.example.org", "tls": "none"}}, "unencrypted"),
    ],
)
def test_warnings(site, keys, said):
    (warning,) = warnings_of(loaded(site, **keys))
    assert said in warning


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"password": None}, "needs `password`"),
        ({"address": None}, "needs `address`"),
        ({"allow": "@example.org"}, "one whole e-mail address"),
        ({"imap": "imaps://mail.example.org"}, "a host's name"),
        ({"ca_file": "missing.pem"}, "cannot be read as certificates"),
        ({"top": {"users": {"ann": {"accounts": "email:Ann@example.org"}}}}, "in lower case"),
    ],
)
def test_errors(site, keys, said):
    with pytest.raises(ConfigError, match=said):
        warnings_of(loaded(site, **keys))
