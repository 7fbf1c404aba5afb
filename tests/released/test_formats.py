"""What each release stored opens whole. The folders beside this file never change."""

import json
import shutil
from pathlib import Path

import pytest

from tests.released import midway, record

pytestmark = pytest.mark.parametrize(
    "release",
    [path.parent for path in sorted(Path(__file__).parent.glob("*/expected.json"))],
    ids=lambda path: path.name,
)


def holds(found, expected):
    """Whether `found` has all that is expected. A later version may add fields."""
    if isinstance(expected, dict):
        return all(name in found and holds(found[name], value) for name, value in expected.items())
    return found == expected


def test_its_state_folder_reads_the_same_and_its_runs_finish(site, model, release):
    site.store = "sqlite"
    check(site, model, release)


@pytest.mark.slow
def test_its_postgres_database_reads_the_same_and_its_runs_finish(site, model, release, postgres, database):
    postgres.restore(database, release / "postgres/dump.sql")
    site.store = database
    check(site, model, release / "postgres")


def check(site, model, recorded):
    shutil.copytree(recorded / "home", site.home.path)
    record.prepare(site, model)
    site.start()
    expected = json.loads((recorded / "expected.json").read_text())
    for name, found in record.read(site).items():
        assert expected[name] and holds(found, expected[name]), name
    site.ask("approvals.approve", id="asking")
    assert [site.wait(id)["output"] for id in record.UNFINISHED] == ["Written.", "Went on.", "Began."]
    assert (site.workspace / "approved.txt").read_text() == "yes"
    assert site.show("interrupted")["iterations"] == 2
    if "midway" in expected:
        midway.finish(site)


def test_its_migrations_are_unchanged(release):
    """A PostgreSQL database has run these too, so a change needs a new migration."""
    assert holds(record.migration_digests(), json.loads((release / "expected.json").read_text())["migrations"])
