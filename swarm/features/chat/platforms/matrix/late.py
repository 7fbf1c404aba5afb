"""Encrypted events whose keys have not come. They are stored with the sync position, so that it can move on."""

import logging
import math
import time
from collections import Counter
from dataclasses import asdict, dataclass

from swarm.core.text import Json

log = logging.getLogger(__name__)

NOTICE_SECONDS = 10
_KEPT_SECONDS = 86_400
_MOST = 1000  # events from users who are let in, and as many from strangers


@dataclass(slots=True)
class Late:
    room: str
    id: str
    sender: str
    session: str
    is_welcome: bool
    since: float
    is_told: bool = False

    @property
    def age(self) -> float:
        return abs(time.time() - self.since)


class Waiting:
    def __init__(self, stored: list[Json]) -> None:
        self.events = [Late(**each) for each in stored]

    def stored(self) -> list[Json]:
        return list(map(asdict, self.events))

    def add(self, room: str, event: Json, is_welcome: bool, is_told: bool = False) -> None:
        session = event["content"]["session_id"]
        self.events.append(Late(room, event["event_id"], event["sender"], session, is_welcome, time.time(), is_told))

    def overdue(self) -> list[Late]:
        """Those whose senders are now to be told."""
        due = [each for each in self.events if not each.is_told and each.age >= NOTICE_SECONDS]
        for each in due:
            each.is_told = True
        return due

    def seconds_to_notice(self) -> float:
        return min((max(0.0, NOTICE_SECONDS - each.age) for each in self.events if not each.is_told), default=math.inf)

    def trim(self) -> None:
        """Strangers cannot push out the messages of users."""
        kept, counts = [], Counter[bool]()
        for each in reversed(self.events):
            counts[each.is_welcome] += 1
            if each.age < _KEPT_SECONDS and counts[each.is_welcome] <= _MOST:
                kept.append(each)
            elif each.is_welcome:
                log.warning("The message %s of %s is given up: its key has not come.", each.id, each.sender)
        self.events = kept[::-1]
