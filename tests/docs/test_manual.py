"""The manual's examples work, and its links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys

import jsonschema
import pytest
import typer

from swarm import Result, Task
from swarm.cli import serve, submit
from swarm.cli.main import COMMANDS, parser_of
from swarm.config.document import read_document
from swarm.config.load import load_config
from tests.support.site import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/agents.schema.json").read_text()))


def blocks(language):
    found = [(page, re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())) for page in PAGES]
    return [pytest.param(text, id=f"{page.stem}-{index}") for page, texts in found for index, text in enumerate(texts)]


def files(*patterns):
    paths = [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    return [pytest.param(path.read_text(), id=str(path.relative_to(ROOT))) for path in paths]


@pytest.mark.parametrize("text", blocks("yaml") + files("agents.yaml", "examples/**/agents.yaml"))
def test_a_configuration_loads_and_fits_the_schema(text, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "https://example.org/hook" if name.endswith("URL") else f"123456:secret-of-{name}")
    (file := tmp_path / "agents.yaml").write_text(text)
    assert load_config(file).agents
    SCHEMA.validate(read_document(file).data)


@pytest.mark.parametrize("wrong", [{"agent": {}}, {"agents": {"main": {"budget": {"iterations": "many"}}}}])
def test_the_schema_finds_mistakes(wrong):
    assert not SCHEMA.is_valid(wrong)


@pytest.mark.parametrize("text", blocks("sh"))
def test_commands_and_their_options_exist(text):
    for line in re.findall(r"(?m)^(?:\S*/)?swarm (?!--)([^|>&\n]*)", text.replace("\\\n", " ")):
        name, *words = shlex.split(line, comments=True)
        assert name in COMMANDS
        words = shlex.split(re.sub(r"--(config|home) \S+", "", shlex.join(words)))
        if own := {"submit": submit, "serve": serve}.get(name):
            own.parser().parse_args(words)
        else:
            command = parser_of(name)
            while isinstance(command, typer.core.TyperGroup):
                command = command.commands[words.pop(0)]
            command.make_context(name, words)


@pytest.mark.parametrize("text", [each for each in blocks("python") if "bus=" not in each.values[0]])
def test_a_program_runs(text, site):
    site.start()
    (site.folder / "example.py").write_text(text)
    ran = subprocess.run([sys.executable, "example.py"], cwd=site.folder, env=site.env, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")


def test_the_task_and_the_result_are_valid():
    task, result = re.findall(r"(?ms)^```json\n(.*?)^```", (ROOT / "docs/runs.md").read_text())
    assert Task.model_validate_json(task).id == Result.model_validate_json(result).id


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_every_key_has_a_meaning():
    assert not re.findall(r"(?m)^\| `.*\|  \|$", (ROOT / "docs/configuration.md").read_text())


def test_the_generated_files_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/reference.py", tmp_path], check=True)
    for name in ("configuration.md", "agents.schema.json"):
        assert (ROOT / "docs" / name).read_text() == (tmp_path / name).read_text(), "Run `make docs`."
