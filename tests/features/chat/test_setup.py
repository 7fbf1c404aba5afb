"""From nothing to an assistant, with `swarm init`."""

import re
from contextlib import closing

import pytest
import yaml

from tests.features.chat.telegram_server import ANN, EVE
from tests.support.model import Raw, call, say
from tests.support.terminal import Terminal
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def _nothing(site, model):
    site.config.unlink()
    model.on("front door", call("get_code", door="front"), lambda request: say(request.results[0]))


def flags(model, telegram):
    return "--base-url", model.url, "--model", "scripted", "--chat", "telegram", "--chat-url", telegram.url


def test_flags_and_a_code_make_an_assistant_whose_owner_can_approve(site, model, telegram):
    (kept := site.folder / ".env").write_bytes(b"\xef\xbb\xbf# mine\r\nexport MODEL_KEY='sk-#model $key'\r\nOTHER=1")
    (site.workspace / "SOUL.md").write_text("Mine.")
    site.env["TELEGRAM_TOKEN"] = telegram.token
    init = site.spawn("init", *flags(model, telegram), "--timezone", "asia/tokyo", "--name", "Ann", "--service")
    code = next(line for line in init.stderr if "this code" in line).split()[-1]
    telegram.write("AAAA-AAAA", user=EVE)
    assert "my owner" in telegram.ask(f" {code.lower()} ") and init.wait(60) == 0
    del site.env["TELEGRAM_TOKEN"]
    assert telegram.token not in site.config.read_text() and "OTHER=1\n" in kept.read_text()
    assert kept.stat().st_mode & 0o777 == 0o600 and (site.workspace / "SOUL.md").read_text() == "Mine."
    assert "LoadCredential" not in (site.folder / "xdg/systemd/user/swarm.service").read_text()
    assert "warning" not in site.cli("check").stderr
    model.on("tidy", call("shell", command="env > seen"), say("Tidy."))
    site.serve()
    id = re.search(r"a[0-9a-f]{12}", telegram.ask("tidy"))[0]
    telegram.write(f"/approve {id}")
    telegram.until("Tidy.")
    assert "(Asia/Tokyo)" in model.asked("tidy")[0].last and telegram.token not in (site.workspace / "seen").read_text()
    assert model.requests[-1].headers["Authorization"] == "Bearer sk-#model $key" and len(site.ask("runs")) == 1


@pytest.mark.parametrize(
    ("token", "more", "code", "cause"),
    [
        ("42:wrong-token", [], 1, "does not accept the token"),
        ("", [], 2, "TELEGRAM_TOKEN is needed"),
        ("", ["--timezone", "Europe/Olso"], 2, "no time zone"),
        ("", ["--chat", "telgram"], 2, "'telegram'"),
    ],
)
def test_what_does_not_work_is_named_and_nothing_is_written(site, model, telegram, token, more, code, cause):
    site.env["TELEGRAM_TOKEN"] = token
    before = set(site.folder.rglob("*"))
    error = site.cli("init", *flags(model, telegram), "--owner", ANN, *more, code=code).stderr
    assert cause in error and "wrong-token" not in error and set(site.folder.rglob("*")) == before


def test_a_providers_address_in_the_environment_is_kept(site, model):
    site.env |= {"OPENAI_API_KEY": "sk-for-the-gateway", "OPENAI_BASE_URL": model.url}
    site.cli("init", "--provider", "openai")
    assert yaml.safe_load(site.config.read_text())["models"]["default"]["base_url"] == model.url


def test_on_a_terminal_it_asks_and_asks_again(site, model):
    trial = model.scripts["front door"]
    model.on(
        "front door",
        lambda request: Raw("{}", 401) if "bad" in request.headers["Authorization"] else trial[0],
        trial[1],
    )
    model_answers = [("Model provider", model.url), ("Model:", "scripted")]
    answers = [*model_answers, ("MODEL_KEY", "sk-bad-key"), *model_answers, ("MODEL_KEY", "sk-good-key")]
    answers += [("Time zone", "Oslo/Europe"), ("Time zone", "Europe/Oslo"), ("Your name", "Ann"), ("Chat", "")]
    with closing(Terminal(site, "init")) as screen:
        for question, answer in [*answers, ("systemd", "n")]:
            screen.expect(question)
            if question == "MODEL_KEY":
                screen.wait_until_hidden()
            screen.type(f"{answer}\n")
        screen.expect("swarm serve")
        assert screen.process.wait(60) == 0 and "sk-" not in screen.screen
    written = yaml.safe_load(site.config.read_text())
    assert (written["timezone"], written["users"]) == ("Europe/Oslo", {"Ann": {"owner": True}})
    assert "Ann's personal assistant" in (site.workspace / "SOUL.md").read_text()
    site.serve()
    assert "checklist is empty" in site.cli("schedule", "run", "heartbeat:main", code=2).stderr
    (site.workspace / "HEARTBEAT.md").write_text("- Look at the fern")
    model.on("fern", say("The fern is dry."))
    site.wait(site.ask("schedule.run", name="heartbeat:main")["id"])
    eventually(lambda: "The fern is dry." in site.cli("chat").stdout)


@pytest.mark.parametrize("backend", ["local", "sandbox"])
def test_tools_cannot_reach_the_secrets(site, model, backend):
    (site.folder / ".env").write_text("UNUSED=walnut")
    look = call("read_file", path=".env") + call("search_files", text="walnut")
    model.on("look", look + call("shell", command="cat .env") if backend == "sandbox" else look, say("Done."))
    site.configure({"workspace": ".", "tools": ["files", "shell"], "backend": backend})
    site.cli("run", "look")
    assert len(model.requests[-1].results) >= 2 and "UNUSED" not in str(model.requests[-1].results)
