"""A session's attachments follow it to the workspace of whichever host runs it."""

import socket
from contextlib import suppress

from swarm.agent.files import path_of
from swarm.agent.run import Run
from swarm.core.conversation import Conversation, Fold
from swarm.core.entries import Entry, FeatureEntry, entry
from swarm.core.errors import SwarmError
from swarm.core.files import StoredFile
from swarm.store import files
from swarm.tools import backends
from swarm.tools.confinement import Refusal

_REMEMBERED = 100


@entry("AttachmentSaved")
class Saved(FeatureEntry):
    path: str
    sha256: str


@entry("AttachmentsAt")
class At(FeatureEntry):
    """The workspace that has them all."""

    place: str


class Copies(Fold, entries=[Saved, At]):
    def __init__(self, conversation: Conversation) -> None:
        super().__init__(conversation)
        self.latest: list[Saved] = []
        self.place = ""

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, Saved):
            self.latest = [*self.latest, entry][-_REMEMBERED:]
        elif isinstance(entry, At):
            self.place = entry.place

    def inherited(self) -> list[Entry]:
        return [At(self.place), *self.latest]


def note(run: Run, file: StoredFile) -> None:
    if not run.conversation.state(Copies).place:
        run.record(At(_place(run)))
    run.record(Saved(path_of(run.lease.id, file), file.sha256))


async def follow(run: Run) -> None:
    """Only in another place, so that a file that the agent has removed does not come back at each turn."""
    copies = run.conversation.state(Copies)
    if copies.latest and copies.place != _place(run):
        for saved in copies.latest:
            with suppress(Refusal, SwarmError, OSError):  # the tool that misses the file will say so
                await backends.of(run).put_file(saved.path, await run.store.read(files.read, saved.sha256))
        run.record(At(_place(run)))


def _place(run: Run) -> str:
    backend = run.agent.backend
    return f"{backend.host}:{backend.folder}" if backend.kind == "ssh" else f"{socket.gethostname()}:{run.workspace}"
