import pytest

from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from tests.features.chat.mail.support import ANN, BOT
from tests.support.site import warnings_of

KEYS = {"address": BOT, "password": "app password", "imap": "imap.gmail.com", "smtp": "smtp.gmail.com", "allow": ANN}


def loaded(site, top=None, **keys):
    site.configure(bridges={"email": KEYS | keys}, **top or {})
    return load_config(site.config)


def test_addresses_match_in_any_case(site):
    config = loaded(
        site, {"users": {"ann": {"accounts": "email:Ann@Example.org"}}, "alerts": "chat:email:ANN@example.org"}
    )
    assert config.user_of(f"email:{ANN}") == config.user_of(f"email:{ANN.upper()}") == "ann"
    assert config.alerts == [f"chat:email:{ANN}"]


def test_a_warning_if_no_approver_would_hear_of_a_request(site):
    for top in {}, {"alerts": "chat:email:boss@example.org"}:
        site.configure({"tools": ["shell"]}, bridges={"email": KEYS | {"approvers": "boss@example.org"}}, **top)
        assert any("no approver" in each for each in warnings_of(load_config(site.config))) != bool(top)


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
        ({"top": {"users": {"ann": {"accounts": "email:ann"}}}}, "a whole address"),
        ({"top": {"alerts": ANN}}, f"as in chat:email:{ANN}"),
    ],
)
def test_errors(site, keys, said):
    with pytest.raises(ConfigError, match=said):
        warnings_of(loaded(site, **keys))
