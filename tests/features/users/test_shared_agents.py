import pytest

from swarm.config.load import load_config
from tests.support.site import warnings_of


@pytest.mark.parametrize(
    ("main", "second", "warns"),
    [
        ({}, {"user": "bob"}, True),
        ({"tools": ["memory"]}, {"user": "bob"}, True),
        ({}, {"user": "ann"}, False),
        ({}, {"user": "bob", "can": "read"}, False),
        ({"isolation": "user"}, {"user": "bob"}, False),
        ({"tools": ["ask_user"]}, {"user": "bob"}, False),
    ],
)
def test_check_warns_when_users_tokens_share_files_or_memory(site, main, second, warns):
    site.configure(main, http={"tokens": {"a": {"token": "a" * 32, "user": "ann"}, "b": {"token": "b" * 32} | second}})
    config = load_config(site.folder / "agents.yaml")
    assert ("`isolation: user`" in "".join(warnings_of(config))) == warns
