"""`swarm backup`: a consistent copy of a SQLite state folder, made while the daemon runs."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from swarm.cli.common import say, say_json
from swarm.cli.options import AsJson
from swarm.config.document import read_document
from swarm.config.home import Home, find_config
from swarm.core.errors import ConfigError, SwarmError

_FOLDERS = ("memory", "skills", "pending-skills")


def backup(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")], as_json: AsJson = False) -> None:
    """Copy the database, memory and skills, also while the daemon runs. The copy is a state folder: see --home."""
    if str(read_document(find_config()).expanded("store") or "sqlite").strip().lower() != "sqlite":
        raise ConfigError("`swarm backup` copies a SQLite store. Back up PostgreSQL with pg_dump.")
    _back_up(Home(), folder := folder.absolute())
    if as_json:
        say_json({"folder": str(folder)})
    else:
        say(str(folder))


def _back_up(home: Home, destination: Path) -> None:
    """Make `destination` a state folder of its own. It appears whole or not at all."""
    if not home.database.exists():
        raise ConfigError(f"There is nothing to back up: {home.database} does not exist. Is --home right?")
    if destination.exists() and not (destination.is_dir() and not any(destination.iterdir())):
        raise ConfigError(f"{destination} exists already. Name a new or empty folder.")
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".swarm-backup-") as scratch:
            draft = Home(Path(scratch, "home"))
            draft.create()
            _copy(home, draft)
            draft.path.replace(destination)
    except (OSError, sqlite3.Error) as error:
        raise SwarmError(f"No backup was made at {destination}: {error}.") from None


def _copy(home: Home, draft: Home) -> None:
    with closing(sqlite3.connect(home.database, timeout=60)) as source:
        source.execute("VACUUM INTO ?", (str(draft.database),))
    for name in _FOLDERS:
        if (home.path / name).is_dir():
            shutil.copytree(home.path / name, draft.path / name, symlinks=True)
    for path in draft.path.rglob("*"):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                os.fsync(file.fileno())
