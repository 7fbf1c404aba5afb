import pytest

from swarm.config.load import load_config
from swarm.core.text import Masker
from tests.support.model import call, say
from tests.support.waiting import eventually

KEY = "sk-123456789"


def is_stored(site):
    return any(KEY.encode() in path.read_bytes() for path in site.home.path.glob("swarm.db*"))


def test_masking_knows_other_spellings_and_is_done_once():
    mask = Masker(['pa"ss/word', "secret"])
    assert mask(mask('pa"ss/word pa\\"ss/word pa%22ss%2Fword')) == "[secret] [secret] [secret]"


def test_a_password_in_a_url_is_a_secret_in_arguments_and_variables_too(site):
    args = ["--dsn=postgresql://app:in%20argument@db/shop", "http://db:5432/ann@example.com"]
    main = {"shell": {"env": {"CACHE": "redis://:in-variable@cache"}}}
    site.configure(main, mcp={"db": {"command": "db-server", "args": args}})
    assert load_config(site.config).secrets() == {"in%20argument", "in argument", "in-variable"}


def test_secrets_reach_neither_the_model_nor_the_store(site, model):
    site.configure(models={"default": {"api_key": KEY}})
    (site.workspace / "env").write_text(f"KEY={KEY}")
    model.on("go", call("read_file", path="env"), say("done"))
    site.start()
    site.run(f"go with {KEY}")
    assert model.requests[-1].raw.count(b"[secret]") == 2 and not is_stored(site)


@pytest.mark.parametrize("command_knows", [True, False])
def test_what_is_said_while_the_daemon_is_down_is_masked(site, model, monkeypatch, command_knows):
    site.configure({"permissions": {"list_files": "ask"}}, mask=["${SHOP_KEY}"])
    monkeypatch.setenv("SHOP_KEY", KEY)
    site.env |= {"SHOP_KEY": KEY} if command_knows else {}
    model.on("go", call("list_files", path="."), say("done"))
    site.cli("submit", f"go with {KEY}", "--id", "t1")
    site.start()
    eventually(lambda: site.show("t1")["status"] == "waiting")
    site.stop()
    site.cli("steer", "t1", f"or try {KEY}")
    site.cli("deny", "t1", "--reason", f"use {KEY}")
    site.start()
    assert site.wait("t1")["status"] == "completed"
    assert model.requests[-1].raw.count(b"[secret]") == 3 and KEY not in repr(site.entries("t1"))
    if command_knows:
        assert site.submit(f"go with {KEY}", id="t1") == "t1" and not is_stored(site)


def test_a_secret_that_a_reload_replaces_stays_masked_in_a_run_that_still_has_it(site, model, gate):
    def configure(key):
        site.configure({"tools": ["shell"], "permissions": {"shell": "allow"}, "shell": {"secrets": {"KEY": key}}})

    configure(KEY)
    model.on("go", call("shell", command="echo $KEY").after(gate), say("done"))
    site.start()
    id = site.submit("go")
    eventually(lambda: model.requests)
    configure("sk-rotated")
    site.ask("daemon.reload")
    gate.set()
    site.wait(id)
    assert model.requests[-1].results[0].startswith("[secret]") and not is_stored(site)
