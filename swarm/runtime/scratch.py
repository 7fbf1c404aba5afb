"""A worker for trying agents out. It shares no state with their installation, and reaches none of its sources."""

import asyncio
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from swarm.config.document import Document
from swarm.config.root import Config
from swarm.daemon.intake import choose_agent
from swarm.daemon.node import Node
from swarm.daemon.wiring import Extension, Wiring
from swarm.features import FEATURES
from swarm.runtime import Location
from swarm.runtime.solo import Solo
from swarm.store import queue
from swarm.tools import spool

_LEFT_OUT = ("store", "bus", "http", "telemetry", "retention")
_ONLY_NAMED = ("bridges", "webhooks")  # targets refer to them, but nothing is sent


class Scratch(Solo):
    """Its state folder and workspaces are in a temporary folder, and its clock can be moved."""

    def __init__(self, config: Location | Mapping[str, Any] | None, *, tools: Iterable[Callable[..., Any]] = ()):
        self._temporary = tempfile.TemporaryDirectory(prefix="swarm-", ignore_cleanup_errors=True)
        self.folder = Path(self._temporary.name).resolve()
        features = [*FEATURES, Extension(Wiring(start=self._wire))]
        super().__init__(config, tools=tools, home=self.folder / "home", features=features)
        self._lead = 0.0

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.close()
        finally:
            for left in list(self.home.spool.glob("*")):  # no later daemon will stop these commands
                await spool.discard(self.home, left.name)
            await asyncio.to_thread(self._temporary.cleanup)

    def workspace(self, agent: str | None = None, user: str | None = None) -> Path:
        """The folder that an agent works in. It starts empty."""
        config = self.node.config
        folder = config.workspace_of(self.home, choose_agent(list(config.agents), agent), config.user_of(user))
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    async def settle(self) -> None:
        """Return once every run has ended, or waits for something that will not come by itself at once."""
        await self.node.supervisor.until_idle()

    async def skip_to_timer(self, most: float) -> float | None:
        """Move the clock to when the next run is due, if that is at `most` seconds away. Gives how far it moved."""
        if (due := await self.node.store.read(queue.next_timer)) is None or due > most:
            return None
        self._move_clock(due := max(due, 0))
        return due

    def _move_clock(self, seconds: float) -> None:
        self._lead = self.node.store.lead = self._lead + seconds
        self.node.supervisor.wake()

    async def _wire(self, node: Node) -> None:
        node.store.lead = self._lead

    def _read_document(self) -> Document:
        document = super()._read_document()
        kept = {key: value for key, value in document.data.items() if key not in _LEFT_OUT}
        document.data = kept | {key: _without_variables(kept[key]) for key in _ONLY_NAMED if key in kept}
        if isinstance(agents := kept.get("agents"), dict):
            document.data["agents"] = {name: _without(agent, "triggers") for name, agent in agents.items()}
        return document

    def _read_config(self) -> Config:
        config = super()._read_config()
        places = list(dict.fromkeys(agent.workspace for agent in config.agents.values()))
        agents = {}
        for name, agent in config.agents.items():
            workspace = agent.workspace and self.folder / f"work{places.index(agent.workspace) or ''}"
            skills = agent.skills.model_copy(update={"min_tool_calls": sys.maxsize})  # no run is learned from
            agents[name] = agent.model_copy(update={"workspace": workspace, "skills": skills})
        return config.model_copy(update={"agents": agents})


def _without(section: Any, key: str) -> Any:
    return {name: value for name, value in section.items() if name != key} if isinstance(section, dict) else section


def _without_variables(value: Any, key: str = "") -> Any:
    """So that a test needs no token of a chat or a webhook."""
    if isinstance(value, dict):
        return {name: _without_variables(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_variables(item, key) for item in value]
    if isinstance(value, str) and "${" in value:
        return "https://unused.invalid" if key.endswith("url") else "0:not-used-in-a-test"
    return value
