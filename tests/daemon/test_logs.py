import json
import logging
import os
import re

from hypothesis import example, given
from hypothesis import strategies as st

from swarm.daemon import logs
from tests.support.model import Raw
from tests.support.waiting import eventually

FIELD = r'(\w+)=("(?:[^"\\]|\\.)*"|[^\s"]+)'


def parse(line):
    assert re.fullmatch(rf"(<\d>)?{FIELD}( {FIELD})*", line), line
    return {name: json.loads(text) if text[0] == '"' else text for name, text in re.findall(FIELD, line)}


def formatted(message, *arguments, error=None, **extra):
    record = logging.LogRecord(
        "swarm.x", logging.ERROR, "", 0, message, arguments, error and (type(error), error, None)
    )
    vars(record).update(extra)
    return logs.Fields(journal=True).format(record)


@given(st.text(st.characters(exclude_categories=["Cs"]), min_size=1))
@example('done" run=other\n<0>level=critical msg=forged\r\x1b[2K\x85\u2028')
def test_any_text_stays_in_its_field_on_one_line(text):
    line = formatted("%s", text, run="r1")
    assert line.splitlines() == [line] and line.startswith("<3>") and "\x1b" not in line
    assert parse(line) == {"level": "error", "logger": "swarm.x", "run": "r1", "msg": text}


def test_a_huge_record_is_cut_before_journald_would_split_it():
    line = formatted('\0"\ud800' * 100_000 + "the end", error=ValueError("😀" * 100_000))
    assert len(line.encode()) < 48 * 1024
    assert parse(line)["msg"].endswith("the end") and "characters cut" in parse(line)["traceback"]


def test_a_secret_is_masked_however_it_reaches_the_log():
    secret = "pa\\ss\nword-4471"
    logs.hide([secret])
    for line in (formatted("%s", secret), formatted("%d", secret), formatted("x", error=KeyError(secret))):
        assert "4471" not in line and "[secret]" in line


def test_the_daemon_masks_credentials_old_and_new_and_names_runs(site, model):
    credential = site.folder / "credentials" / "MODEL_KEY"
    credential.parent.mkdir()
    credential.write_text("sk-first-key\r\n")
    site.configure(models={"default": {"api_key": "${MODEL_KEY}"}})
    model.on("leak", Raw("no to sk-first-key and sk-second-key\n<0>forged", status=400))
    (site.folder / "daemon.log").touch()
    stream = (site.folder / "daemon.log").stat()
    site.env |= {"CREDENTIALS_DIRECTORY": str(credential.parent), "JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
    site.serve()
    site.run("hello")
    credential.write_text("sk-second-key")
    assert site.ask("daemon.reload")["changed"] == ["models.default"]
    id = site.run("leak")["id"]
    assert [each.headers["Authorization"] for each in model.requests] == ["Bearer sk-first-key", "Bearer sk-second-key"]
    eventually(lambda: f"run={id}" in site.log)
    assert "no to [secret] and [secret]" in site.log and "-key" not in site.log.replace(os.fspath(site.folder), "")
    assert all(re.match("<[346]>level=", line) and parse(line) for line in site.log.splitlines())


def test_a_crash_is_one_masked_record_with_a_time_outside_the_journal(site):
    script = "from swarm.daemon import logs; logs.log_as_daemon(); logs.hide(['hunter22']); raise OSError('hunter22')"
    site.env["JOURNAL_STREAM"] = "1:1"
    (line,) = site.spawn(launcher=("-c", script)).communicate(timeout=60)[1].splitlines()
    assert line.startswith("time=20") and parse(line)["traceback"].endswith("OSError: [secret]")
