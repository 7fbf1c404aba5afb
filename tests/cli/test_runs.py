import subprocess
import sys
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import swarm
from swarm.cli.main import COMMANDS, parser_of
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually


def test_run_shows_steps_on_standard_error_and_only_the_answer_on_standard_output(site, model):
    model.on("go", call("list_files"), say("done"))
    shown = site.cli("run", "go")
    assert shown.stdout == "done\n"
    assert "→ list_files" in shown.stderr


def test_a_task_submitted_while_the_daemon_is_down_warns_and_runs_later(site):
    submitted = site.cli("submit", "hello")
    id = submitted.stdout.strip()
    assert str(site.home.path) in submitted.stderr
    assert site.json("wait", id, "--timeout", 0.1, code=5)["status"] == "queued"
    assert "waits for a daemon" in site.cli("runs").stdout
    site.serve()
    assert site.cli("wait", id).stdout == "ok\n"
    assert "completed" in site.cli("show", id).stdout
    assert site.cli("submit", "again").stderr == ""
    assert site.json("runs")[1]["id"] == id
    assert id in site.cli("runs").stdout


@pytest.mark.slow
def test_wait_says_what_holds_the_run_up(site, model):
    site.configure({"tools": ["shell"]})
    model.on("ask", call("shell", command="true"), say("done"))
    model.on("away", Raw('{"error": {"message": "come back later"}}', 429, {"Retry-After": "600"}))
    site.cli("submit", "ask", "--id", "asking")
    waiting = site.spawn("wait", "asking")
    assert "No daemon is running" in waiting.stderr.readline()
    site.start()
    (request,) = eventually(lambda: site.ask("approvals.list"))
    assert f"`swarm approve {request['id']}`" in waiting.stderr.readline()
    site.ask("approvals.approve", id="asking")
    assert waiting.communicate(timeout=60)[0] == "done\n"
    site.submit("away", id="away")
    assert "come back later" in eventually(lambda: site.ask("obstacles", id="away"))[0]


def test_a_known_id_makes_no_second_run_and_another_prompt_is_a_conflict(site, model):
    assert site.json("run", "hello", "--id", "t1") == site.json("run", "hello", "--id", "t1")
    assert len(model.requests) == 1
    assert "another prompt" in site.cli("run", "goodbye", "--id", "t1", code=2).stderr


def test_an_answer_is_printed_in_a_locale_that_lacks_its_letters(site, model):
    model.on("go", say("5 €"))
    site.env["PYTHONIOENCODING"] = "ascii"
    assert site.cli("run", "go").stdout == "5 \\u20ac\n"


def test_a_failed_run_exits_1_and_says_why(site, model):
    model.on("go", Raw('{"error": {"message": "no such model"}}', 404))
    assert "no such model" in site.cli("run", "go", code=1).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["submit", "hi", "--agent", "mian"], "Did you mean 'main'"),
        (["submit", "hi", "--session", "child:x"], "swarm's own"),
        (["submit", "hi", "--iterations", "0"], "iterations"),
        (["show", "nothing"], "no run 'nothing'"),
        (["runn"], "Did you mean 'run'"),
        (["runs", "--config", "missing.yaml"], "no configuration file"),
    ],
)
def test_bad_usage_exits_2_with_its_cause(site, words, cause):
    assert cause in site.cli(*words, code=2).stderr


def test_a_prompt_over_a_megabyte_is_refused(site):
    site.start()
    assert "1 MB" in site.cli("submit", "-", input="a" * (1024 * 1024 + 1), code=2).stderr
    assert site.ask("runs") == []


def test_commands_need_only_the_variables_that_they_use(site):
    site.configure(models={"default": {"api_key": "${UNSET_KEY}"}})
    assert site.json("show", site.cli("submit", "hello").stdout.strip())["status"] == "queued"
    assert "UNSET_KEY is not set" in site.cli("check", code=2).stderr


def test_a_wrong_limit_is_named_while_the_daemon_is_down(site):
    site.config.write_text("limits: {queued_tasks: many}")
    assert "limits.queued_tasks" in site.cli("submit", "hello", code=2).stderr


def test_with_no_file_the_environment_gives_the_model_and_the_current_folder_is_the_workspace(site, model):
    site.config.unlink()
    assert "No model is configured" in site.cli("serve", code=2).stderr
    site.env |= {"OPENAI_API_KEY": "sk-test-key", "OPENAI_BASE_URL": model.url}
    (site.folder / "note.txt").write_text("here")
    model.on("go", call("read_file", path="note.txt"), lambda request: say(request.last))
    shown = site.cli("run", "go")
    assert shown.stdout == "here\n"
    assert "OPENAI_API_KEY is set" in shown.stderr
    assert model.requests[0].headers["Authorization"] == "Bearer sk-test-key"


def test_version_and_help(site):
    assert site.cli("--version").stdout == f"swarm {swarm.__version__}\n"
    listed = [line.split()[0] for line in site.cli("--help").stdout.partition("Commands:\n")[2].splitlines()]
    assert listed == list(COMMANDS) and {"run", "serve"} <= set(listed)
    assert "--timeout" in site.cli("help", "wait").stdout


def test_every_listed_command_exists():
    assert [name for name in COMMANDS.keys() - {"submit", "serve"} if not parser_of(name).help] == []


@pytest.mark.parametrize("words", [["--help"], ["submit", "hello"]])
def test_submit_and_help_import_only_what_they_need(site, words):
    site.start()
    command = [sys.executable, "-X", "importtime", "-m", "swarm", *words]
    imports = subprocess.run(command, env=site.env, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "swarm.cli.main" in loaded
    assert loaded & {"aiohttp", "pydantic", "typer", "yaml", "rich", "aiosqlite", "swarm.daemon"} == set()


def test_runs_shows_prompts_costs_and_zones_since_a_time(site, model):
    site.configure(models={"default": {"price": {"input": 0, "output": 1000}}})
    site.start()
    old = site.run("an old task")["id"]
    site.run("Where is\norder 4471?")
    site.execute("UPDATE runs SET created = created - 7200 WHERE id = ?", old)
    site.env["TZ"] = "Asia/Tokyo"
    _, row = site.cli("runs", "--since", "1h").stdout.splitlines()
    assert all(words in row for words in ("Where is order 4471?", " 0.0100 ", " JST "))
    assert len(site.json("runs", "--since", "3h")) == 2
    assert "is no time" in site.cli("runs", "--since", "lately", code=2).stderr


def test_runs_uses_the_configured_zone_knows_today_and_filters_by_user(site):
    site.configure(timezone="Asia/Tokyo")
    site.start()
    old, new = site.run("old", user="ann")["id"], site.run("new", user="bob")["id"]
    site.execute("UPDATE runs SET created = 1700000000 WHERE id = ?", old)
    site.env["TZ"] = "UTC"
    _, row = site.cli("runs", "--user", "ann", "--since", "2023-11-15T07:00").stdout.splitlines()
    assert "2023-11-15 07:13:20 JST" in row
    site.execute("UPDATE runs SET created = created + 60 WHERE id = ?", new)  # in case midnight comes
    assert [run["id"] for run in site.json("runs", "--since", "Today")] == [new]


def test_other_commands_print_and_read_times_in_the_configured_zone(site):
    site.configure(timezone="Pacific/Kiritimati")  # ahead of any host
    site.start()
    tail = site.spawn("tail")
    assert "Following" in tail.stderr.readline()
    site.run("parcel")
    assert tail.stdout.readline().split()[1] == "+14"
    tail.kill()
    at = datetime.fromtimestamp(site.json("search", "parcel")[0]["at"], ZoneInfo("Pacific/Kiritimati"))
    before, after = (f"{at + timedelta(minutes=minutes):%Y-%m-%dT%H:%M}" for minutes in (-5, 5))
    search = ("search", "parcel", "--since", before, "--until", after)
    assert f"{at:%Y-%m-%d %H:%M} +14" in site.cli(*search).stdout
    site.stop()
    assert site.json(*search) and "parcel" in site.cli("export", "--since", before).stdout
    nine = site.json("schedule", "next", "0 9 * * *", "--after", "2030-01-01T08:00", "--count", 1)
    assert nine == ["2030-01-01T09:00:00+14:00"]


def test_a_time_without_a_zone_is_in_the_configured_one(site):
    site.configure(timezone="Asia/Tokyo")
    site.cli("submit", "hello", "--id", "later", "--not-before", "2099-01-31T18:00")
    assert "until 2099-01-31 18:00:00 JST" in site.cli("show", "later").stdout
