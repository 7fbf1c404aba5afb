import asyncio
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from swarm.core.errors import ConfigError
from swarm.daemon.units import EXAMPLES
from swarm.tools import spool
from tests.support.model import call, say
from tests.support.site import ROOT
from tests.support.tools import SHELL, in_background, results, script, sleepers
from tests.support.waiting import eventually, program

# Puts a unit's system call filter in force, with the library that systemd uses, and starts a command under it.
FILTERED = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
ALLOW, EPERM = 0x7FFF0000, 0x00050001
rules = ctypes.c_void_p(seccomp.seccomp_init(EPERM))
for name in sys.argv[1].split():
    seccomp.seccomp_rule_add(rules, ALLOW, seccomp.seccomp_syscall_resolve_name(name.encode()), 0)
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.executable, [sys.executable, "-m", "swarm", *sys.argv[2:]])
"""


def analyze(*words):
    done = subprocess.run([program("systemd-analyze"), *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_unit(path, *, system):
    analyze("verify", "--recursive-errors=no", path)
    if system:
        analyze("security", "--offline=true", "--threshold=30", path)


def values(text, key):
    return re.findall(rf"(?m)^{key}=(.*)$", text)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_units_in_the_repository_match_the_template_and_satisfy_systemd(name):
    path = ROOT / "systemd" / name
    assert path.read_text() == EXAMPLES[name].text()
    check_unit(path, system=not EXAMPLES[name].user)


def test_the_wait_between_restarts_grows_where_systemd_can_do_that():
    unit = EXAMPLES["swarm.service"]
    assert [values(replace(unit, systemd=each).text(), "RestartSteps") for each in (253, 254)] == [[], ["6"]]


@pytest.mark.parametrize("path", ["/srv/a\nUser=root", '/srv/a"b', "/srv/a\\"])
def test_a_path_cannot_add_settings(path):
    with pytest.raises(ConfigError, match="cannot go in a unit"):
        replace(EXAMPLES["swarm.service"], writable=[Path(path)]).text()


def test_install_writes_this_installations_paths_without_needing_its_secrets(site):
    del site.env["SWARM_HOME"]
    site.configure(
        {"instructions": "Say $${LITERAL}."},
        agents={"shop": {"workspace": "/srv/100% shop"}, "plain": {}, "homely": {"workspace": "~/notes"}},
        models={"default": {"api_key": "${SHOP_KEY}"}},
        limits={"drain_seconds": "2m"},
    )
    path = site.folder / "swarm.service"
    steps = site.cli("--config", site.config, "service", "install", "--output", path).stderr
    text = path.read_text()
    check_unit(path, system=True)
    assert values(text, "ExecStart") == [f"{sys.executable} -P -m swarm serve --socket /run/swarm/swarm.sock"]
    assert {f"SWARM_CONFIG={site.config}", "SWARM_HOME=/var/lib/swarm"} <= set(values(text, "Environment"))
    writable = values(text, "ReadWritePaths") + values(text, "BindPaths")
    assert sorted(writable) == ['"-/srv/100%% shop"', f"-{site.workspace}"]
    assert values(text, "LoadCredential") == ["SHOP_KEY:/etc/swarm/credentials/SHOP_KEY"]
    assert values(text, "TimeoutStopSec") == ["145"]
    assert "install -d -o swarm -g swarm '/srv/100% shop'" in steps and "credentials/SHOP_KEY" in steps


def test_a_user_unit_goes_where_systemd_looks_and_keeps_the_one_before(site):
    path = site.folder / "xdg/systemd/user/swarm.service"
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    done = site.cli("service", "install", "--user")
    assert done.stdout == f"{path}\n" and "enable-linger" in done.stderr
    assert Path(f"{path}.old").read_text() == "mine"
    check_unit(path, system=False)
    text = path.read_text()
    assert f"SWARM_HOME={site.home.path}" in values(text, "Environment") and not values(text, "User")


def test_install_needs_a_sound_file(site):
    site.configure(limits={"drain_seconds": "soon"})
    assert "limits.drain_seconds" in site.cli("service", "install", "--user", code=2).stderr
    site.config.unlink()
    assert "swarm init" in site.cli("service", "install", "--user", code=2).stderr


def test_winding_down_waits_for_a_calls_command_stops_the_rest_and_reports_a_kill(site, monkeypatch):
    site.configure(SHELL)
    site.serve()
    results(site, in_background("sleep 300"), session="work")
    paying = script(site, call("shell", command="touch begun; until [ -e go ]; do sleep 0.02; done; echo paid"))
    paid = site.submit(paying)
    eventually((site.workspace / "begun").exists)
    site.env["MAINPID"] = str(site.daemon.pid)
    site.cli("service", "wind-down", 0)
    del site.env["MAINPID"]
    site.kill()
    with monkeypatch.context() as patch:
        patch.setattr(spool, "_control_group", lambda _: "0::/a-login.scope\n")
        asyncio.run(spool.wind_down(site.home, 0))
    assert sleepers(site.workspace)

    async def end_it_meanwhile():
        winding = asyncio.create_task(spool.wind_down(site.home, 60))
        await asyncio.sleep(0)
        (site.workspace / "go").touch()
        await winding

    asyncio.run(end_it_meanwhile())
    assert not sleepers(site.workspace)
    site.env |= {"SERVICE_RESULT": "success", "EXIT_STATUS": "KILL"}
    assert "killed by SIGKILL" in site.cli("service", "wind-down", 0, code=1).stderr
    site.start()
    site.wait(paid)
    assert site.model.asked(paying)[-1].last == "paid\n[exit status 0]"


def system_calls(names):
    groups = {}
    for block in analyze("syscall-filter").split("\n\n"):
        group, *members = [line.strip() for line in block.strip().splitlines()] or [""]
        groups[group] = [member for member in members if not member.startswith("#")]

    def expand(name):
        return [each for member in groups[name] for each in expand(member)] if name in groups else [name]

    return " ".join(each for name in names.split() for each in expand(name))


def test_the_daemon_its_shell_and_bubblewrap_work_under_the_units_system_call_filter(site, model):
    sandbox = f"{program('bwrap')} --unshare-all --cap-drop ALL --new-session --ro-bind / / --proc /proc --dev /dev"
    if subprocess.run(f"{sandbox} true", shell=True, capture_output=True).returncode:
        pytest.skip("this kernel allows no user namespaces")
    (allowed,) = values(EXAMPLES["swarm.service"].text(), "SystemCallFilter")
    site.configure({"tools": ["shell"], "permissions": {"shell": "allow"}})
    command = f"{sandbox} grep Seccomp: /proc/self/status"
    model.on("look", call("shell", command=command), lambda request: say(request.last))
    site.serve(launcher=("-c", FILTERED, system_calls(allowed)))
    assert "Seccomp:\t2" in site.run("look")["output"]
    site.stop()
