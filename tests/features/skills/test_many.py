import pytest

from swarm.config.home import Home
from swarm.core.errors import NotFound
from swarm.features.skills import library


def put(home, name, body="Do it.", about="A routine chore"):
    (folder := home.path / "skills" / name).mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {about}\n---\n{body}")


def test_many_skills_are_not_looked_at_for_each_task_yet_changes_are_seen(tmp_path, monkeypatch):
    home = Home(tmp_path)
    for number in range(250):
        put(home, f"s{number}")
    first = library.recent([home.path / "skills"])
    assert library.recent([home.path / "skills"]) is first and len(first.skills) == 250
    put(home, "s7", "Do it twice.", "About zebras")
    assert library.reread(library.recent([home.path / "skills"]).get("s7")).skill.body == "Do it twice."
    (home.path / "skills/s8/SKILL.md").unlink()
    with pytest.raises(NotFound, match="removed"):
        library.reread(first.get("s8"))
    monkeypatch.setattr(library, "_RESCAN_SECONDS", 0)
    put(home, "new", about="Feeding zebras")
    assert [
        each.skill.name for each in library.recent([home.path / "skills"]).matches("feeding zebras, a chore", 3)
    ] == [
        "new",
        "s7",
        "s0",
    ]
    put(home, "s9", about="About llamas")
    assert [each.skill.name for each in library.recent([home.path / "skills"]).matches("llamas", 3)] == ["s9"]
