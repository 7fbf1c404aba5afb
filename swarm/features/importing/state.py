"""Filling the workspaces and the state folder: persona files, memory, skills and the archive."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from swarm.config.home import Home
from swarm.config.root import Config
from swarm.core.entries import Untrusted
from swarm.features.importing import merging, messages, outline, skills
from swarm.features.importing.destination import Destination, key_of, side_copy
from swarm.features.importing.outline import Branch
from swarm.features.importing.plan import Agent, Plan
from swarm.features.memory import disk, notes, revisions, transcripts
from swarm.features.memory.transcripts import Transcript
from swarm.store import journal, kv
from swarm.store.base import Store, Tx

_POINTER = "- More notes, from {}, are in the archive: look there with session_search."
_WHOLE_LOG = 2**31 - 1


@dataclass
class Filler:
    """Brings over what one agent had."""

    plan: Plan
    agent: Agent
    config: Config
    home: Home
    store: Store | None
    dry_run: bool

    def __post_init__(self) -> None:
        self._to = Destination(self.home, self.config.agents[self.agent.name].memory, self.store, self.dry_run)

    async def fill(self) -> None:
        part, agent = self.plan.report.part, self.agent
        for files, bring in ((agent.persona, self._persona), (agent.memory, self._memory)):
            for name in filter(files.get, files):
                with part(agent.item(name)):
                    await bring(name, files[name])
        with part(agent.item("skills")):
            await skills.bring(self.plan, agent, self._to)
        with part(agent.item("transcripts")):
            await self._transcripts()

    async def _persona(self, name: str, text: str) -> None:
        report, item = self.plan.report, self.agent.item(name)
        path, content = self.config.workspace_of(self.home, self.agent.name) / name, f"{text}\n".encode()
        if disk.read(path) == content:
            report.add(item, "already there")
        elif await self._to.has_come(key := key_of(path, text)):
            report.left_out(item, f"it came before, and what you have made of {path} since is never overwritten")
        elif os.path.lexists(path):
            copy = side_copy(path, self.plan.program, content, dry_run=self.dry_run)
            report.add(item, "proposed", f"in {copy}, as {name} exists and is never overwritten")
            report.next(f"Copy what you want from {copy} into {name}.")
        else:
            await self._to.add_to_workspace(path, content, key)
            report.came(item, str(path))

    async def _memory(self, file: str, text: str) -> None:
        report, item, settings = self.plan.report, self.agent.item(file), self._to.settings
        name = f"{disk.MEMORY}/{settings.scope_of(self.agent.name)}/{file}"
        path, pointer = self.home.path / name, _POINTER.format(self.plan.program)
        await self._to.refresh(disk.MEMORY)
        removed = await self.store.read(_removed_lines, name, disk.read(path)) if self.store else []
        merged = merging.merge(disk.read(path), text, settings.max_chars, removed, pointer)

        def edit(present: bytes | None) -> bytes | None:
            nonlocal merged  # the agent may have written meanwhile
            merged = merging.merge(present, text, settings.max_chars, removed, pointer)
            return merged.content

        await self._to.change(name, edit)
        if merged.added:
            report.came(item, f"{merged.added:,} of its entries, in {path}")
        elif not merged.overflow:
            report.add(item, "already there")
        if merged.removed:
            why = f"{merged.removed:,} of its entries came before, and have been removed or reworded in swarm"
            report.left_out(f"part of {item}", why)
        if merged.overflow:
            await self._overflow(path, merged.overflow)

    async def _overflow(self, path: Path, entries: list[Branch]) -> None:
        if store := self._to.writable:
            rest = messages.notes(self.plan, path.name, map(outline.text_of, entries), time.time())
            await transcripts.add(store, self.agent.name, rest)
        content = f"{outline.text_of(dict.fromkeys(node for entry in entries for node in entry))}\n".encode()
        copy = side_copy(path, self.plan.program, content, dry_run=self.dry_run)
        self.plan.report.left_out(
            f"the rest of {self.agent.item(path.name)}",
            f"{len(entries):,} of its entries do not fit in {merging.SHARE:.0%} of memory.max_chars "
            f"({self._to.settings.max_chars:,}), where rules and the newest go first. They are in {copy}, and in the "
            "archive for the agent to search. For more, raise that key and import again",
        )

    async def _transcripts(self) -> None:
        report, item = self.plan.report, self.agent.item("transcripts")
        count = added = removed = 0
        for transcript in self._read_archives():
            if all(isinstance(entry, Untrusted) for _, entry in transcript.entries):
                continue
            mark = key_of(self.agent.name, transcript.name)
            if self.store is not None and await self.store.read(_was_removed, self.agent.name, transcript.name, mark):
                removed += 1
                continue
            count += 1
            if not (store := self._to.writable):
                added += 1
            elif new := await transcripts.add(store, self.agent.name, transcript):
                added += new
                await store.write(kv.put, mark, True)
        if count:
            detail = f"{count:,} in the archive, for `swarm search` and the agent's own searches"
            report.add(item, "imported" if added else "already there", detail)
        if removed:
            report.left_out(f"some {item}", f"{removed:,} came before, and `users forget` or `retention` removed them")

    def _read_archives(self) -> Iterator[Transcript]:
        for read in self.agent.archives:
            with self.plan.report.part(self.agent.item("transcripts")):
                yield from read()


async def _removed_lines(tx: Tx, name: str, present: bytes | None) -> list[str]:
    """All that were ever taken out of a memory file, also by an edit that is not on record yet."""
    diffs = [str(change["diff"]) for change in await revisions.log(tx, name, _WHOLE_LOG)]
    diffs.append(notes.diff((await revisions.head(tx, name)).content, present))
    return [line[1:] for diff in diffs for line in diff.split("\n") if line.startswith("-")]


async def _was_removed(tx: Tx, agent: str, transcript: str, mark: str) -> bool:
    return bool(await kv.get(tx, mark)) and not await journal.session_id(tx, agent, transcripts.PREFIX + transcript)
