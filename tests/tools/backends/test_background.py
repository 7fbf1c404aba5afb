"""Background commands, on every back end."""

import re

import pytest

from tests.support.model import call
from tests.support.tools import SHELL, in_background, results, script, sleepers, tend
from tests.support.waiting import eventually, free_port

REMOTE = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("ssh", "docker")]
pytestmark = pytest.mark.parametrize("backend", ["local", "sandbox", *REMOTE], indirect=True)
WAIT = "until [ -e go ]; do sleep 0.02; done"


def test_a_server_answers_later_calls_and_ends_with_its_run(site, backend):
    site.configure(SHELL | {"backend": backend})
    site.start()
    (site.workspace / "page").write_text("served")
    port = free_port()
    get = f"import urllib.request as r; print(r.urlopen('http://127.0.0.1:{port}/page').read().decode())"
    started, fetched, strayed, read = results(
        site,
        in_background(f"sleep 300 & /usr/bin/python3 -u -m http.server -b 127.0.0.1 {port}", timeout=100),
        call("shell", command=f'until /usr/bin/python3 -c "{get}" 2>/dev/null; do sleep 0.05; done', timeout=30),
        call("shell", command="sleep 301 &"),
        tend("read"),
    )
    assert re.search(
        r"\[p\w+ is running in the background, for 100 s at most, and your final answer stops it]$", started
    )
    assert fetched == "served\n[exit status 0]" and "were killed" in strayed
    assert "GET /page" in read and "is running" in read
    eventually(lambda: not sleepers(site.workspace) and not list(site.home.spool.iterdir()))


def test_a_command_is_stopped_on_request_and_at_its_time_limit(site, backend):
    site.configure(SHELL | {"backend": backend})
    site.start()
    turns = in_background("echo up; sleep 300"), tend("stop"), in_background("sleep 300", timeout=1), tend("wait")
    _, stopped, _, late = results(site, *turns, session="work")
    assert re.fullmatch(r"up\n\[p\w+ was stopped]", stopped) and "at its time limit of 1 s" in late
    assert not sleepers(site.workspace)


@pytest.mark.slow
def test_a_wait_outlasts_a_crash_and_the_command_runs_once(site, backend):
    site.configure(SHELL | {"backend": backend})
    site.serve()
    prompt = script(site, in_background(f"echo once >> ledger; {WAIT}; echo built; exit 4"), tend("wait"))
    id = site.submit(prompt)
    eventually(lambda: site.show(id)["status"] == "waiting")
    site.kill()
    site.serve()
    (site.workspace / "go").touch()
    eventually(lambda: site.show(id)["finished"], timeout=30)  # sooner than a waiting run's own timer
    assert re.fullmatch(r"built\n\[p\w+ ended with exit status 4]", site.model.asked(prompt)[-1].last)
    assert (site.workspace / "ledger").read_text() == "once\n"


def test_a_session_keeps_its_commands_until_a_run_of_it_is_cancelled(site, backend):
    site.configure(SHELL | {"backend": backend})
    site.start()
    results(site, in_background("sleep 300"), session="work")
    assert "no background commands" in results(site, call("process"), session="other")[0]
    assert results(site, call("process"), session="work")[-1].endswith("s at most: sleep 300")
    id = site.submit(script(site, tend("wait")), session="work")
    eventually(lambda: site.show(id)["status"] == "waiting" and sleepers(site.workspace))
    site.ask("cancel", id=id)
    eventually(lambda: not sleepers(site.workspace), timeout=30)
