"""Memory carries the mark: a note that a marked session wrote marks each session that reads it.

A note is known by its text, so the mark follows it to any file or host, and ends when it is removed or reworded.
"""

import hashlib
import re
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from swarm.agent.run import Run
from swarm.core.conversation import OpenCall
from swarm.core.entries import BY_NOTE, Setup
from swarm.core.text import valid
from swarm.store.base import Tx, marks, within_tree
from swarm.tools.registry import Tool
from swarm.tools.signature import Arguments

_TOOL = "memory"
_LIST_MARKERS = re.compile(r"(?:(?:[-*+•]|\d+[.)]) )*+")
_BATCH = 500


def before_write(run: Run, call: OpenCall, tool: Tool, arguments: Arguments) -> None:
    """A gate that lets all pass. What it stores is committed before the note is in any file."""
    if tool.name == _TOOL and run.conversation.untrusted and arguments.get("action") != "remove":
        digest = _digest(run.harness.mask(valid(str(arguments.get("text")))))
        if call.released:  # a person has read the note
            run.on_commit(_forget, digest)
        else:
            run.on_commit(_add, digest, list(run.conversation.untrusted))


class NoteReader:
    def __init__(self) -> None:
        self._checked: WeakKeyDictionary[Run, Setup] = WeakKeyDictionary()

    async def before_request(self, run: Run) -> None:
        """Notes reach a model in the system prompt, and in the errors of `memory`, which quote the file."""
        if not any(agent.untrusted.permissions for agent in run.config.agents.values()):
            return
        setup, progress = run.conversation.setup, run.conversation.progress
        calls = [*(progress.recent[-1] if progress.recent else ()), *progress.ordered]
        texts = [each.result.text for each in calls if each.call.name == _TOOL and each.result and each.result.fault]
        if setup and self._checked.get(run) is not setup:
            self._checked[run] = setup
            texts.append(setup.system)
        if digests := [_digest(line) for text in texts for line in text.split("\n") if line.strip()]:
            run.mark_untrusted(await run.store.read(_sources, digests), BY_NOTE)


def _digest(note: str) -> str:
    line = " ".join(note.split())
    return hashlib.sha256(_LIST_MARKERS.sub("", line, count=1).encode()).hexdigest()


@within_tree
async def _add(tx: Tx, digest: str, sources: Sequence[str]) -> None:
    await tx.many("INSERT INTO untrusted_notes VALUES (?, ?) ON CONFLICT DO NOTHING", [(digest, s) for s in sources])


async def _forget(tx: Tx, digest: str) -> None:
    await tx.run("DELETE FROM untrusted_notes WHERE digest = ?", digest)


async def _sources(tx: Tx, digests: Sequence[str]) -> list[str]:
    found: set[str] = set()
    for start in range(0, len(digests), _BATCH):
        batch = digests[start : start + _BATCH]
        rows = await tx.all(f"SELECT source FROM untrusted_notes WHERE digest IN ({marks(batch)})", *batch)
        found.update(source for (source,) in rows)
    return sorted(found)
