"""OpenClaw's transcripts: events in an agent's database, or in the JSON Lines of older versions."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from swarm.core.text import Json
from swarm.features.importing import chats, messages, source
from swarm.features.importing.plan import Plan
from swarm.features.importing.source import Value
from swarm.features.memory.transcripts import Transcript

BridgeOf = Callable[[str, str], str]
"""From a platform and an account to the bridge's name."""

_MAX_EVENT_BYTES = 64 * 1024 * 1024
_CHAT_KEY = re.compile(r"agent:[^:]+:(\w+):(?:([^:]+):)?(direct|dm|group|channel):(.+?)(?::(?:topic|thread):.*)?")


def user_of(key: str, bridge_of: BridgeOf) -> str:
    """An agent's main session, and its own work, are the owner's."""
    if not (found := _CHAT_KEY.fullmatch(key)):
        return ""
    platform, account, kind, id = found.groups("")
    id = id.upper() if platform == "slack" else id  # keys are in lower case
    return chats.user_of(bridge_of(platform, account), id, is_group=kind in ("group", "channel"))


def _in_database(plan: Plan, folder: Path, bridge_of: BridgeOf) -> Iterator[Transcript]:
    with source.open_database(folder / "agent/openclaw-agent.sqlite") as database:
        for window in map(Value, list(database.rows("session_windows"))):
            id = window["session_id"].text
            with plan.report.part(f"transcript {id}"):
                events = map(_event, database.rows("transcript_events", "WHERE session_id = ? ORDER BY seq", id))
                yield messages.transcript(plan, id, user_of(window["session_key"].text, bridge_of), _said(events))


def _in_files(plan: Plan, folder: Path, bridge_of: BridgeOf) -> Iterator[Transcript]:
    keys: dict[str, str] = {}
    with plan.report.part("sessions.json"):
        index = Value(source.read_data(folder / "sessions/sessions.json", source.MAX_TRANSCRIPT_BYTES))
        keys = {each["sessionId"].text: key for key, each in index.entries}
    for path in sorted([*folder.glob("sessions/*.jsonl"), *folder.glob("sessions/*.jsonl.reset.*Z")]):
        id = re.split(r"\.|-topic-", path.name)[0]
        with plan.report.part(f"transcript {id}"):
            if ".trajectory." not in path.name:
                yield messages.transcript(
                    plan, id, user_of(keys.get(id, ""), bridge_of), _said(source.read_lines(path))
                )


READERS = (_in_files, _in_database)


def _event(row: Json) -> Value:
    if row.get("event_json") is not None:
        return source.parsed(row["event_json"])
    import zstandard

    try:
        with zstandard.ZstdDecompressor().stream_reader(io.BytesIO(row.get("event_zstd") or b"")) as stream:
            return source.parsed(stream.read(_MAX_EVENT_BYTES))
    except zstandard.ZstdError:
        return Value()


def _said(events: Iterable[Value]) -> Iterator[Value]:
    for event in events:
        if not event or event["type"].word == "message":
            yield Value({"timestamp": event["timestamp"].data}) | event["message"]
