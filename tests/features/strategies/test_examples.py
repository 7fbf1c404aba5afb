import re
import shlex
import shutil

import yaml

from swarm.config.load import load_config
from tests.features.strategies.support import plan, said, step
from tests.support.model import call, say
from tests.support.site import ROOT, toolbox_of


def try_out(site, name):
    """Run the command in an example's first line, with the scripted model added to its file."""
    folder = shutil.copytree(ROOT / "examples" / name, site.folder / "examples" / name)
    text = (folder / "agents.yaml").read_text()
    models = yaml.safe_dump({"models": yaml.safe_load(site.config.read_text())["models"]})
    (folder / "agents.yaml").write_text(text + models)
    return folder, site.cli(*shlex.split(text.splitlines()[0].removeprefix("# Try: swarm ")))


def test_plan(site, model):
    reads = [step(side, "read_file", path=f"{side}.txt") for side in ("north", "south")]
    save = step("save", "write_file", path="report.md", content="{{results.north}}{{results.south}}")
    model.on("report.md", plan(*reads, save), say("Written."))
    folder, ran = try_out(site, "plan")
    assert re.findall(r"\d+", (folder / "notes/report.md").read_text()) == ["120", "80"]
    assert "→ save: write_file" in ran.stderr and "waiting" not in ran.stderr


def test_verify(site, model):
    def write(*names):
        return call("write_file", path="sorted.txt", content="".join(f"{name}\n" for name in names))

    first, second = write("apple", "apple", "banana", "cherry"), write("apple", "banana", "cherry")
    model.on("each once", first, say("Done."), say("I kept a double."), second, say("Mended."))
    assert try_out(site, "verify")[1].stdout == "Mended.\n"


def test_graph(site, model):
    model.on("Write this", lambda request: say("Closed on Monday, sorry." if "kinder" in request.last else "Closed."))
    model.on("Review this", lambda request: say(said(approved="sorry" in request.last, advice="Be kinder.")))
    assert try_out(site, "graph")[1].stdout == "Closed on Monday, sorry.\n"
    assert (site.home.workspace("main") / "notice.txt").read_text() == "Closed on Monday, sorry."


def test_messages(site, model):
    def main(request):
        if request.turn == 0:
            return call("send_message", to="stock", text="Kettles?")
        return call("send_message", to="team", text="14 left") if "14 of" in request.last else say(request.last)

    model.on("Ask stock", main)
    model.on("Kettles?", say("14 of them"))
    assert try_out(site, "messages")[1].stdout == "Queued for delivery to team.\n"


def test_the_manuals_configurations_are_valid(site):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/strategies.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        site.config.write_text(block)
        toolbox_of(load_config(site.config))
