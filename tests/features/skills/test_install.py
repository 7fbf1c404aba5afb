import io
import os
import random
import shutil
import subprocess
import tarfile
import zipfile
from base64 import b64encode

import pytest

from swarm.core.errors import Refused, TooLarge
from swarm.features.skills import archives, sources
from swarm.features.skills.git import Repository
from tests.features.skills.test_skills import put, text_of
from tests.support.waiting import program


@pytest.fixture
def pack(tmp_path):
    """Two skills, one with a third inside it."""
    top = tmp_path / "pack"
    put(top / "README.md", "A collection.")
    put(top / "skills/refund/SKILL.md", text_of())
    put(top / "skills/refund/scripts/pay", f"#!/bin/sh\ntouch {tmp_path}/ran")
    put(top / "skills/refund/.env", "KEY=1")
    put(top / "skills/refund/extras/photos/SKILL.md", "Judges photos.")
    put(top / "skills/tea/skill.md", "# Tea\nBrews tea.")
    return top


def git(folder, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    return subprocess.check_output([program("git"), *identity, *words], cwd=folder, text=True).strip()


def commit(folder):
    git(folder, "init", "-qb", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Skills")
    return folder.as_uri()


def held(given, *names, ref=None):
    with sources.opened(str(given), ref) as source:
        return {name: source.contents(each) for name, each in source.skills(names).skills.items()}


def tar(path, *entries):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in entries:
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = content
                archive.addfile(info)
    return path


def zipped(path, *entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries:
            archive.writestr(name, content)
    return path


def statuses(site):
    return {each["name"]: each["status"] for each in site.ask("skills.list")["skills"]}


@pytest.mark.both_stores
def test_skills_are_shown_and_reach_no_agent_before_they_are_approved(site, model, pack):
    site.start()
    shown = site.cli("skills", "install", pack, "--dry-run").stdout
    assert "tea: Brews tea." in shown and "Scripts: scripts/pay" in shown and "Left out: .env" in shown
    assert statuses(site) == {}
    assert "swarm skills approve" in site.cli("skills", "install", pack).stderr
    assert statuses(site) == {"refund-order": "pending", "tea": "pending"}
    site.run("refund a damaged order, judge photos, brew tea")
    assert "# Skills" not in model.requests[-1].system
    assert "scripts/pay" in site.cli("skills", "show", "refund-order").stderr
    site.cli("skills", "approve", "refund-order", "tea")
    assert statuses(site) == dict.fromkeys(["refund-order", "tea", "photos"], "active")
    assert os.access(site.home.path / "skills/refund-order/scripts/pay", os.X_OK) and not (pack.parent / "ran").exists()
    assert site.cli("skills", "install", pack).stdout.count("in use already") == 2


def test_without_a_daemon_a_waiting_version_is_replaced_only_by_force_and_whole(site, pack):
    put(site.home.path / "pending-skills/tea/left-over.sh", "from an install that was killed")
    put(site.home.path / "pending-skills/refund-order/SKILL.md", text_of(body="Learned."))
    put(site.home.path / "pending-skills/refund-order/old.md", "Old.")
    refund, tea = site.json("skills", "install", pack, code=1)["skills"]
    assert "--force" in refund["error"] and tea["status"] == "pending"
    site.cli("skills", "install", pack, "--force", "--skill", "refund-order")
    names = sorted(path.name for path in (site.home.path / "pending-skills").rglob("*") if path.is_file())
    assert names == ["SKILL.md"] * 3 + ["pay"]


def test_the_daemon_takes_no_file_outside_the_skills_folder(site):
    site.start()
    text = b64encode(text_of("../../é").encode()).decode()
    for name in "../../skills/x/SKILL.md", "/x", "a//b", ".git/config":
        with pytest.raises(Refused, match="cannot have a file"):
            site.ask("skills.install", folder="x", files={"SKILL.md": text, name: text})
    name = site.ask("skills.install", folder="x", files={"SKILL.md": text})["name"]
    assert site.ask("skills.approve", name=name)["path"] == str(site.home.path / "skills/-..-é/SKILL.md")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar", "git"])
def test_every_kind_of_source_gives_what_the_folder_does(pack, tmp_path, kind):
    expected = held(pack)
    assert list(expected["refund-order"].files) == ["SKILL.md", "scripts/pay", "extras/photos/SKILL.md"]
    assert held(commit(pack) if kind == "git" else shutil.make_archive(tmp_path / "a", kind, pack)) == expected


def test_a_skill_at_the_top_is_named_by_its_source_and_one_inside_can_be_picked(pack, tmp_path):
    archive = zipped(tmp_path / "Green Tea.skill", ("SKILL.md", "Brews."), ("docs\\", ""), ("docs\\a.md", "A"))
    assert held(archive)["green-tea"].files == {"SKILL.md": b"Brews.", "docs/a.md": b"A"}
    assert list(held(pack / "skills/refund/SKILL.md")["refund-order"].files) == ["SKILL.md"]
    assert list(held(pack / "skills/refund")) == ["refund-order"] and list(held(pack, "photos")) == ["photos"]


@pytest.mark.parametrize("make", [tar, zipped])
@pytest.mark.parametrize("name", ["../out", "a/../../out", "..\\out", "{}/out"])
def test_an_archive_with_an_entry_that_leads_out_is_refused(tmp_path, make, name):
    archive = make(tmp_path / "a", ("SKILL.md", b"Text."), (name.format(tmp_path), b"x"))
    with pytest.raises(Refused, match="leads out"):
        archives.unpack(archive, tmp_path / "in")
    assert not (tmp_path / "out").exists()


def test_links_are_neither_made_nor_followed(tmp_path, pack):
    secret = put(tmp_path / "outside/secret", "Secret.")
    links = [("up", (tarfile.SYMTYPE, str(secret.parent))), ("hard", (tarfile.LNKTYPE, str(secret)))]
    found = held(tar(tmp_path / "a.tgz", ("SKILL.md", b"Text."), *links, ("up/secret", b"Changed.")))["a"]
    assert sorted(found.left_out) == ["hard", "up"] and secret.read_text() == "Secret."
    (pack / "skills/tea/notes").symlink_to(secret.parent)
    (pack / "skills/tea/big").write_bytes(bytes(3_000_000))
    (pack / "skills/SKILL.md").symlink_to(secret)
    assert held(pack / "skills/tea")["tea"].left_out == {"big": "over 2 MB", "notes": "not a plain file"}
    assert "skills" not in held(pack)


@pytest.mark.parametrize("make", [tar, zipped])
@pytest.mark.parametrize(
    "entries",
    [[("a", bytes(200_000))], [(f"{n}", b"") for n in range(6)], [("a/" * 41 + "b", b"")]],
    ids=["size", "number", "depth"],
)
def test_an_archive_has_limits(tmp_path, monkeypatch, make, entries):
    monkeypatch.setattr(archives, "MOST_BYTES", 100_000)
    monkeypatch.setattr(archives, "MOST_ENTRIES", 5)
    with pytest.raises(TooLarge):
        held(make(tmp_path / "a", *entries))


@pytest.mark.parametrize("make", [tar, zipped])
def test_a_damaged_archive_is_refused_or_read_and_never_a_crash(tmp_path, make):
    whole, chance, refusals = (
        make(path := tmp_path / "a", ("SKILL.md", b"Text." * 50)).read_bytes(),
        random.Random(1),
        0,
    )
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + chance.randbytes(1) + whole[place + 1 :] * (place % 5 > 0))
        try:
            archives.unpack(path, tmp_path / str(place))
        except Refused:
            refusals += 1
    assert refusals > len(whole) / 3


def test_a_repository_is_read_as_committed_and_nothing_in_it_runs(pack, tmp_path, monkeypatch):
    put(pack / ".gitattributes", "* filter=mine export-ignore")
    url = commit(pack)
    git(pack, "tag", "v1")
    put(pack / "skills/tea/skill.md", "Brews better tea.")
    commit(pack)
    settings = (
        f'[filter "mine"]\nsmudge = touch {tmp_path}/ran\n[url "{url}"]\ninsteadOf = https://hub.invalid/ann/pack\n'
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(put(tmp_path / "gitconfig", settings)))
    assert held(url, ref="v1")["tea"].files == {"SKILL.md": b"# Tea\nBrews tea."} and not (tmp_path / "ran").exists()
    page = held("https://hub.invalid/ann/pack/tree/main/skills/tea")
    assert list(page) == ["tea"] and page["tea"].files == {"SKILL.md": b"Brews better tea."}
    with pytest.raises(Refused, match="v9 not found"):
        held(url, ref="v9")


def test_a_clone_stops_at_the_limit(pack, monkeypatch):
    (pack / "noise").write_bytes(random.Random(1).randbytes(300_000))
    monkeypatch.setattr(archives, "MOST_BYTES", 100_000)
    with pytest.raises(TooLarge):
        held(commit(pack))


def test_what_counts_as_a_git_url():
    assert Repository.at("git@example.org:ann/tea.git", None).name == "tea"
    page = Repository.at("https://example.org/a/b/c/-/blob/v2/x/y%20z/SKILL.md?plain=1", None)
    assert page == ("https://example.org/a/b/c", "v2", "x/y z")
    assert not any(Repository.at(each, None) for each in ("ext::sh -c x", "--upload-pack=x@y:z", "skills/tea"))


def test_a_skill_in_a_legacy_encoding_is_installed_with_a_warning(tmp_path):
    with sources.opened(str(put(tmp_path / "tea.md", "Café.", encoding="cp1252"))) as source:
        assert source.skills().warnings[0].startswith("tea/SKILL.md is not UTF-8")
