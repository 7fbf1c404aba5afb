from swarm.features.skills import scripts
from tests.support.model import call
from tests.support.tools import results

FRONT = "---\nname: greet\ndescription: Greets.\n---\n"


def load(site, **arguments):
    return results(site, call("skills", name="greet", **arguments))[0]


def install(site, folder):
    folder.mkdir(exist_ok=True)
    (folder / "SKILL.md").write_text(FRONT + "Run ${CLAUDE_SKILL_DIR}/run.sh")
    (folder / "run.sh").write_text("#!/bin/sh")
    site.configure({"tools": ["shell"], "backend": "sandbox", "skills": {"folders": [str(folder)]}})


def test_a_copy_leaves_out_hidden_files_links_and_the_configuration(site):
    install(site, folder := site.config.parent)
    (folder / ".env").write_text("KEY=1")
    (folder / "link").symlink_to(__file__)
    (folder / "more.md").write_text("See {baseDir}.")
    site.start()
    told = load(site)
    (copy,) = site.workspace.glob(".skills/greet-*")
    assert told.startswith(f"Run {copy}/run.sh") and (copy / "run.sh").stat().st_mode & 0o100
    names = {path.name for path in copy.rglob("*")}
    assert {"run.sh", "SKILL.md"} <= names and not names & {".env", "link", site.config.name, site.home.database.name}
    assert load(site, file="more.md").startswith(f"See {site.workspace}/.skills/greet-")


def test_a_skill_that_is_too_large_to_copy_still_loads_and_says_so(site, monkeypatch):
    monkeypatch.setattr(scripts, "MOST_BYTES", 3)
    install(site, site.folder / "greet")
    site.start()
    assert "/run.sh" in (told := load(site)) and "were not copied: it has more than" in told
