"""What `lint-imports` cannot check of the layout."""

import ast
from graphlib import TopologicalSorter
from importlib import import_module

import pytest

from swarm.core.errors import Refused
from swarm.core.feature import Feature
from swarm.daemon.wiring import wirings
from swarm.features import FEATURES
from tests.support.model import call, say
from tests.support.site import ROOT


def without(name):
    return [each for each in FEATURES if each.package != f"swarm.features.{name}"]


def test_no_modules_import_each_other_even_late_or_for_types():
    paths = (ROOT / "swarm").rglob("*.py")
    files = {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in paths}

    def imports(module):
        for node in ast.walk(ast.parse(files[module].read_text())):
            if isinstance(node, ast.ImportFrom):
                inner = (f"{node.module}.{each.name}" for each in node.names)
                yield from (name if name in files else node.module for name in inner)
            elif isinstance(node, ast.Import):
                yield from (each.name for each in node.names)

    graph = {module: set(imports(module)) & files.keys() for module in files}
    assert "swarm.agent.act" in graph["swarm.agent.loop"]
    assert set(TopologicalSorter(graph).static_order()) == set(files)


def test_every_folder_is_on_the_list_and_what_it_names_exists():
    folders = {path.parent.name for path in (ROOT / "swarm/features").glob("*/__init__.py")}
    assert sorted(each.package.rpartition(".")[2] for each in FEATURES) == sorted(folders)
    for feature in FEATURES:
        assert isinstance(feature, Feature)
        assert feature.wired == (ROOT / feature.package.replace(".", "/") / "wiring.py").exists()
        for module in feature.operations.values():
            assert import_module(f"{feature.package}.{module}")
    for offered in ("commands", "operations", "status"):
        names = [name for each in FEATURES for name in getattr(each, offered)]
        assert len(names) == len(set(names))


def test_every_feature_has_a_folder_of_tests():
    tested = {path.parent.name for path in (ROOT / "tests/features").glob("*/test_*.py")}
    assert tested == {each.package.rpartition(".")[2] for each in FEATURES}


@pytest.mark.parametrize("name", sorted(each.package.rpartition(".")[2] for each in FEATURES))
def test_the_daemon_works_without_any_one_feature_and_goes_on_with_its_sessions(site, model, name):
    (site.workspace / "a.txt").write_text("one")
    site.configure({"strategy": "plan", "tools": ["files", "todo"]})
    model.on("first", call("todo", items=["read"]), call("read_file", path="a.txt"), say("Read."))
    model.on("second", call("list_files"), say("Listed."))
    site.start()
    assert site.run("first", session="s")["output"] == "Read."
    site.stop()
    site.configure()
    site.start(features=without(name))
    assert site.run("second", session="s")["output"] == "Listed."
    assert not site.ask("daemon.status")["daemon"]["failing"]


def test_a_feature_that_is_off_the_list_offers_nothing(site, model):
    site.start(features=without("skills"))
    site.run("go")
    assert "skills" not in model.requests[0].tools and "memory" in model.requests[0].tools
    with pytest.raises(Refused, match="no operation"):
        site.ask("skills.list")
    assert len(wirings(without("skills"))) == len(wirings(FEATURES)) - 1


def test_a_denied_tool_is_withheld_whichever_feature_starts_first(site, model):
    folders = {"folders": [str(site.workspace)], "learn": False}
    site.configure({"tools": ["files"], "skills": folders, "permissions": {"skills": "deny"}})
    site.start(features=FEATURES[::-1])
    site.run("go")
    assert "skills" not in model.requests[0].tools and "read_file" in model.requests[0].tools
