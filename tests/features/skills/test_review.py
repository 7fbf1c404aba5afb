"""What a reviewer is shown, and what an approval then does."""

import random
from base64 import b64encode

import pytest

from swarm.core.errors import Refused
from swarm.features.skills import library
from tests.features.chat.telegram_server import ANN, TelegramServer
from tests.features.skills.test_skills import put, text_of
from tests.support.model import call, say


@pytest.fixture
def chat(site):
    """The owner's."""
    with TelegramServer() as server:
        site.configure(bridges={"chat": server.settings()}, users={"ann": {"owner": True, "accounts": [f"chat:{ANN}"]}})
        site.start()
        yield server
        site.close()


def write(folder, files):
    for name, text in files.items():
        put(folder / name, text)
    return folder


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_in_a_chat_the_owner_sees_every_file_and_approves_only_what_was_shown(site, chat):
    live, held = site.home.path / "skills", site.home.path / "pending-skills"
    write(live / "tea", {"SKILL.md": text_of("tea"), "brew.sh": "boil", "notes.md": "Old."})
    write(
        held / "tea", {"SKILL.md": text_of("tea", body="Steep.\U000e0041"), "brew.sh": "steep", "my pot": "#!/bin/sh"}
    )
    for name in "toast", "jam", "users.d/bob/jam":
        put(held / name / "SKILL.md", "Makes it.")
    assert chat.ask("/skills approve tea").endswith("not been shown the skill tea yet. Send /skills show tea")
    shown = chat.ask("/skills show tea")
    assert "- brew.sh: changed, script, 5 bytes\n- my pot: new, script" in shown and "notes.md: unchanged" in shown
    assert shown.endswith(r"Steep.\U000e0041") and chat.ask("/skills show tea my pot").endswith("#!/bin/sh")
    assert "has no file" in chat.ask("/skills show tea ../../agents.yaml")
    put(held / "tea/brew.sh", "spill")
    site.ask("skills.show", name="tea", reviewer="somebody else")
    assert all("has changed since" in chat.ask(f"/skills {each}") for each in ("show tea brew.sh", "approve tea"))
    assert (live / "tea/brew.sh").read_text() == "boil" and "/skills show bob/jam" in chat.ask("/skills")
    for name in "tea", "toast", "bob/jam":
        chat.ask(f"/skills show {name}")
    answers = chat.ask("/skills approve tea, nothing Toast bob/jam").splitlines()
    assert [each.endswith("is in use.") for each in answers] == [True, False, True, True]
    assert [(live / "tea" / name).read_text() for name in ("brew.sh", "notes.md")] == ["spill", "Old."]
    assert (live / "users.d/bob/jam").exists() and not (live / "jam").exists()
    rejected, kept = chat.ask("/skills reject jam tea").splitlines()
    assert "is rejected" in rejected and "does not wait" in kept and (live / "tea").exists()
    assert site.ask("skills.log", name="jam")[0]["action"] == "reject"


@pytest.mark.both_stores
def test_an_update_is_approved_as_shown_replaces_the_whole_skill_and_is_one_change_in_the_log(site):
    old = {"SKILL.md": text_of("tea"), "gone.sh": "old", "docs/a.md": "A", "pot": "file"}
    new = {"SKILL.md": text_of("tea"), "docs": "now a file", "pot/lid": "now a folder"}
    live = site.home.path / "skills/tea"
    site.start()
    site.cli("skills", "install", write(site.folder / "old", old))
    site.ask("skills.approve", name="tea", reviewer="cli")
    said = site.cli("skills", "install", write(site.folder / "new", new)).stdout
    assert "Approving it removes: docs/a.md, gone.sh, pot" in said
    new["SKILL.md"] = text_of("tea", body="Edited.")
    sent = {name: b64encode(text.encode()).decode() for name, text in new.items()}
    site.ask("skills.install", folder="tea", files=sent, force=True)
    assert "has changed since" in site.cli("skills", "approve", "tea", "--force", code=2).stderr
    assert "gone.sh: removed" in site.cli("skills", "show", "tea").stderr
    assert site.cli("skills", "show", "tea", "pot/lid").stdout == "now a folder\n"
    site.ask("skills.approve", name="tea", reviewer="cli")
    assert files_in(live) == new
    second, first = [each for each in site.ask("skills.log", name="tea") if each["action"] == "approve"]
    assert {line[0] for line in first["diff"].splitlines()} == {"+"}
    assert {"-gone.sh: 3 bytes", "+Edited."} < set(second["diff"].splitlines())
    site.ask("memory.revert", id=second["id"])
    assert files_in(live) == old
    (site.folder / "old/gone.sh").unlink()  # an update that does nothing else
    site.cli("skills", "install", site.folder / "old")
    site.ask("skills.approve", name="tea")
    assert site.ask("skills.log", name="tea")[0]["diff"] == "-gone.sh: 3 bytes" and not (live / "gone.sh").exists()


def test_an_update_removes_nothing_through_a_link(site):
    repository = write(site.folder / "repository", {"SKILL.md": text_of("tea"), "mine": "Mine."})
    (site.home.path / "skills").mkdir(parents=True)
    (site.home.path / "skills/tea").symlink_to(repository)
    site.cli("skills", "install", write(site.folder / "new", {"SKILL.md": text_of("tea", body="New.")}))
    site.cli("skills", "approve", "tea")
    assert files_in(repository) == {"SKILL.md": text_of("tea", body="New."), "mine": "Mine."}


def test_a_skill_reads_the_same_however_it_is_loaded_also_if_a_command_has_its_name(site, model, chat):
    files = {"SKILL.md": text_of("status", body="Run {baseDir}/go $ARGUMENTS"), "go": "#!/bin/sh"}
    folder = write(site.home.path / "skills/status", files)
    loaded = f"Run {folder}/go %s\n\nFiles in {folder}: go"
    assert site.ask("skills.list")["warnings"][0].endswith("/skills start status.")
    assert chat.ask("/skills").startswith("/skills start status: ") and "no skill" in chat.ask("/skills start nothing")
    model.on("check", call("skills", name="status"), say("Done."))
    chat.ask("/skills start status check {baseDir}")
    assert (
        model.requests[0].task.endswith(model.requests[1].last) and model.requests[1].last == loaded % "check {baseDir}"
    )
    for prompt, words in ("/status check it", "check it"), ("check", "(what you were asked for)"):
        site.run(prompt)
        assert model.requests[-1].last == loaded % words
    site.configure({"tools": ["shell", "skills"], "backend": "sandbox"}, bridges={"chat": chat.settings()})
    site.ask("daemon.reload")
    chat.ask("/skills start status check again")
    (copy,) = site.workspace.glob(".skills/status-*")
    assert "baseDir" not in model.requests[-2].task and model.requests[-1].last.startswith(
        f"Run {copy}/go check again\n"
    )


def test_what_is_not_text_is_no_skill(site):
    chance = random.Random(1)
    for content in [*(chance.randbytes(size) for size in range(64, 4000, 40)), "No mark.".encode("utf-16-le")]:
        with pytest.raises(Refused, match="not text"):
            library.skill_in(content, "tea")
    for content in "Заварить чай.".encode("cp1251"), "泡茶。".encode("gbk"), "Tea.".encode("utf-16"), b"Tea.\r\n\x1a":
        assert library.skill_in(content, "tea").name == "tea"
    (site.folder / "SKILL.md").write_bytes(chance.randbytes(2000))
    assert "not text" in site.cli("skills", "install", site.folder / "SKILL.md", code=2).stderr
