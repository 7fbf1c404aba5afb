import pytest

from tests.support.model import call
from tests.support.tools import SHELL, results
from tests.support.waiting import program


def told(site, *commands, **settings):
    program("bwrap")
    site.configure(SHELL | {"backend": {"kind": "sandbox"}, "guards": {"failures": 50}} | settings)
    site.start()
    return results(site, *(call("shell", command=command) for command in commands))


def test_only_the_workspace_is_writable_and_only_what_is_listed_is_readable(site):
    for name in ("shown", "private"):
        (site.folder / name).mkdir()
        (site.folder / name / "file").write_text(name)
    read, written, unseen, system, capabilities = told(
        site,
        "cat ../shown/file && touch mine",
        "touch ../shown/new",
        "cat ../private/file",
        "test -w /usr || test -w /etc || test -w /",
        "grep -E 'CapEff|CapBnd' /proc/self/status",
        backend={"kind": "sandbox", "readable": "shown"},
    )
    assert read == "shown\n[exit status 0]" and (site.workspace / "mine").exists()
    assert "Read-only file system" in written and "No such file" in unseen and system == "Error: [exit status 1]"
    assert capabilities.count("0000000000000000") == 2


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_there_only_if_allowed(site, model, network):
    port = model.url.split(":")[2].split("/")[0]
    command = f"bash -c 'echo > /dev/tcp/127.0.0.1/{port}'"
    (result,) = told(site, command, backend={"kind": "sandbox", "network": network})
    assert result.endswith("[exit status 0]") == network


def test_state_and_configuration_are_hidden_even_inside_the_workspace(site):
    listing, _, _, moved = told(
        site, "ls home; cat agents.yaml", "echo x > agents.yaml", "rm agents.yaml", "mv home h", workspace="."
    )
    assert "swarm.db" not in listing and "scripted" not in listing and "busy" in moved
    assert "scripted" in site.config.read_text()


def test_the_default_workspace_works_though_it_lies_in_the_state_folder(site):
    (result,) = told(site, "touch made; ls ../..", workspace=None)
    assert result == "workspaces\n[exit status 0]" and (site.home.workspace("main") / "made").exists()


def test_without_bubblewrap_nothing_runs_and_check_says_so(site, monkeypatch):
    site.configure(SHELL | {"backend": "sandbox"})
    site.env["PATH"] = str(site.folder)
    assert "Install bubblewrap" in site.cli("check").stderr
    monkeypatch.setenv("PATH", str(site.folder))
    site.start()
    for result in results(site, call("shell", command=": > ran"), call("write_file", path="ran", content="")):
        assert "sandbox back end of main is unavailable" in result
    assert not list(site.workspace.iterdir())
