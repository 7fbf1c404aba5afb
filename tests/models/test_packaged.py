"""A provider from another package, found by its entry point."""

import os
import re
from textwrap import dedent

import pytest

from tests.support.site import ROOT

SOURCE = """
import swarm

class Acme(swarm.ModelProvider):
    failures = [ConnectionResetError("gone"), swarm.ModelError("rate_limit", "slow down", retry_after=0.01)]

    async def complete(self, request, on_text):
        last = request["messages"][-1]
        if "broken" in last["content"]:
            return {"refused": 1 / 0}
        if self.failures:
            raise self.failures.pop()
        message = {"tool_calls": [{"id": "c", "function": {"name": "list_files", "arguments": "{}"}}]}
        if last["role"] == "tool":
            message = {"content": f"{request['model']} {request['seed']} {len(self.api_key)} {last['content']}"}
        return {"choices": [{"message": message}], "usage": {"prompt_tokens": 900, "completion_tokens": 7}}

class Idle(swarm.ModelProvider):
    pass
"""


@pytest.fixture
def install(site):
    def install(source=SOURCE, target="acme:Acme", provider="Acme"):
        folder = site.folder / "packages"
        (about := folder / "acme-1.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text("Name: acme\nVersion: 1\n")
        (about / "entry_points.txt").write_text(f"[swarm.providers]\nacme = {target}\n")
        (folder / "acme.py").write_text(dedent(source))
        site.env["PYTHONPATH"] += f"{os.pathsep}{folder}"
        settings = {"provider": provider, "api_key": "a-secret-key", "body": {"seed": 3}, "backoff_seconds": 0.01}
        site.configure(models={"default": settings})

    return install


def test_it_calls_tools_is_retried_and_replays_once_its_package_is_gone(site, install):
    install()
    (site.workspace / "a.txt").touch()
    result = site.json("run", "go")
    assert result["output"].startswith("scripted 3 12 a.txt") and result["usage"]["input_tokens"] == 1800
    failed = site.json("run", "broken", code=1)
    assert "ZeroDivisionError" in failed["reason"] and "provider acme" in failed["reason"]
    site.env["PYTHONPATH"] = str(ROOT)
    replayed = site.json("replay", result["id"])  # it exits 1 unless the request is exact
    assert replayed["seed"] == 3 and "stream" not in replayed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"provider": "acne"}, "Did you mean 'acme'"),
        ({"source": "import gone"}, "acme:Acme could not be loaded"),
        ({"target": "acme:swarm"}, "not a subclass of swarm.ModelProvider"),
        ({"target": "acme:Idle"}, "must define `complete`"),
    ],
)
def test_check_names_one_that_cannot_serve(site, install, changes, words):
    install(**changes)
    assert re.search(f"models.default.provider: .*{words}", site.cli("check", code=2).stderr)
