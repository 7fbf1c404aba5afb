"""`swarm backup`."""

from pathlib import Path
from typing import Annotated

import typer

from swarm.cli.common import say, say_json
from swarm.cli.options import AsJson
from swarm.config.document import read_document
from swarm.config.home import Home, find_config
from swarm.core.errors import ConfigError
from swarm.features.backup.folder import back_up


def backup(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")], as_json: AsJson = False) -> None:
    """Copy the database, memory and skills, also while the daemon runs. The copy is a state folder: see --home."""
    if str(read_document(find_config()).expanded("store") or "sqlite").strip().lower() != "sqlite":
        raise ConfigError("`swarm backup` copies a SQLite store. Back up PostgreSQL with pg_dump.")
    back_up(Home(), folder := folder.absolute())
    if as_json:
        say_json({"folder": str(folder)})
    else:
        say(str(folder))
