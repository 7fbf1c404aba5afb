"""examples/bridge, both ways."""

import tomllib

import pytest
import yaml

from swarm.core.errors import ConfigError
from swarm.features.chat import platforms
from tests.support.brokers import nats_server  # noqa: F401
from tests.support.model import say
from tests.support.site import ROOT
from tests.support.waiting import eventually

EXAMPLE = ROOT / "examples/bridge"


def install(folder, monkeypatch, points):
    (record := folder / "swarm_spool-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: swarm-spool\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("\n".join(["[swarm.bridges]", *map(" = ".join, points.items())]))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.syspath_prepend(EXAMPLE)


def answers(site, model, start):
    """What comes of a message from Ann and one from a stranger."""
    model.on("hello", say("Hi Ann."))
    (incoming := site.folder / "in").mkdir()
    for name in ("ann.1.txt", "eve.1.txt"):
        (incoming / name).write_text("hello")
    start()
    eventually(lambda: not list(incoming.iterdir()) and list(site.folder.glob("out/ann.*.txt")))
    assert len(model.requests) == 1
    return [path.read_text() for path in site.folder.glob("out/ann.*.txt")]


def test_a_platform_is_added_by_entry_point(site, model, monkeypatch):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    install(site.folder, monkeypatch, project["entry-points"]["swarm.bridges"])
    monkeypatch.setenv("SPOOL", str(site.folder))
    site.configure(**yaml.safe_load((EXAMPLE / "agents.yaml").read_text()))
    assert answers(site, model, site.start) == ["Hi Ann."]


@pytest.mark.parametrize(("value", "fault"), [("no_such:Thing", "could not be loaded"), ("os:path", "not a subclass")])
def test_a_broken_entry_point_is_named(tmp_path, monkeypatch, value, fault):
    install(tmp_path, monkeypatch, {"odd": value})
    with pytest.raises(ConfigError, match=fault):
        platforms.find("odd")


def test_a_bridge_works_over_the_bus(site, model, nats_server):  # noqa: F811
    site.configure(bus=nats_server.url)
    site.start()
    eventually(lambda: site.ask("daemon.status")["bus"]["connected"])
    launcher = [EXAMPLE / "over_the_bus.py"]
    assert answers(site, model, lambda: site.spawn(nats_server.url, ".", "ann", launcher=launcher)) == ["Hi Ann."]
    site.close()
