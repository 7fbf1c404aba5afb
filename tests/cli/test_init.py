import re
import socket

import pytest

from swarm import ConfigError
from swarm.cli.init import TEMPLATE
from swarm.config.load import load_config
from swarm.config.tools import DEFAULT_TOOLSETS
from tests.support.site import toolbox_of


def test_init_writes_a_valid_file_and_never_overwrites(site):
    site.config.unlink()
    assert site.cli("init").stdout == f"{site.config}\n"
    assert site.json("check")["agents"] == ["main"]
    site.config.write_text("# mine\n")
    assert "already exists" in site.cli("init", code=2).stderr
    assert site.config.read_text() == "# mine\n"


def test_init_writes_where_it_is_told(site):
    site.cli("init", "--config", "new/folder/other.yaml")
    assert (site.folder / "new/folder/other.yaml").read_text() == TEMPLATE
    assert "Cannot write" in site.cli("init", "--config", "agents.yaml/below.yaml", code=2).stderr


def test_the_settings_that_are_commented_out_are_valid_too(tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "sk-example")
    (path := tmp_path / "agents.yaml").write_text(re.sub(r"(?m)^( *)# ( *[a-z_]+:)", r"\1\2", TEMPLATE))
    config = load_config(path)
    toolbox_of(config)
    assert (config.models["default"].window, config.agents["main"].permissions) == (32000, {"shell": "allow"})
    assert config.agents["main"].tools == [*DEFAULT_TOOLSETS, "shell"]


def test_check_warns_of_what_is_valid_and_can_hardly_be_meant(site):
    hooks = {"outgoing": {"pager": {"url": "http://127.0.0.1:9", "secret": "s" * 32}}}
    site.configure(models={"default": {"api_key": "$MODEL_KEY"}}, alerts=["terminal", "pager", "ops"], webhooks=hooks)
    terminal, pager, key = site.json("check")["warnings"]
    assert terminal.endswith("terminal:<agent>?") and pager.endswith("webhook:pager?") and key.endswith("${NAME}.")


def test_commands_say_if_the_daemon_runs_on_another_file_and_status_if_a_reload_failed_in_part(site):
    site.serve()
    (other := site.folder / "other.yaml").write_text("")
    for words in (["run", "hi"], ["submit", "hi"], ["reload"]):
        assert f"runs on {site.config}, not on {other}" in site.cli(*words, "--config", other).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        site.configure(http={"listen": taken.getsockname()[1], "token": "t" * 32})
        assert "runs on" not in site.cli("reload").stderr
    assert "cannot listen on" in site.cli("status").stdout


def test_check_reports_a_mistake_with_its_place(site):
    site.config.write_text("agents:\n  main:\n    tools:\n      - read_fiel\n")
    message = site.cli("check", code=2).stderr
    assert f"{site.config}:4: agents.main.tools.0" in message and "'read_file'" in message


@pytest.mark.parametrize(
    ("store", "cause"), [("sqlit", "must be `sqlite`"), ("postgresql://db/swarm", "the extra `postgres`")]
)
def test_a_store_that_cannot_be_opened_is_a_mistake_in_the_file(tmp_path, monkeypatch, store, cause):
    monkeypatch.setattr("swarm.store.find_spec", lambda _: None)
    (file := tmp_path / "agents.yaml").write_text(f"store: {store}")
    with pytest.raises(ConfigError, match=f":1: store: .*{cause}"):
        toolbox_of(load_config(file))
