"""What `swarm check` says of workspaces."""

import pytest


@pytest.mark.parametrize("written", ["shop/wrok", "shop/Work", "shpo/work", "shop/works"])
def test_a_mistyped_workspace_gets_a_warning(site, written):
    (meant := site.folder / "shop/work").mkdir(parents=True)
    site.configure({"workspace": written})
    assert (
        f"{site.folder / written} does not exist, and starts empty. Did you mean {meant}?" in site.cli("check").stderr
    )


@pytest.mark.parametrize("written", ["shop/new", "shop/desk2", "shpo/new", "shop/notes"])
def test_a_workspace_that_is_plainly_new_gets_no_guess(site, written):
    for folder in ("work", "desk1"):
        (site.folder / "shop" / folder).mkdir(parents=True)
    (site.folder / "shop/note").touch()
    site.configure({"workspace": written}, agents={"other": {"workspace": "shop/desk1"}})
    assert f"{site.folder / written} does not exist, and starts empty.\n" in site.cli("check").stderr


@pytest.mark.parametrize("written", ["agents.yaml", "agents.yaml/work"])
def test_a_workspace_must_be_a_folder(site, written):
    site.configure()
    assert "workspace" not in site.cli("check").stderr
    site.configure({"workspace": written})
    assert "agents.yaml is not a folder" in site.cli("check").stderr
