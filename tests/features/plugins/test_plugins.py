import shutil
import sys
import textwrap

import pytest

from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from tests.support.model import call, say
from tests.support.site import ROOT, toolbox_of, warnings_of
from tests.support.waiting import eventually

HEAD = "import asyncio, pathlib, sys, time\nfrom swarm import Context, tool\n"
GREET = """
@tool
async def greet(name: str) -> str:
    "Greet someone."
    return f"Héllo {name}"
"""


def plug(site, source, file="mine.py", named=None, **main):
    (site.folder / file).parent.mkdir(exist_ok=True)
    (site.folder / file).write_text(HEAD + textwrap.dedent(source))
    site.configure({"tools": ["mine"], **main}, plugins=[named or file])


def toolbox(site):
    return toolbox_of(load_config(site.config))


@pytest.mark.parametrize(("file", "named"), [("lib/mine.py", None), ("mine.py", "mine"), ("mine/__init__.py", "mine")])
def test_a_plugin_beside_the_file_registers_itself_as_a_toolset(site, model, file, named):
    plug(site, GREET, file, named)
    model.on("go", call("greet", name="Ada"), say("done"))
    site.start()
    site.run("go")
    assert (model.requests[-1].tools, model.requests[-1].results) == (["greet"], ["Héllo Ada"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plugin_saved_on_windows_loads(site, encoding):
    plug(site, GREET)
    (site.folder / "mine.py").write_text(HEAD + GREET, encoding, newline="\r\n")
    assert "greet" in toolbox(site).tools


def test_installed_plugins_are_found_and_a_broken_one_is_only_a_warning(site, monkeypatch):
    packages = site.folder / "packages"
    (info := packages / "acme-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[swarm.tools]\nacme = acme_tools\nbroken = acme_gone\n")
    (packages / "acme_tools.py").write_text(HEAD + GREET)
    monkeypatch.syspath_prepend(packages)
    site.configure({"tools": ["acme"]})
    assert list(toolbox(site).select(["acme"])) == ["greet"]
    assert any("acme_gone" in each for each in warnings_of(load_config(site.config)))
    site.configure(plugins=["acme_tools"])
    assert toolbox(site).tools["greet"].toolset == "acme_tools"
    del sys.modules["acme_tools"]


@pytest.mark.parametrize(
    ("source", "named", "message"),
    [
        ("1 / 0", None, r"ZeroDivisionError.*mine.py, line 3"),
        ("def (", None, r"SyntaxError.*mine.py, line 3"),
        ("sys.exit(3)", None, "SystemExit"),
        ("", None, "has no tools"),
        ("@tool\ndef f(): ...", None, r"needs a docstring.*line 3"),
        (GREET, "other.py", "there is no file"),
        (GREET, "no_such_module", "No module named"),
    ],
)
def test_a_plugin_that_cannot_load_is_named_with_its_line(site, source, named, message):
    plug(site, source, named=named)
    with pytest.raises(ConfigError, match=rf"agents.yaml:\d+: plugins.0: .*{message}"):
        toolbox(site)


def test_a_plugin_cannot_replace_a_built_in_tool_or_slip_into_the_defaults(site):
    plug(site, GREET.replace("greet", "shell"))
    with pytest.raises(ConfigError, match="Two tools are named 'shell'"):
        toolbox(site)
    plug(site, GREET, "files.py", tools=None)
    assert "greet" not in toolbox(site).select(["files"])


def test_a_reload_takes_up_a_changed_file(site, model):
    plug(site, GREET)
    model.on("go", call("greet", name="Ada"), say("done"))
    site.start()
    assert site.ask("daemon.reload")["changed"] == []
    plug(site, GREET.replace("Héllo", "Howdy"))
    assert site.ask("daemon.reload")["changed"] == ["plugins"]
    site.run("go")
    assert model.requests[-1].results == ["Howdy Ada"]


def test_more_blocking_calls_than_any_pool_holds_stall_no_other_run(site, model):
    source = """
    import threading
    opened = threading.Event()
    @tool
    def block(context: Context) -> None:
        "Block."
        (context.workspace / context.run_id).touch()
        opened.wait(120)
    @tool
    def release() -> None:
        "Release."
        opened.set()
    """
    plug(site, source)
    model.on("block", call("block"), say("done"))
    model.on("release", call("release"), say("done"))
    site.start()
    blocked = [site.submit("block") for _ in range(40)]
    eventually(lambda: len(list(site.workspace.iterdir())) == 40)
    assert site.run("release")["status"] == "completed"
    assert {site.wait(id)["status"] for id in blocked} == {"completed"}


@pytest.mark.parametrize(
    ("kind", "body", "told"),
    [
        ("def", "sys.exit(1)", "SystemExit"),
        ("async def", "sys.exit(1)", "SystemExit"),
        ("def", "next(iter([]))", "StopIteration"),
        ("async def", "raise asyncio.CancelledError", "Outcome unknown"),
        ("def", "import concurrent.futures; raise concurrent.futures.CancelledError", "Outcome unknown"),
        ("async def", "await asyncio.sleep(99)", "plugin_timeout (0.1 s)"),
    ],
)
def test_a_function_that_exits_or_hangs_costs_only_its_call(site, model, kind, body, told):
    plug(site, f"@tool\n{kind} bad():\n  'Bad.'\n  {body}", plugin_timeout=0.1 if "sleep" in body else 60)
    model.on("go", call("bad"), say("done"))
    site.start()
    assert site.run("go")["status"] == "completed"
    assert told in model.requests[-1].results[0]


def test_what_a_tool_prints_is_masked_and_stays_out_of_the_data(site, model):
    plug(site, GREET.replace("return", 'print("greeting", name); return'))
    site.config.write_text(site.config.read_text() + "mask: [Lovelace]")
    model.on("go", call("greet", name="Lovelace"), say("done"))
    lone = site.cli("run", "go", "--quiet")
    assert lone.stdout == "done\n" and "greeting [secret]\n" in lone.stderr
    site.serve()
    site.run("go")
    assert 'msg="greeting [secret]"' in site.log and "Lovelace" not in site.log


def test_the_example_works(site, model):
    shutil.copytree(ROOT / "examples/plugin", site.folder / "example")
    assert list(toolbox_of(load_config(site.folder / "example/agents.yaml")).select(["shop"])) == [
        "find_order",
        "refund",
    ]
    site.configure({"tools": ["shop"]}, plugins=["example/shop.py"])
    model.on("go", call("find_order", number=4472) + call("refund", number=4472, amount=12), say("done"))
    site.cli("run", "go")
    assert "arrived damaged" in model.requests[-1].results[0]
    assert (site.workspace / "refunds.csv").read_text().endswith(",4472,12.00\n")


@pytest.mark.slow
@pytest.mark.parametrize("named", ["mine/crm.py", "crm"])
def test_a_plugin_imports_what_lies_beside_it_which_hides_no_library(site, model, named):
    folder = (site.folder / named).parent
    folder.mkdir(exist_ok=True)
    (folder / "db.py").write_text("ROWS = {'4471': 'shipped'}")
    (folder / "late.py").write_text("MARK = '!'")
    (folder / "crm.py").write_text(
        "import db\nfrom swarm import tool\n"
        "@tool\ndef order(id: str) -> str:\n    'Look up.'\n    import late, colorsys\n"
        "    return db.ROWS[id] + late.MARK * hasattr(colorsys, 'rgb_to_hls')"
    )
    (folder / "colorsys.py").write_text("")
    site.configure({"tools": ["crm"]}, plugins=[named])
    model.on("go", call("order", id="4471"), lambda request: say(request.last))
    process = site.spawn("run", "go", launcher=("-P", "-m", "swarm"))
    assert process.communicate()[0].strip() == "shipped!"
