"""Filling the workspaces and the state folder: persona files, memory, skills and the archive."""

import hashlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from swarm.config.agents import Agent as AgentSettings
from swarm.config.home import Home
from swarm.config.root import Config
from swarm.core.entries import Untrusted
from swarm.core.errors import Refused
from swarm.core.task import new_id
from swarm.core.text import counted
from swarm.features.importing import messages
from swarm.features.importing.plan import Agent, Plan
from swarm.features.importing.settings import create
from swarm.features.memory import disk, revisions, transcripts
from swarm.features.memory.disk import Edit
from swarm.features.memory.files import files_of
from swarm.features.memory.notes import Notes
from swarm.features.memory.revisions import Change
from swarm.features.memory.transcripts import Transcript
from swarm.features.skills import library
from swarm.features.skills.library import Installed
from swarm.store.base import Store


@dataclass(frozen=True)
class Merged:
    content: bytes
    added: int
    overflow: list[str]


def merge(present: bytes | None, text: str, max_chars: int) -> Merged:
    """Append those entries of a text that a memory file lacks, as far as they fit."""
    notes, offered = Notes(present), Notes(text.encode())
    known, size = {item.text for item in notes.items}, len(notes.text.removesuffix("\n")) + bool(notes.lines)
    end, added, overflow = 0, 0, []
    for item in offered.items:
        lines, end = [line.rstrip("\n") for line in offered.lines[end : item.end]], item.end
        if item.text in known:
            continue
        if size + (length := len("\n".join(lines)) + 1) > max_chars:
            overflow.append("\n".join(lines).strip())
        else:
            notes.splice(len(notes.lines), len(notes.lines), lines)
            size, added = size + length, added + 1
    return Merged(bytes(notes), added, overflow)


@dataclass
class Filler:
    """Brings over what one agent had. With no `store` it is a dry run, which only reports."""

    plan: Plan
    agent: Agent
    config: Config
    home: Home
    store: Store | None

    @property
    def _settings(self) -> AgentSettings:
        return self.config.agents[self.agent.name]

    async def fill(self) -> None:
        part, agent = self.plan.report.part, self.agent
        for name, text in agent.persona.items():
            with part(agent.item(name)):
                self._persona(name, text)
        for name, text in agent.memory.items():
            with part(agent.item(name)):
                await self._memory(name, text)
        with part(agent.item("skills")):
            await self._skills()
        with part(agent.item("transcripts")):
            await self._transcripts()

    def _persona(self, name: str, text: str) -> None:
        report, item = self.plan.report, self.agent.item(name)
        path, content = self.config.workspace_of(self.home, self.agent.name) / name, f"{text}\n".encode()
        if not text:
            return
        if not os.path.lexists(path):
            if self.store:
                create(path, content)
            report.came(item, str(path))
        elif disk.read(path) == content:
            report.add(item, "already there")
        else:
            report.left_out(item, f"{path} exists, and is never overwritten")

    async def _memory(self, file: str, text: str) -> None:
        """The change's key is that of the text, so an entry that has since been removed does not come back."""
        report, item, cap = self.plan.report, self.agent.item(file), self._settings.memory.max_chars
        name = f"{disk.MEMORY}/{self._settings.memory.scope_of(self.agent.name)}/{file}"
        key = f"import-{hashlib.sha256(f'{name} {cap} {text}'.encode()).hexdigest()[:32]}"
        if not text:
            return
        await self._refresh(disk.MEMORY)
        merged = merge(disk.read(self.home.path / name), text, cap)
        is_applied = await self.store.read(revisions.applied, key) if self.store else False
        if merged.added and not is_applied:
            await self._change(name, key, lambda present: merge(present, text, cap).content)
            report.came(item, f"{merged.added:,} of its entries, in {self.home.path / name}")
        elif merged.added or not merged.overflow:
            report.add(item, "already there")
        if merged.overflow:
            if self.store:
                rest = messages.notes(self.plan, file, "\n\n".join(merged.overflow), time.time())
                await transcripts.add(self.store, self.agent.name, rest)
            why = f"{len(merged.overflow):,} of its entries do not fit memory.max_chars ({cap:,})"
            report.left_out(f"the rest of {item}", f"{why}. A search of the archive finds them")

    async def _skills(self) -> None:
        report, live = self.plan.report, library.kept_in(self.home, disk.LIVE)
        await self._refresh(disk.LIVE)
        offered, present = library.scan(self.agent.skills, nested=False), library.scan([live]).skills
        for warning in offered.warnings:
            report.left_out("a skill", warning)
        unwanted: dict[str, list[str]] = {}
        for name, found in offered.skills.items():
            if why := self.agent.unwanted_skills.get(name) or self.agent.unwanted_skills.get(found.path.parent.name):
                unwanted.setdefault(why, []).append(name)
            elif name in present and present[name].content == found.content:
                report.add(f"skill {name}", "already there")
            elif name in present:
                report.left_out(f"skill {name}", f"{present[name].path} has its name, and is never overwritten")
            else:
                with report.part(f"skill {name}"):
                    await self._skill(found, f"{disk.LIVE}/{name.replace('/', '-').lstrip('.')}")
                    report.came(f"skill {name}")
        for why, names in unwanted.items():
            report.left_out(
                self.agent.item(counted(len(names), "skill")), f"{why}: {', '.join(names[:5])}{', …' * bool(names[5:])}"
            )

    async def _skill(self, found: Installed, folder: str) -> None:
        """SKILL.md comes last, so that a skill is whole when it is found."""
        if not found.path.resolve().is_relative_to(found.path.parent.resolve()):
            raise Refused(f"{found.path} links to a file outside its folder")
        for file in found.files() if found.path.parent not in self.agent.skills else ():
            if "node_modules" not in Path(file).parts:
                with self.plan.report.part(f"{file} of the skill {found.skill.name}"):
                    await self._add_file(f"{folder}/{file}", disk.read(found.path.parent / file))
        await self._add_file(f"{folder}/SKILL.md", found.content)

    async def _transcripts(self) -> None:
        count = added = 0
        for transcript in self._read_archives():
            if any(not isinstance(entry, Untrusted) for _, entry in transcript.entries):
                count += 1
                added += await transcripts.add(self.store, self.agent.name, transcript) if self.store else 1
        if count:
            detail = f"{count:,} in the archive, for `swarm search` and the agent's own searches"
            self.plan.report.add(self.agent.item("transcripts"), "imported" if added else "already there", detail)

    def _read_archives(self) -> Iterator[Transcript]:
        for read in self.agent.archives:
            with self.plan.report.part(self.agent.item("transcripts")):
                yield from read()

    async def _add_file(self, name: str, content: bytes | None) -> None:
        await self._change(name, new_id(), lambda present: content if present is None else present)

    async def _change(self, name: str, key: str, edit: Edit) -> None:
        if self.store:
            await files_of(self.store, self.home, self._settings.memory).change(name, Change(key, "import"), edit)

    async def _refresh(self, folder: str) -> None:
        if self.store:
            await files_of(self.store, self.home, self._settings.memory).refresh(folders=[folder])
