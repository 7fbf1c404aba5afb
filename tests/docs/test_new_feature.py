"""The feature that the architecture page adds works as it is written there."""

import re
import shutil

import pytest

from tests.support.model import call, say
from tests.support.site import ROOT

pytestmark = pytest.mark.slow


def test_a_feature_is_one_folder_and_one_line(site, model):
    shutil.copytree(ROOT / "swarm", site.folder / "swarm")  # which `python -m swarm` finds first
    (site.folder / "swarm/features/tally").mkdir()
    for path, source in re.findall(r"(?ms)^```py\n# (\S+)\n(.*?)^```", (ROOT / "docs/architecture.md").read_text()):
        (site.folder / path).write_text(source)
    listing = site.folder / "swarm/features/__init__.py"
    listing.write_text(listing.read_text().replace('    "backup",\n', '    "backup",\n    "tally",\n'))
    site.configure({"tools": ["count"]})
    model.on("go", call("count", amount=2), lambda request: say(request.last))
    assert site.json("run", "go", "--session", "s")["output"] == "2"
    second = site.json("run", "go", "--session", "s")
    assert second["output"] == "4" and "Your tally is 2." in model.requests[2].last
    assert site.cli("tally", second["id"]).stdout == "4\n"
