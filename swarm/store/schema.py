"""The numbered migrations.

`NNN_name.sql` serves both databases, unless `NNN_name.<dialect>.sql` stands in for it. The files are written in
SQLite's types, which the PostgreSQL adapter translates. A released migration never changes.
"""

from pathlib import Path

from swarm.core.errors import ConfigError

_FOLDER = Path(__file__).with_name("migrations")


def migrations(dialect: str) -> dict[int, Path]:
    """Each migration's file, by number, in order."""
    shared = [path for path in _FOLDER.glob("*.sql") if len(path.suffixes) == 1]
    found = {int(path.name[:3]): path for path in [*shared, *_FOLDER.glob(f"*.{dialect}.sql")]}
    return dict(sorted(found.items()))


def pending(dialect: str, version: int, where: str) -> dict[int, Path]:
    """The migrations that a database at `version` lacks."""
    known = migrations(dialect)
    if version > max(known):
        raise ConfigError(
            f"{where} was written by a newer swarm (schema {version}; this one knows up to {max(known)}). "
            "It was left untouched. Upgrade swarm to open it."
        )
    return {number: path for number, path in known.items() if number > version}
