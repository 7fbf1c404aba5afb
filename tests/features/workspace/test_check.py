"""What `swarm check` says of workspaces."""

import pytest


@pytest.mark.parametrize("written", ["shop/wrok", "shop/Work", "shpo/work", "shop/works"])
def test_a_mistyped_workspace_gets_a_warning(site, written):
    (meant := site.folder / "shop/work").mkdir(parents=True)
    site.configure({"workspace": written})
    assert (
        f"{site.folder / written} does not exist, and starts empty. Did you mean {meant}?" in site.cli("check").stderr
    )


@pytest.mark.parametrize("written", ["shop/work", "shop/new", "shop/desk2", "shpo/new", "shop/notes", "shop/note/a"])
def test_a_workspace_that_exists_or_is_plainly_new_gets_none(site, written):
    for folder in ("work", "desk1"):
        (site.folder / "shop" / folder).mkdir(parents=True)
    (site.folder / "shop/note").touch()
    site.configure({"workspace": written}, agents={"other": {"workspace": "shop/desk1"}})
    assert "Did you mean" not in site.cli("check").stderr
