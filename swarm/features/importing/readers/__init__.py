"""A reader for each program."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from swarm.features.importing.plan import Plan
from swarm.features.importing.readers import hermes, nanobot, openclaw


class Reader(NamedTuple):
    read: Callable[[Plan], None]
    folder: str
    variable: str  # that names another folder
    marks: tuple[str, ...]  # a home folder has one of these

    def usual_folder(self) -> Path:
        return Path(os.environ.get(self.variable) or self.folder)


READERS = {
    "hermes": Reader(hermes.read, "~/.hermes", "HERMES_HOME", ("config.yaml", "state.db", "memories")),
    "openclaw": Reader(
        openclaw.read, "~/.openclaw", "OPENCLAW_STATE_DIR", ("openclaw.json", "state/openclaw.sqlite", "agents")
    ),
    "nanobot": Reader(nanobot.read, "~/.nanobot", "", ("config.json",)),
}
