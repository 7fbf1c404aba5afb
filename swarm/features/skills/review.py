"""Telling the owner that a skill waits for review."""

import orjson

from swarm.config.root import Config
from swarm.core.text import excerpt
from swarm.features.skills.skill import Skill
from swarm.store import outbox, users
from swarm.store.base import Tx


async def announce(tx: Tx, config: Config, agent: str, skill: Skill, user: str | None) -> None:
    """In the owner's private chats, or else in the terminal. `user` is the one whose own skill it is."""
    if config.owner is None:
        return
    chats = [each for each in await users.read_by(tx, config.names_of(config.owner)) if "/" not in each.address]
    fields = {"name": skill.name, "description": excerpt(skill.description, 300), "user": user}
    for destination in chats or [outbox.Destination("terminal", agent)]:
        await outbox.add(tx, destination, "review", orjson.dumps(fields))
